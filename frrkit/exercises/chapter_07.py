"""Checkers for chapter 7, on refining the features."""

from collections.abc import Iterable

import torch
from numpy.random import Generator
from torch import nn

from frrkit.exercises import Answer, Hint, checker, expect, expect_gradient
from frrkit.models import Classifier


@checker("7.1", "prepare_flft(model, decoder)", trials=1)
def prepare_flft(answer: Answer, rng: Generator) -> None:
    m, k = int(rng.integers(5, 9)), int(rng.integers(2, 5))
    # As FRR-L leaves them: the backbone frozen, the head and the decoder trainable.
    backbone = nn.Sequential(nn.Linear(3, m), nn.ReLU(), nn.Linear(m, m)).requires_grad_(False)
    model, decoder = Classifier(backbone, nn.Linear(m, k)), nn.Linear(k, m, bias=False)
    got = answer(model, decoder)
    returned = list(got) if isinstance(got, Iterable) else [got]
    if not all(isinstance(parameter, nn.Parameter) for parameter in returned):
        raise Hint("Return the parameters that the optimiser should get, as a list.")
    if model.head.weight.requires_grad:
        raise Hint(
            "The head is still trainable, so it could slide back to the shortcut. "
            "Turn off `requires_grad` on its parameters; `eval()` does not freeze anything."
        )
    if model.head.bias.requires_grad:
        raise Hint("The head's weights are frozen, but its bias is not.")
    if decoder.weight.requires_grad:
        raise Hint("The decoder is still trainable, so the features' target would move with them.")
    if not all(parameter.requires_grad for parameter in backbone.parameters()):
        raise Hint("FRR-L left the backbone frozen. It is what trains now, so unfreeze all of it.")
    if sorted(map(id, returned)) != sorted(map(id, backbone.parameters())):
        raise Hint("The right parts are frozen. Now return the backbone's parameters, and no more.")


@checker("7.3", "class_share(f, y)")
def class_share(answer: Answer, rng: Generator) -> None:
    m = int(rng.integers(4, 9))
    y = torch.tensor(rng.permutation([0] * 600 + [1] * 300 + [2] * 100))
    f = torch.randn(len(y), m) + 2 * torch.randn(3, m)[y]
    means = torch.stack([f[y == label].mean(dim=0) for label in range(3)])
    right = means[y].var(dim=0) / f.var(dim=0)
    unweighted = "The classes differ in size, so weight each class's mean by its examples."
    mistakes = {
        "That is η. The share of the variance is its square.": right.sqrt(),
        "That is the share within the classes. We want the share between them.": 1 - right,
        "Return one share for each feature, not their mean.": right.mean(),
        unweighted: means.var(dim=0) / f.var(dim=0),
    }
    # The tolerance lets a variance divide by N or by N - 1.
    advice = "Replace each example by its class's mean, and see how much variance is left."
    expect(answer(f, y), right, mistakes, otherwise=advice, atol=0.002)


@checker("7.4", "nearest_mean(f_seen, y_seen, f_unseen)")
def nearest_mean(answer: Answer, rng: Generator) -> None:
    m, k = int(rng.integers(4, 9)), 10
    y = torch.randperm(10 * k) % k
    seen, unseen = torch.randn(len(y), m) + torch.randn(k, m)[y], torch.randn(60, m)
    means = torch.stack([seen[y == label].mean(dim=0) for label in range(k)])
    nearest_two = torch.cdist(unseen, means).sort(dim=1).values[:, :2]
    unseen = unseen[nearest_two.diff()[:, 0] > 0.01]  # rounding must not decide a prediction
    distances = torch.cdist(unseen, means)
    mistakes = {
        "That picks the farthest mean.": distances.argmax(dim=1),
        "A dot product favours long means. Use the distance.": (unseen @ means.T).argmax(dim=1),
        "That is the nearest example's class. Average each class first.": y[
            torch.cdist(unseen, seen).argmin(dim=1)
        ],
    }
    expect(answer(seen, y, unseen), distances.argmin(dim=1), mistakes, what="The classes")


@checker("7.5", "distance_to_means(f, y, means)")
def distance_to_means(answer: Answer, rng: Generator) -> None:
    n, m = int(rng.integers(11, 20)), int(rng.integers(3, 9))
    f, y, means = torch.randn(n, m, requires_grad=True), torch.randint(10, (n,)), torch.randn(10, m)
    errors = f - means[y]
    got, right = answer(f, y, means), errors.abs().sum(dim=1).mean()
    mistakes = {
        "Add up over the features, as `l1` does, and average only over the examples.": right / m,
        "Average over the examples. A sum would grow with the batch.": n * right,
        "Use absolute errors, as FRR-FLFT does, not squares.": errors.square().sum(dim=1).mean(),
    }
    expect(got, right, mistakes, what="The penalty")
    expect_gradient(got, right, f, what="The penalty")
