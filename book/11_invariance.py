# %% [markdown]
# # 11. Invariance
#
# **Features, predictors or gradients: what does Fishr match, and why?**
#
# FRR treats all its training data as one heap. But data often comes in labelled parts, from two
# hospitals, say, and that is evidence. If a feature's link with the label changes between the two
# hospitals that you have, why trust it in a third? **Invariance** methods act on that suspicion.
#
# By the end you will be able to:
#
# - write down three kinds of invariance penalty, in a few lines each;
# - derive what the variance of the gradients says about each domain's loss and its curvature;
# - explain why the published success on Colored MNIST needs a look at the test domain.
#
# The chapter runs in about a minute on a laptop. It follows the book's second source,
# [the poster](bibliography.md) on Fishr by Ramé, Dancette and Cord (2022), and uses the selection
# rules of [chapter 9](09_domainbed.ipynb). It names many methods, and the [glossary](glossary.md)
# has a line on each.

# %% tags=["remove-cell"]
# @title Install frrkit, if it is missing
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path

# The address or path of frrkit's wheel, or its git URL. If empty, a wheel beside this notebook.
SOURCE = ""
KEEP_RUNS_ON_DRIVE = False  # On Colab, True keeps trained networks after a disconnection

if not any(distributions(name="frrkit")):
    source = SOURCE or next(map(str, Path().glob("frrkit-*.whl")), "")
    if not source:
        raise RuntimeError(
            "Upload frrkit-0.1.0-py3-none-any.whl beside this notebook (on Colab, to the Files "
            "pane), and run this cell again. The book's front page links to that file."
        )
    # Never a bare name: on PyPI, that would be someone else's package.
    location = source if "://" in source else Path(source).resolve().as_uri()
    command = [sys.executable, "-m", "pip", "install", f"frrkit[notebook] @ {location}"]
    for name in ("numpy", "torch", "torchvision"):  # keep those that are here
        command += [f"{name}=={present.version}" for present in distributions(name=name)][:1]
    installed = subprocess.run(command, capture_output=True, text=True)
    if installed.returncode:
        raise RuntimeError(f"pip could not install {location}:\n{installed.stderr}")

if "google.colab" in sys.modules and KEEP_RUNS_ON_DRIVE:
    import os

    from google.colab import drive

    drive.mount("/content/drive")
    os.environ["FRRKIT_RUNS"] = "/content/drive/MyDrive/frrkit/runs"

# %%
from frrkit.notebook import setup

chapter = setup(scale="quick", device="auto", seed=0)

# %%
import numpy as np
import pandas as pd
import torch
from IPython.display import Markdown
from torch.func import grad, jacrev, vmap
from torch.nn.functional import binary_cross_entropy_with_logits as logistic_loss
from torch.nn.functional import one_hot, pad

import frrkit
from frrkit import methods
from frrkit.claims import published, recorded, verdicts
from frrkit.claims.domainbed import accuracy_by_trial
from frrkit.diagnostics.curvature import head_hessian, inconsistency
from frrkit.exercises import check
from frrkit.experiments.invariance import PENALTIES, SCALES, stages
from frrkit.experiments.invariance.run import accuracies
from frrkit.experiments.studies.poster import POSTER
from frrkit.reporting import invariance as figures
from frrkit.reporting import show
from frrkit.reporting.accuracy import TITLES
from frrkit.reporting.domains import as_printed
from frrkit.reporting.intervals import Interval, mean_and_spread
from frrkit.reporting.scorecard import bullets

# %% [markdown]
# ## A shortcut that beats the truth
#
# This **Colored MNIST**, from [Arjovsky et al. (2019)](https://arxiv.org/abs/1907.02893), is
# crueller than the one in [chapter 1](01_shortcuts.ipynb). The label is 1 for a digit below 5, but
# a quarter of the labels are then flipped, so the shape can score 75% at most. The colour is chosen
# *from the label*, red for 0 and green for 1, and is then flipped too:
#
# | | Domain A | Domain B | Test domain |
# |---|---|---|---|
# | The shape is right | 75% | 75% | 75% |
# | The colour is right | 80% | 90% | 10% |

