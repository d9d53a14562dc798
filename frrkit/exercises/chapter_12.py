"""Checkers for chapter 12, on Fishr."""

import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import one_hot

from frrkit.exercises import Answer, Hint, checker, expect, expect_gradient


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


@checker("12.5", "smoothed_fishr(v, averages, ema)")
def smoothed_fishr(answer: Answer, rng: Generator) -> None:
    shape, ema = (int(rng.integers(3, 5)), int(rng.integers(6, 10))), float(rng.uniform(0.6, 0.9))
    v, old = torch.rand(shape, requires_grad=True), torch.rand(shape)
    result = answer(v, old, ema)
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise Hint("Return two things: the penalty, and then the new averages.")
    penalty, kept = result

    new = ema * old + (1 - ema) * v
    scaled = new / (1 - ema)
    mistakes = {
        "Those are the old averages. Return the new ones.": old,
        "`ema` is the share of the old average, not of this batch.": (1 - ema) * old + ema * v,
        "Keep the averages undivided, or they will grow at every step.": scaled,
    }
    expect(kept, new, mistakes, what="The second result, the averages,")

    right = scaled.var(dim=0, correction=0).mean()
    mistakes = {
        "Divide the averages by 1 - ema before you compare them.": right * (1 - ema) ** 2,
        "That compares this batch's variances alone.": v.var(dim=0, correction=0).mean(),
        "Take the mean over the domains and the weights, not the sum.": right * v.numel(),
        "Take the mean over the weights too, not the sum.": right * shape[1],
        "Divide by the number of domains: pass `correction=0`.": scaled.var(dim=0).mean(),
        "Compare the domains, which are the rows.": scaled.var(dim=1, correction=0).mean(),
    }
    expect(penalty, right, mistakes, what="The penalty")
    expect_gradient(penalty, right, v, what="The penalty")
    if isinstance(kept, Tensor) and kept.requires_grad:
        raise Hint("Detach the averages that you keep, or the next step will reach into this one.")
