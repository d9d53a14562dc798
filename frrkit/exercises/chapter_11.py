"""Checkers for chapter 11, on invariance."""

import torch
from numpy.random import Generator

from frrkit.exercises import Answer, checker, expect, expect_gradient


@checker("11.2", "risk_variance(losses, domain)")
def risk_variance(answer: Answer, rng: Generator) -> None:
    n_domains = int(rng.integers(3, 6))
    sizes = 3 + 2 * torch.randperm(n_domains)
    domain = torch.arange(n_domains).repeat_interleave(sizes)[torch.randperm(int(sizes.sum()))]
    # The risks are far enough apart for each mistake to give a number of its own.
    losses = (torch.rand(len(domain)) + sizes[domain] / 2).requires_grad_()

    risks = torch.stack([losses[domain == e].mean() for e in range(n_domains)])
    right = risks.var(correction=0)
    mistakes = {
        "Divide by the number of domains: pass `correction=0`.": risks.var(),
        "That is the standard deviation. Square it.": right.sqrt(),
        "A risk is a domain's mean loss, not its sum.": (risks * sizes).var(correction=0),
        "That compares examples. Average within each domain first.": losses.var(correction=0),
        "Count each domain once, whatever its size.": risks[domain].var(correction=0),
    }
    penalty = answer(losses, domain)
    expect(penalty, right, mistakes, what="The penalty")
    expect_gradient(penalty, right, losses, what="The penalty")


@checker("11.3", "irm_penalty(o, y)")
def irm_penalty(answer: Answer, rng: Generator) -> None:
    shape = int(rng.integers(2, 5)), int(rng.integers(8, 14))
    loudness = 3.0 ** torch.arange(shape[0])[:, None]  # so that the domains' slopes differ
    o, y = (loudness * torch.randn(shape)).requires_grad_(), torch.randint(2, shape).float()

    errors = o.sigmoid() - y
    terms = errors * o
    slopes = terms.mean(dim=1)
    right = slopes.square().mean()
    mistakes = {
        "Square each domain's slope first, or opposite slopes will cancel.": slopes.mean() ** 2,
        "Average over a domain's examples before you square.": terms.square().mean(),
        "Take the mean over the domains, not the sum.": slopes.square().sum(),
        "A domain is a row, so average along `dim=1`.": terms.mean(dim=0).square().mean(),
        "The chain rule gives one more factor: the logit.": errors.mean(dim=1).square().mean(),
        "Turn the logits into probabilities first.": ((o - y) * o).mean(dim=1).square().mean(),
    }
    penalty = answer(o, y)
    expect(penalty, right, mistakes, what="The penalty")
    expect_gradient(penalty, right, o, what="The penalty")