# %% tags=["nbval-ignore-output"]
plans = stages(chapter.scale, chapter.seed)
data = plans["ERM"].data
train = data["train"]
A, B = train[: len(train) // 2], train[len(train) // 2 :]
show(
    figures.plot_domain_digits({"A": A, "B": B, "test": data["test"]}),
    alt="Three rows of small digits. In domains A and B, label 0 is mostly red and label 1 "
    "mostly green. In the test domain it is the other way round.",
)

# %% [markdown]
# On the training data the colour is not just simpler than the shape. It is *better*. The only clue
# against it is that its reliability wavers, from 80% to 90%, while the shape's holds still. We
# train a small network four times: by ERM, and by three methods that use that clue.

# %% tags=["nbval-ignore-output"]
runs = {name: frrkit.run(stage, device=chapter.device) for name, stage in plans.items()}
live = pd.DataFrame({name: accuracies(run) for name, run in runs.items()}).T
(100 * live).round(1).rename(columns=TITLES)

# %%
as_measured = chapter.is_default and not data.stand_in
if as_measured:
    assert live["test_accuracy"]["ERM"] < 0.2
    assert live["test_accuracy"].drop("ERM").min() > 0.5
    assert live["train_accuracy"].idxmax() == "ERM"

# %% [markdown]
# **Just run.** ERM does best in training, and far worse than a coin on the test domain. The others
# give up training accuracy and keep most of it when the colours turn round. (The offline sample is
# too small to tell 80% from 90% reliably, so there the numbers will differ.)
#
# ## Three things to hold invariant
#
# A domain's **risk** is its mean loss: $L_A$ or $L_B$. Each method minimises $L$, the mean of the
# two, plus $\lambda$ times a penalty for a difference between the domains. They disagree on *where*
# to look for it. We write each penalty by hand, on ERM's features $f$ and logits $o$, and check it
# against the library.

# %%
model = runs["ERM"].model().double().requires_grad_(False)
x, y = torch.stack([A.x, B.x]).double(), torch.stack([A.y, B.y])
f = torch.stack([model.backbone(images) for images in x])  # domain, example, feature
out = methods.ByDomain.of(f, model.head(f), y)  # what the library's penalties take
o, y = out.logits[..., 0], y.double()

# %% [markdown]
# ### In the features
#
# The oldest idea is that the features should not reveal the domain. **CORAL** (the *correlation
# alignment* of [Sun and Saenko, 2016](https://arxiv.org/abs/1607.01719)) matches their means and
# covariances. **DANN** (the *domain-adversarial neural network* of
# [Ganin et al., 2016](https://arxiv.org/abs/1505.07818)) goes further: it trains a second network
# to guess the domain from $f$, and rewards the first for making it fail.

# %%
coral = (f[0].mean(dim=0) - f[1].mean(dim=0)).square().mean()
coral += (f[0].T.cov() - f[1].T.cov()).square().mean()
assert torch.isclose(coral, methods.CORAL().distance(f))

dann = methods.DANN(width=16)
dann.setup(model, methods.Context(train, steps=0, inherited={}))
guesses = dann.double().discriminator(f).log_softmax(dim=-1)
confusion = -(guesses[0, :, 0].mean() + guesses[1, :, 1].mean()) / 2
assert torch.isclose(confusion, dann.discriminator_loss(f.flatten(0, 1)))

# %% [markdown]
# Neither looks at the labels, and here that is fatal. Half the digits are red in *both* domains, so
# a feature that is pure colour is distributed identically in them, and passes with full marks.
#
# ### In the predictor
#
# So look at how the output relates to the label. **V-REx** (the *risk extrapolation* of
# [Krueger et al., 2021](https://arxiv.org/abs/2003.00688)) asks for equal risks. **IRM** (Arjovsky
# et al.'s *invariant risk minimisation*) asks that the same head be best for every domain, and
# tests it cheaply: multiply the logit by a number $c$, and see whether a domain $e$ would like $c$
# to differ from 1.
#
# $$\text{V-REx: } (L_A - L_B)^2 \qquad\qquad
# \text{IRM: } \operatorname{mean}_e \left(\frac{\partial L_e}{\partial c}\Big|_{c=1}\right)^2$$

# %% tags=["nbval-ignore-output"]
risks = torch.stack([logistic_loss(o[e], y[e]) for e in (0, 1)])
assert torch.isclose((risks[0] - risks[1]) ** 2, PENALTIES["V-REx"](out))

slope = grad(lambda c, logits, labels: logistic_loss(c * logits, labels))
slopes = torch.stack([slope(o.new_ones(()), o[e], y[e]) for e in (0, 1)])
assert torch.isclose(slopes.square().mean(), PENALTIES["IRM"](out))

pd.DataFrame({"risk": risks, "slope in c": slopes}, index=["A", "B"]).round(3)

# %%
if as_measured:
    assert risks[0] > risks[1] and slopes[0] > 0 > slopes[1]

# %% [markdown]
# **Just run.** Both notice the shortcut. The colour misleads twice as often in A, so A has the
# higher risk. And ERM trusts the colour about 85%, which is too much for A and too little for B, so
# A would turn the logit down and B would turn it up.
#
# ### In the gradients
#
# The newest idea is that the domains should *teach the same lesson*. Let $\theta$ be the head's
# weights, with its bias as the weight of a last feature that is always 1. With $p = \sigma(o)$,
# example $i$ has the gradient
#
# $$g_i = (p_i - y_i)\, f_i .$$
#
# **Fish** ([Shi et al., 2022](https://arxiv.org/abs/2104.09937)) wants the domains' *mean*
# gradients to point the same way. **Fishr** wants the examples' gradients to have the same
# *variance* in each domain, coordinate by coordinate. It minimises
#
# $$L + \lambda \,\lVert \operatorname{Var}_A(g) - \operatorname{Var}_B(g) \rVert^2 .$$

# %% tags=["nbval-ignore-output"]
theta, f1 = torch.cat([model.head.weight[0], model.head.bias]), pad(f, (0, 1), value=1.0)


def risk(theta, features, labels):
    return logistic_loss(features @ theta, labels)


g = (o.sigmoid() - y)[..., None] * f1
assert torch.allclose(g[0], vmap(grad(risk), in_dims=(None, 0, 0))(theta, f1[0], y[0]))

variance = g.var(dim=1, correction=0)
fishr = (variance[0] - variance[1]).square().sum()
assert torch.isclose(fishr / 2, PENALTIES["Fishr"](out))  # it measures from the domains' mean

library = frrkit.Fishr(f.shape[-1], n_logits=1, n_domains=2, ema=0)  # a mean, not a sum
penalty = library(f.flatten(0, 1), o.flatten(), y.flatten())
assert torch.isclose(fishr / (4 * len(theta)), penalty)

agreement = torch.cosine_similarity(*g.mean(dim=1), dim=0)
print(f"Cosine between the domains' mean gradients: {agreement:.2f}")

# %%
if as_measured:
    assert agreement < -0.5

# %% [markdown]
# **Just run.** At ERM's solution the two domains pull in nearly opposite directions, as they must
# if their sum is to vanish. Fish has no penalty to write down, since it gets at this angle by
# stepping through the domains in turn (exercise 2). And because $g_i$ is a plain product,
# `frrkit.Fishr` never has to build it: a few matrix products give the variances for any number of
# classes (exercise 4).
#
# ## Why the variance?
#
# ### It is nearly the Hessian's diagonal
#
# The **Hessian** is the matrix of a risk's second derivatives: its curvature. Differentiate $g$
# once more. Since $\sigma' = p(1-p)$, a domain's Hessian is
#
# $$H = \mathbb E\,[\,p(1-p)\, f f^\top].$$
#
# Now suppose that an example's label is 1 with probability $q$. Averaging over that label,
#
# $$\mathbb E_y\,[\,g g^\top] = \big(q(1-q) + (p-q)^2\big)\, f f^\top .$$
#
# If the labels were drawn from the model itself, so that $q = p$, the mean of this over the
# examples would be the **Fisher information**, which gives Fishr its name. Compare the two
# formulas: it equals $H$ exactly.

# %%
H = torch.stack([jacrev(grad(risk))(theta, f1[e], y[e]) for e in (0, 1)])
assert torch.allclose(H[0], head_hessian(f[0], out.logits[0]))

p = o[0].sigmoid()[:, None]
if_0, if_1 = p * f1[0], (p - 1) * f1[0]  # the gradient under each label
fisher = ((1 - p) * if_0).T @ if_0 + (p * if_1).T @ if_1
assert torch.allclose(fisher / len(p), H[0])

# %% [markdown]
# The variance of a coordinate is $\mathbb E[g_j^2] - \mathbb E[g_j]^2$. So it is close to $H_{jj}$
# under two conditions: the model's probabilities are right ($p \approx q$), and the mean gradient
# is small. A well-trained network meets both on its training data as a whole. Does it in each
# domain?

# %% tags=["nbval-ignore-output"]
diagonal = H.diagonal(dim1=1, dim2=2)
points = {
    "domain A": (diagonal[0], variance[0]),
    "domain B": (diagonal[1], variance[1]),
    "both together": (diagonal.mean(dim=0), g.flatten(0, 1).var(dim=0)),
}
ratio = {name: (v.sum() / h.sum()).item() for name, (h, v) in points.items()}
print("Variance over Hessian:", ", ".join(f"{name} {r:.2f}" for name, r in ratio.items()))
show(
    figures.plot_variances(points),
    alt="Gradient variance against the Hessian's diagonal, a point for each weight, on log "
    "axes. All lie near the line of equality, with A's above B's.",
)

# %%
if as_measured:
    assert ratio["domain B"] < 0.8 < ratio["both together"] < ratio["domain A"] - 0.1
    assert ratio["both together"] < 1.1

# %% [markdown]
# **Just run**, with a point for each weight of ERM's head. For both domains together the two agree
# to about a tenth, over orders of magnitude. But A's points lie above B's by a steady factor,
# because the same confidence is too much for A and too little for B. That error is useful. The
# Hessian never sees the labels, so it could hardly expose the colour. The variance does see them.
#
# ### It is also a risk
#
# Look at the bias's coordinate, where $f_j = 1$. Its variance is
# $\mathbb E[(p-y)^2] - \mathbb E[p-y]^2$: the squared error of the prediction, less a small
# correction. So matching variances matches a kind of risk too.

# %%
errors = o.sigmoid() - y
squared_error = errors.square().mean(dim=1)
assert torch.allclose(variance[:, -1], squared_error - errors.mean(dim=1) ** 2)

# %% [markdown]
# If that is right, a penalty on the variances should drag both the risks and the Hessians together.
# In this experiment $\lambda$ is 1 during a warm-up and then jumps to about 90,000, which makes the
# effect easy to see.

# %%
traces = recorded("invariance-traces")
gaps = traces.groupby(["method", "step"]).mean(numeric_only=True)
fall = gaps.loc["Fishr", 75] / gaps.loc["Fishr", 195]
assert fall["risk_gap"] > 100 and round(fall["variance_gap"], -1) == 40
assert fall["hessian_gap"] < 1.2
assert gaps["hessian_gap"]["ERM", 195] > 2 * gaps["hessian_gap"]["ERM", 75]
show(
    figures.plot_traces(traces, SCALES["standard"].warmup_steps),
    alt="Four panels against the step. When the warm-up ends, the test accuracy of "
    "IRM, V-REx and Fishr climbs from 10 to nearly 70 per cent, and their gaps in risk "
    "and gradient variance fall. Their gaps in Hessian stay level, while ERM's grows.",
)

# %% [markdown]
# **Recorded**, means of five seeds; three of the axes are logarithmic. A *relative* gap is the size
# of the difference between A and B over the size of their mean. When the warm-up ends, Fishr's gap
# in variance falls forty-fold, as it was told to. The gap in risk follows it down by over a
# hundred-fold, and the test accuracy climbs. The Hessians are less dramatic: their gap was small
# from the start, and Fishr only keeps it from growing as ERM's does. Notice too that IRM and V-REx
# close the same gaps. On this problem the three penalties are three roads to one place.
#
# ### Equal risks and Hessians make a solution consistent
#
# Why want equal Hessians? Training leaves us somewhere *near* a solution $\theta^*$. Take all the
# moves $\delta$ that cost domain A at most $\varepsilon$, and ask how far B's risk can be from what
# A led us to expect. That is the **inconsistency**:
#
# $$\mathcal I^\varepsilon(A, B) = \max_{\frac12 \delta^\top H_A \delta \,\le\, \varepsilon}
# \big| L_B(\theta^* + \delta) - L_A(\theta^*) \big| .$$

# %%
epsilon = 0.01
H_A, H_B = np.array([[4.0, 1.0], [1.0, 0.6]]), np.array([[0.8, -1.0], [-1.0, 3.0]])
show(
    figures.plot_neighbourhoods(
        {"different Hessians": (H_A, H_B), "similar Hessians": (H_A, 1.2 * H_A)}, epsilon
    ),
    alt="Two ellipses round one point. With different Hessians they cross, and A's long "
    "axis sticks far out of B's ellipse. With similar Hessians they nearly coincide.",
)

# %% [markdown]
# On the left, a move along A's long axis is harmless to A and costs B dearly. To put a number on
# it, assume that both risks are quadratic and that $\theta^*$ minimises both. With
# $\Delta = L_B(\theta^*) - L_A(\theta^*)$,
#
# $$L_B(\theta^* + \delta) - L_A(\theta^*) = \Delta + \tfrac12 \delta^\top H_B\, \delta .$$
#
# Substitute $\delta = \sqrt{2\varepsilon}\, H_A^{-1/2} u$, which turns the ellipse into the ball
# $\lVert u \rVert \le 1$. The last term becomes $\varepsilon\, u^\top H_A^{-1/2} H_B H_A^{-1/2} u$.
# It runs from 0 to $\varepsilon \mu$, where $\mu$ is the largest eigenvalue of that matrix, and so
# of $H_A^{-1} H_B$. Therefore
#
# $$\mathcal I^\varepsilon(A, B) \le |\Delta| + \varepsilon \mu ,$$
#
# with equality if $\Delta \ge 0$. Equal risks remove the first term. Equal Hessians make $\mu = 1$,
# which is the best that we can have in both directions at once (exercise 3).

# %%
gap = 0.02
moves = np.random.default_rng(0).uniform(-0.3, 0.3, size=(400_000, 2))
cost_A, cost_B = (((moves @ hessian) * moves).sum(axis=1) / 2 for hessian in (H_A, H_B))
by_search = abs(gap + cost_B[cost_A <= epsilon]).max()

mu = np.linalg.eigvals(np.linalg.solve(H_A, H_B)).real.max()
assert np.isclose(by_search, gap + epsilon * mu, rtol=0.01)

# %% [markdown]
# Real networks need not oblige. Here is the inconsistency over the head's weights, found by search
# on the true risks, beside the bound. (A small ridge is added to both Hessians, since some features
# are dead.)


# %% tags=["nbval-ignore-output"]
def consistency(model, ridge=0.002):
    model = model.double().requires_grad_(False)
    theta = torch.cat([model.head.weight[0], model.head.bias])
    a, b = ((model.backbone(d.x.double()), d.y.double()) for d in (A, B))
    L_A, L_B = (logistic_loss(model.head(f)[:, 0], y) for f, y in (a, b))
    floor = ridge * torch.eye(len(theta))
    H_A, H_B = (head_hessian(f, model.head(f)) + floor for f, _ in (a, b))
    mu = torch.linalg.eigvals(torch.linalg.solve(H_A, H_B)).real.max()
    slope = grad(risk)(theta, pad(b[0], (0, 1), value=1.0), b[1])
    return {
        "by search": inconsistency(theta, a, b, epsilon, ridge),
        "|Δ| + εμ": (abs(L_B - L_A) + epsilon * mu).item(),
        "B's slope": (2 * epsilon * slope @ torch.linalg.solve(H_A, slope)).sqrt().item(),
    }


measured = pd.DataFrame({n: consistency(runs[n].model()) for n in ("ERM", "Fishr")}).T
measured.round(3)

# %%
if as_measured:
    of_fishr = measured.loc["Fishr"]
    assert of_fishr["|Δ| + εμ"] < measured["|Δ| + εμ"]["ERM"] / 5
    assert of_fishr["by search"] > 6 * of_fishr["|Δ| + εμ"]
    assert abs(of_fishr["by search"] - of_fishr["B's slope"]) < 0.03

# %% [markdown]
# **Just run.** Fishr cuts the bound to little more than $\varepsilon$, yet the true inconsistency
# is about ten times that. (Even ERM exceeds its bound a little.) An assumption has failed:
# $\theta^*$ does *not* minimise the risks. The huge penalty holds the network on a slope, since
# both domains would still gain from using the colour. B's mean gradient $\bar g$ can add as much as
# $\sqrt{2\varepsilon\, \bar g^\top H_A^{-1} \bar g}$, the last column, and that accounts for nearly
# all of it.
#
# ## The record

# %%
columns = ["train_accuracy", "test_accuracy", "grey_accuracy"]
small = recorded("invariance")
per_cent = 100 * small.set_index("method")[columns]

mean = per_cent.groupby("method").mean()
assert mean.idxmax().tolist() == ["ERM", "V-REx", "ERM"]
assert np.ptp(mean["test_accuracy"].drop("ERM")) < 1
assert (mean["test_accuracy"] > mean["train_accuracy"]).drop("ERM").all()
assert (mean["train_accuracy"]["ERM"] - mean["train_accuracy"].drop("ERM") > 19).all()
per_cent.groupby("method", sort=False).agg(mean_and_spread).rename(columns=TITLES)

# %% [markdown]
# **Recorded**, 20 seeds, with a network of width 64 and the published $\lambda$. All three
# methods rescue the test accuracy, and they end within a point of each other. But
# note that all three score *higher* on the test domain than in training. They have overshot into a
# slight bet against the colour, which this test domain happens to reward. The last column, on grey
# digits, is the fairer measure of how well the shape was learned, and there ERM is best.
#
# We also ran one seed at the published size, with a network of width 390 and 500 steps.

# %%
full = 100 * recorded("invariance-full-size").set_index("method")[columns]
theirs = 100 * published("invariance").set_index("method")[columns]
assert (full - theirs)["test_accuracy"].abs().max() < 2
assert (full["test_accuracy"] < full["train_accuracy"]).all()

sides = {"Recorded, 1 run": full, "Published, mean of 10": theirs}
pd.concat(sides, axis=1).round(1).rename(columns=TITLES).rename_axis(None)

# %% [markdown]
# **Recorded** beside **Published**. Every test accuracy is within two points of the published mean,
# in the same order, and at this size nothing overshoots. This experiment reproduces.
#
# ## The catch
#
# Who chose that $\lambda$, and the step at which it jumps? The authors of IRM did, for their
# method, by looking at the test domain. (We fitted the step and the learning rate to our
# shorter run, and looked at the test domain too.) The training
# domains could not have told them. Read the first column of either table as training-domain
# validation would: ERM wins by a wide margin. A network that ignores the colour *must* do worse on
# data where the colour is better. So that rule will prefer the runs in which the penalty does
# nothing. We can watch that happen under DomainBed's protocol, where nothing is tuned beforehand.
# Its ColoredMNIST has the same three domains. We held out the reversed one, and gave each of the
# poster's seven methods four draws. For contrast we did the same on RotatedMNIST, whose six domains
# are ordinary digits turned by 0° to 75°, with the upright ones held out.

# %%
sweeps = {name: recorded(f"poster-{name}") for name in ("ColoredMNIST", "RotatedMNIST")}
trials = {
    (name, rule): accuracy_by_trial(runs, rule)[list(POSTER)]
    for name, runs in sweeps.items()
    for rule in ("training-domain", "oracle")
}
honest, oracle = (trials["ColoredMNIST", r].mean() for r in ("training-domain", "oracle"))
assert honest.between(9.5, 10.5).all() and oracle.idxmax() == "IRM"
assert oracle.index[oracle > 40].tolist() == ["IRM", "VREx", "Fishr"]
assert oracle.drop(["IRM", "VREx", "Fishr"]).max() == oracle["ERM"]
for rule in ("training-domain", "oracle"):
    rotated = trials["RotatedMNIST", rule].mean()
    assert rotated.max() < rotated["ERM"] + 1
pd.DataFrame({key: t.agg(mean_and_spread) for key, t in trials.items()}).rename_axis(None)

# %% [markdown]
# **Recorded**: an MLP at 14 pixels, 1,000 steps, mean ± standard deviation over three trials. On
# ColoredMNIST, under training-domain validation, *every* method scores 10%, which is the colour
# alone. The oracle picks among the very same runs, and lifts IRM, V-REx and Fishr above 40%.
# Only IRM then beats a coin. CORAL and DANN gain nothing even then, as we predicted, and nor does Fish. With four
# draws, much depends on whether one of them has a large enough $\lambda$. RotatedMNIST has no
# planted shortcut. There the rule hardly matters, and no method gains a point on ERM.
#
# The published results, with a larger network and twenty draws, show the same dependence.

# %%
printed = published("domainbed").query("dataset == 'ColoredMNIST' and domain == 'Avg'")
printed = printed[printed["source"].isin(["DomainBed results", "Fishr repository"])]
by_rule = printed.pivot(index="method", columns="selection", values="accuracy")
by_rule = by_rule.loc[["ERM", "Fishr"], ["training-domain", "oracle"]]
assert (by_rule.loc["Fishr"] - by_rule.loc["ERM"]).round(1).tolist() == [0.5, 11.0]
by_rule.rename_axis(index=None, columns="Published: ColoredMNIST")

# %% [markdown]
# **Published**, averaged over the three held-out domains. Fishr's lead is eleven points under the
# oracle and half a point without it. The poster's table, below, uses the oracle throughout, so its
# figures must never be set beside those of chapter 10.

# %%
as_printed(published("domainbed"), "Fishr poster").T

# %% [markdown]
# ## What FRR does here
#
# FRR has no domain labels. It asks that no feature be ignored, and so hopes to give the shape a
# fair share of the vote. We ran it after ERM at five strengths from 0 to 10, and report them all.

# %%
after = recorded("invariance-frr")
per_cent = 100 * after.set_index(["method", "strength"])[columns[:2]]
mean = per_cent.groupby(["method", "strength"]).mean()

assert (after.query("train_accuracy > 0.8")["test_accuracy"] < 0.22).all()
assert (mean.query("strength == 10")["train_accuracy"] < 55).all()
lucky = after.loc[after["test_accuracy"].idxmax()]
assert round(lucky["test_accuracy"], 1) == 0.9 and lucky["train_accuracy"] < 0.2

table = per_cent.groupby(["method", "strength"]).agg(mean_and_spread).rename(columns=TITLES)
table.unstack("method").swaplevel(axis=1)[["FRR-L", "FRR-FLFT"]]

# %% [markdown]
# **Recorded**, five seeds; the first row is the control. As long as the network still fits its
# training data, it fails the test as ERM does. Stronger penalties reach about 50%, by ruining the
# network. (One ruined head even scored 90%, having flipped its sign. Imagine what an oracle would
# make of that.)
#
# This is no accident. A fair share is not enough when the colour really is the better witness: even
# the ideal classifier of the pooled data follows the colour whenever the two disagree (exercise 1).
# FRR treats a network that *overrates* a feature. Invariance treats a feature that is rated
# correctly and will change, and only the domains can reveal that.
#
# ## On real images
#
# So far the shortcut was planted. Now we add four methods to [chapter 10](10_frr_on_pacs.ipynb)'s
# PACS table, under its rule: training-domain validation. Each takes ERM's steps, and like
# every method there has three draws of its hyperparameters. The newcomer is MIRO, which keeps the features near the pretrained ones.

# %%
rivals = recorded("pacs-invariance")
shown = ["ERM", "FRR", "CORAL", "MIRO", "Fishr", "IRM"]
pacs = accuracy_by_trial(pd.concat([recorded("pacs"), rivals]))[shown]
gains = {name: Interval.of(pacs[name] - pacs["ERM"]) for name in shown[1:]}
assert all(gain.mean < 0 for gain in gains.values()) and pacs.mean().idxmin() == "IRM"

on_pacs = published("domainbed").query("dataset == 'PACS' and domain == 'Avg'")
on_pacs = on_pacs[on_pacs["source"].isin(["FRR Table 1", "Fishr repository"])]
in_papers = on_pacs.query("selection == 'training-domain'").set_index("method")["accuracy"]
pd.DataFrame(
    {
        "Recorded": pacs.agg(mean_and_spread),
        "Gain on ERM": {name: f"{gain:+.1f}" for name, gain in gains.items()},
        "Published": in_papers.rename({"ERM+FRR": "FRR"}),
    }
).loc[shown].fillna("–")

# %% [markdown]
# **Recorded**: the last block of DINOv2-S, 120 steps, mean ± standard deviation over four trials.
# **Published**: a whole ResNet-50, after a far larger search.
#
# Nothing beats ERM, and IRM is last. Do not read that as their worth. Three draws from DomainBed's wide
# ranges often hold no good $\lambda$, and a method with more hyperparameters suffers more from a small
# search. And this set-up failed chapter 10's positive control.
#
# ## The verdicts

# %%
judged = verdicts(["F1", "F2", "F3", "F4", "F5", "D3"])
assert judged.query("verdict == 'holds'")["id"].tolist() == ["F2", "F3"]
assert judged.query("verdict == 'inconclusive'")["id"].tolist() == ["F1", "F5", "D3"]
Markdown(bullets(judged))

# %% [markdown]
# **Recorded.** The gaps and the inconsistency fall, as the poster says, although its bound does not
# apply. We cannot tell Fishr from IRM and V-REx, even under the oracle that F5 uses.
# Nor, on PACS, can we tell FRR from CORAL and MIRO. Fishr's penalty takes little time beside a large
# network, like those that the poster means. Beside a tiny one it takes longer than the rest of the
# step, which contradicts F4 as we have worded it.
#
# ## Summary
#
# - Domain labels let a method notice a feature whose link with the label wavers. It can look in the
#   features, in the predictor or in the gradients.
# - The variance of the head's gradient is close to the Hessian's diagonal, and contains a risk.
#   Matching it brings the risks together, and keeps the Hessians so.
# - Equal risks and Hessians bound the inconsistency only at a minimum of both risks, and a strong
#   penalty does not stop at one.
# - When the shortcut predicts better than the truth, FRR cannot help, and training-domain
#   validation will not choose a method that can.
#
# That completes the evidence. [Chapter 16](16_your_own_model.ipynb) turns the book's tools on a
# network of your own.
#
# ## Exercises
#
# **1. The ideal classifier fails.** In the pooled training data the colour is right 85% of the time
# and the shape 75%, independently given the label. Which does the best possible classifier follow
# when they disagree, and what does it score on the test domain?
#
# <details>
# <summary>Show the reasoning</summary>
#
# Independent witnesses add their log-odds, $\log(85/15) = 1.73$ for the colour and
# $\log(75/25) = 1.10$ for the shape. Both get a vote, and the colour wins every dispute. So the
# prediction is the colour, which scores 10%.
#
# </details>

# %% tags=["hide-cell"]
rng = np.random.default_rng(0)
is_right = torch.tensor(rng.random((100_000, 2)) < [0.85, 0.75]).double()
votes, ones = 2 * is_right - 1, torch.ones(len(is_right)).double()  # every label is 1
weights = torch.zeros(2, dtype=torch.float64)
for _ in range(50):
    weights -= 4 * grad(risk)(weights, votes, ones)
assert np.allclose(weights, [1.73, 1.10], atol=0.03)

# %% [markdown]
# **2. Fish's hidden penalty.** Take a gradient step of size $\alpha$ on domain A, and then one on
# B. Expand the total move to second order, and average over both orders. What is being maximised?
#
# <details>
# <summary>Show the reasoning</summary>
#
# The second gradient is taken at $\theta - \alpha \bar g_A$, where it is about
# $\bar g_B - \alpha H_B \bar g_A$. Averaged over both orders, the move is
# $-\alpha(\bar g_A + \bar g_B) + \tfrac12\alpha^2 (H_B \bar g_A + H_A \bar g_B)$. The bracket is
# the gradient of $\bar g_A^\top \bar g_B$. So Fish descends the risk and *ascends* the agreement,
# without ever computing a second derivative.
#
# </details>


# %% tags=["hide-cell"]
def mean_gradient(theta, e):
    return grad(risk)(theta, f1[e], y[e])


def two_steps(first, second, alpha=1e-4):
    halfway = theta - alpha * mean_gradient(theta, first)
    end = halfway - alpha * mean_gradient(halfway, second)
    return (end - theta + alpha * g.mean(dim=1).sum(dim=0)) / alpha**2  # beyond ERM's move


ascent = grad(lambda theta: mean_gradient(theta, 0) @ mean_gradient(theta, 1))(theta)
assert (two_steps(0, 1) + two_steps(1, 0) - ascent).norm() < 0.01 * ascent.norm()

# %% [markdown]
# **3. Equal is best.** A flat $H_B$ makes $\mu$ small. Why is that no way to cheat? Show that $\mu$
# for $(A, B)$ times $\mu$ for $(B, A)$ is at least 1, and that both are 1 only if $H_A = H_B$.
#
# <details>
# <summary>Show the reasoning</summary>
#
# The eigenvalues of $H_B^{-1} H_A$ are the reciprocals of those of $H_A^{-1} H_B$. So the product
# is the largest of the latter over the smallest, which is at least 1. If both factors are 1 then
# every eigenvalue is, the symmetric matrix $H_A^{-1/2} H_B H_A^{-1/2}$ is the identity, and the
# Hessians are equal.
#
# </details>

# %% tags=["hide-cell"]
there = np.linalg.eigvals(np.linalg.solve(H_A, H_B)).real
back = np.linalg.eigvals(np.linalg.solve(H_B, H_A)).real
assert np.isclose(there.max() * back.max(), there.max() / there.min())

# %% [markdown]
# **4. Variances without gradients.** With $k$ classes, example $i$'s gradient for $W$ is an
# $m \times k$ matrix, and a batch has $N$ of them. Find their variance, entry by entry, without ever
# holding all $N$.
#
# ```python
# def gradient_variance(f, o, y):
#     """Return the m × k variances, over the N examples, of the cross-entropy's
#     gradient for W. f is N × m, o is N × k, and y holds the classes. Divide by N."""
#     raise NotImplementedError
#
#
# check("11.4", gradient_variance)
# ```
#
# <details>
# <summary>Show the reasoning</summary>
#
# Let $u_i$ be the softmax of $o_i$, less 1 at the true class. The gradient is $f_i u_i^\top$, so its
# mean over the examples is one matrix product. The square of a product is the product of the
# squares, so the mean square is another. The variance is the second less the square of the first.
# In float32 that loses its digits when the gradients nearly agree, so the library centres the
# features first.
#
# </details>


# %% tags=["hide-cell"]
def gradient_variance(f, o, y):
    u = o.softmax(dim=1) - one_hot(y, o.shape[1])
    return f.square().T @ u.square() / len(f) - (f.T @ u / len(f)).square()


check("11.4", gradient_variance)

# %% [markdown]
# **5. A small research question: does Fishr need its warm-up?** Switch the penalty on from the
# first step. Predict what happens, try it, and then look for the shortest warm-up that works.
#
# <details>
# <summary>Show the reasoning</summary>
#
# In the same number of steps it ends far short on the test domain, and its higher training accuracy
# shows that it still uses some colour. With so large a $\lambda$ the risk has little say from the
# start, so the network has to find the shape while the penalty holds it back. The warm-up lets ERM
# find the shape first. Its length is one more thing that was tuned on the test domain.
#
# </details>

# %% tags=["nbval-ignore-output", "hide-cell"]
cold = accuracies(frrkit.run(plans["Fishr"].replace(warmup_steps=0), device=chapter.device))
if as_measured:
    assert cold["test_accuracy"] < live["test_accuracy"]["Fishr"] - 0.1
    assert cold["train_accuracy"] > live["train_accuracy"]["Fishr"]
(100 * pd.DataFrame([cold], index=["no warm-up"])).round(1).rename(columns=TITLES)
