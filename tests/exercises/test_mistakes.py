"""Right answers that are not the book's must pass, and each common mistake must get its hint."""

from functools import partial

import numpy as np
import pytest
import torch
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from torch.nn.functional import binary_cross_entropy_with_logits as bce
from torch.nn.functional import l1_loss, one_hot, softplus

from frrkit.exercises import Hint, check
from frrkit.theory import replicate, share

PASSES = None
PIC, DIG, BOTH = slice(128), slice(128, None), slice(None)


def overwrite(x):
    x[:, 0], x[:, 1] = x[:, 1], x[:, 0]
    return x


def mix_at_random(a, b, fraction):
    rows = torch.randperm(len(a))[: round(fraction * len(a))]
    a[rows] = b[rows]
    return a


def probe(f, y, f_test, y_test, columns=BOTH, scale=True, on_train=False):
    model = make_pipeline(StandardScaler(with_std=scale), LogisticRegression())
    f_scored, y_scored = (f, y) if on_train else (f_test, y_test)
    return model.fit(f[:, columns], y).score(f_scored[:, columns], y_scored)


def svm(X, y, d, C):
    return SVC(kernel="linear", C=C).fit(replicate(X, d), y).coef_[0]


def vectors(f):
    return np.linalg.eigh(f.T @ f).eigenvectors


def norms(R):
    return R.max(1).values.mean(), R.mean(0).max()


def twins(colour, shape, size):
    return np.column_stack([colour + size * shape, colour - size * shape]), [1, -1]


def counts(f, W, b, y, silenced=PIC, mean=True):
    together = (f @ W + b).argmax(1) == y
    f[:, silenced] = f[:, silenced].mean(0) * mean
    alone = (f @ W + b).argmax(1) == y
    return (together > alone).sum(), (together < alone).sum()


def worst(R, c):
    R[:, DIG] *= c
    return (R.argmax(1) < 128).float().mean()


def lda(f, y, shrinkage=None, bias=True):
    fitted = LinearDiscriminantAnalysis("lsqr", shrinkage).fit(f.numpy(), y)
    head = torch.nn.Linear(*fitted.coef_.T.shape, bias=bias)
    head.weight.data = torch.tensor(fitted.coef_)
    if bias:
        head.bias.data = torch.tensor(fitted.intercept_)
    return head


def flft(model, decoder, leave="", everything=False):
    parts = {"weight": model.head.weight, "bias": model.head.bias, "decoder": decoder}
    for name, part in parts.items():
        part.requires_grad_(name in leave)
    model.backbone.requires_grad_(leave != "backbone")
    return (p for p in model.parameters() if p.requires_grad or everything)


def class_means(f, y):
    return torch.stack([f[y == label].mean(0) for label in y.unique()])


def within(f, y):
    return (f - class_means(f, y)[y]).square().mean(0) / f.var(0)


def zca(f, floor=1e-8, power=0.5):
    values, V = torch.linalg.eigh(f.T.cov())
    return (f - f.mean(0)) @ V * torch.where(values > floor, values**-power, 0) @ V.T


def choose(table, test, by="out", peek=False, only=False, score="in"):
    domains = [test] if only else [d for d in range(4) if peek or d != test]
    validation = sum(table[f"env{d}_{by}_acc"] for d in domains) / len(domains)
    return table[f"env{test}_{score}_acc"][validation.idxmax()] if score else validation.max()


def gradients(f, p, y):
    return torch.einsum("nm,nk->nmk", f, p - one_hot(y))


def by_autograd(f, o, y):
    o.requires_grad_()
    torch.nn.functional.cross_entropy(o, y, reduction="sum").backward()
    return np.var([np.outer(*pair) for pair in zip(f.numpy(), o.grad.numpy(), strict=True)], 0)


