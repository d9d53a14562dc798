"""Checkers for chapter 12, on Fishr."""

import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import one_hot

from frrkit.exercises import Answer, checker, expect


@checker("12.4", "gradient_variance(f, o, y)")
def gradient_variance(answer: Answer, rng: Generator) -> None:
    n, m, k = int(rng.integers(12, 20)), int(rng.integers(6, 10)), int(rng.integers(3, 6))
    f, o, y = torch.rand(n, m), torch.randn(n, k), torch.randperm(n) % k

    def gradients(p: Tensor) -> Tensor:
        return f[:, :, None] * (p - one_hot(y, k))[:, None, :]

    g = gradients(o.softmax(dim=1))
    right = g.var(dim=0, correction=0)
    mistakes = {
        "That is the mean square. Subtract the square of the mean.": g.square().mean(dim=0),
        "Divide by N, not N - 1: pass `correction=0`.": g.var(dim=0),
        "That is laid out like `head.weight`. W has a row for each feature.": right.T,
        "Turn the logits into probabilities first.": gradients(o).var(dim=0, correction=0),
    }
    expect(answer(f, o, y), right, mistakes, what="The variance")