CASES = {
    "1.2": {
        PASSES: lambda x: torch.stack([x[:, 1], x[:, 0], x[:, 2]], dim=1),
        "unchanged": lambda x: x,
        "red with blue": lambda x: x.flip(1),
        "overwrote": overwrite,
    },
    "1.3": {
        PASSES: mix_at_random,
        "part to keep": lambda a, b, fraction: mix_at_random(b, a, fraction),
        "wrong label": lambda a, b, fraction: mix_at_random(a, b.roll(1, 0), fraction),
    },
    "1.4": {
        PASSES: probe,
        "training set": partial(probe, on_train=True),
        "percentage": lambda *data: 100 * probe(*data),
        "standardise": partial(probe, scale=False),
    },
    "2.1": {
        PASSES: lambda w, X, y: (np.sign(X @ [w[:-1].sum(), w[-1]]) == y).mean(),
        "colour once": lambda w, X, y: (np.sign(X @ w[[0, -1]]) == y).mean(),
        "not 0 and 1": lambda w, X, y: ((replicate(X, len(w) - 1) @ w > 0) == y).mean(),
        "error rate": lambda w, X, y: (np.sign(replicate(X, len(w) - 1) @ w) != y).mean(),
    },
    "2.3": {
        PASSES: lambda *given: 1 - svm(*given)[-1] / svm(*given).sum(),
        "shape's share": lambda *given: 1 - share(svm(*given)),
        "one copy's": lambda *given: svm(*given)[0] / svm(*given).sum(),
        "no copies": lambda X, y, d, C: share(svm(X, y, 1, C)),
        "not given `C`": lambda X, y, d, C: share(svm(X, y, d, 1.0)),
    },
    "2.4": {
        PASSES: lambda w, f, y: bce(f @ w, (y + 1) / 2),
        "the sign": lambda w, f, y: softplus(y * (f @ w)).mean(),
        "A sum": lambda w, f, y: softplus(-y * (f @ w)).sum(),
        "labels 0 and 1": lambda w, f, y: bce(f @ w, y),
        "no gradient": lambda w, f, y: softplus(-y * (f @ w)).mean().item(),
    },
    "3.3": {
        PASSES: lambda f: share(np.linalg.svd(f).Vh[0]),
        "Don't centre": lambda f: share(PCA(1).fit(f).components_[0]),
        "not rows": lambda f: share(vectors(f)[-1]),
        "shape's share": lambda f: 1 - share(vectors(f)[:, -1]),
    },
    "3.4": {
        PASSES: lambda R: torch.stack(norms(R.abs())),
        "norms are swapped": lambda R: norms(R.abs())[::-1],
        "axes are swapped": lambda R: norms(R.abs().T),
        "absolute values": norms,
        "A sum": lambda R: (R.abs().amax(1).sum(), R.abs().sum(0).max()),
        "no gradient": lambda R: norms(R.abs().detach()),
    },
    "4.2": {
        PASSES: lambda c, s: (np.stack([-c, c + 0.48 * s], 1), [1 / 0.48, 1 / 0.48]),
        "less shape": partial(twins, size=0.5),
        "not near-copies": partial(twins, size=0.4),
        "scale what is left": partial(twins, size=0.1),
        "should have shape": lambda c, s: ([c, c], [1, -1]),
    },
    "5.2": {
        PASSES: partial(probe, columns=PIC),
        "listening to the digit": partial(probe, columns=DIG),
        "training set": partial(probe, columns=PIC, on_train=True),
    },
    "5.3": {
        PASSES: counts,
        "swapped": lambda *given: counts(*given)[::-1],
        "not with zeros": partial(counts, mean=False),
        "silences the digit": partial(counts, silenced=DIG),
    },
    "5.4": {
        PASSES: lambda f, W: f[:, PIC] @ W[PIC] - (f[:, PIC] @ W[PIC]).mean(0),
        "digit's half": lambda f, W: (f - f.mean(0))[:, DIG] @ W[DIG],
        "mean first": lambda f, W: f[:, PIC] @ W[PIC],
        "own mean": lambda f, W: (f[:, PIC] - f[:, PIC].mean()) @ W[PIC],
    },
    "6.2": {
        PASSES: lambda m, k: np.vstack([np.zeros((m // 2, k)), np.eye(m // 2, k)]),
        "still reads": torch.eye,
        "row for each feature": lambda m, k: torch.eye(k, m),
        "length 1": torch.zeros,
    },
    "6.3": {
        PASSES: lambda R, c: worst(R.abs(), c),
        "digit's is worst": lambda R, c: 1 - worst(R.abs(), c),
        "no effect": lambda R, c: worst(R.abs(), 1),
        "absolute values": worst,
    },
    "6.4": {
        PASSES: lda,
        "its bias": partial(lda, bias=False),
        "covariance": partial(lda, shrinkage=1.0),
    },
    "7.1": {
        PASSES: flft,
        "head is still trainable": partial(flft, leave="weight bias"),
        "its bias is not": partial(flft, leave="bias"),
        "decoder is still trainable": partial(flft, leave="decoder"),
        "unfreeze": partial(flft, leave="backbone"),
        "and no more": partial(flft, everything=True),
    },
    "7.3": {
        PASSES: lambda f, y: 1 - within(f, y),
        "its square": lambda f, y: class_means(f, y)[y].std(0) / f.std(0),
        "within the classes": within,
        "each feature": lambda f, y: 1 - within(f, y).mean(),
        "differ in size": lambda f, y: class_means(f, y).var(0) / f.var(0),
    },
    "7.4": {
        PASSES: lambda f, y, new: NearestCentroid().fit(f.numpy(), y).predict(new.numpy()),
        "farthest": lambda f, y, new: torch.cdist(new, class_means(f, y)).argmax(1),
        "dot product": lambda f, y, new: (new @ class_means(f, y).T).argmax(1),
        "nearest example": lambda f, y, new: KNeighborsClassifier(1).fit(f, y).predict(new),
    },
    "7.5": {
        PASSES: lambda f, y, means: l1_loss(f, means[y], reduction="sum") / len(f),
        "Add up": lambda f, y, means: l1_loss(f, means[y]),
        "A sum": lambda f, y, means: l1_loss(f, means[y], reduction="sum"),
        "not squares": lambda f, y, means: (f - means[y]).square().sum(1).mean(),
    },
    "8.2": {
        PASSES: zca,
        "until features are copied": partial(zca, floor=-1),
        "mean first": lambda f: zca(f) + f.mean(0),
        "still correlated": lambda f: (f - f.mean(0)) / f.std(0),
        "square root": partial(zca, power=1),
        "recovered": lambda f: zca(f).roll(1, 0),
    },
    "9.3": {
        PASSES: choose,
        "best score of all": lambda table, test: table[f"env{test}_in_acc"].max(),
        "oracle": partial(choose, only=True),
        "peeks": partial(choose, peek=True),
        "trained the network": partial(choose, by="in"),
        "validation accuracy": partial(choose, score=None),
        "score comes from": partial(choose, score="out"),
    },
    "10.1": {
        PASSES: lambda mean, theta, t: mean.mul_(t - 1).add_(theta).div_(t),
        "already counts": lambda mean, theta, t: (t * mean + theta) / (t + 1),
        "half the weight": lambda mean, theta, t: (mean + theta) / 2,
        "shrink": lambda mean, theta, t: mean + theta / t,
    },
    "10.3": {
        PASSES: lambda d, h: int(1.959964**2 * d.var(ddof=1) / h**2),
        "square that": lambda d, h: 1.96 * d.std(ddof=1) / h,
        "1.96": lambda d, h: d.var(ddof=1) / h**2,
        "ddof": lambda d, h: (1.96 * d.std() / h) ** 2,
    },
    "12.4": {
        PASSES: by_autograd,
        "mean square": lambda f, o, y: gradients(f, o.softmax(1), y).square().mean(0),
        "Divide by N": lambda f, o, y: gradients(f, o.softmax(1), y).var(0),
        "laid out": lambda *given: by_autograd(*given).T,
        "probabilities": lambda f, o, y: gradients(f, o, y).var(0, correction=0),
    },
}


@pytest.mark.parametrize("exercise", CASES)
@pytest.mark.parametrize("seeds", [2, pytest.param(100, marks=pytest.mark.slow)])
def test_another_right_answer_passes(exercise, seeds, capsys):
    for seed in range(seeds):
        check(exercise, CASES[exercise][PASSES], seed=seed)
    assert capsys.readouterr().out.count("passed") == seeds


@pytest.mark.parametrize(
    ("exercise", "words"), [(name, words) for name in CASES for words in CASES[name] if words]
)
def test_a_common_mistake_gets_its_hint(exercise, words):
    with pytest.raises(Hint, match=words):
        check(exercise, CASES[exercise][words], seed=0)
