"""Chapters 11 and 12: other right answers, and common mistakes."""

import pytest
import torch
from torch.nn.functional import binary_cross_entropy_with_logits as logistic_loss

import frrkit
from frrkit.exercises import Hint, check
from frrkit.regularizer import gradient_variance


def spread(values, dim=0):
    return (values - values.mean(dim, keepdim=True)).square().mean()


def totals(losses, domain):
    return torch.zeros(domain.max() + 1).index_add(0, domain, losses)


def risks(losses, domain):
    return totals(losses, domain) / domain.bincount()


def slopes(o, y, create_graph=True):
    c = torch.ones(len(o), 1, requires_grad=True)
    total = logistic_loss(c * o, y, reduction="none").mean(dim=1).sum()
    return torch.autograd.grad(total, c, create_graph=create_graph)[0]


def smoothed(penalty=lambda scaled, v, new: spread(scaled), keep=lambda new, old: new.detach()):
    def answer(v, averages, ema):
        new = torch.lerp(v, averages, ema)
        return penalty(new / (1 - ema), v, new), keep(new, averages)

    return answer


RIGHT = {
    "11.2": lambda losses, domain: spread(risks(losses, domain)),
    "11.3": lambda o, y: slopes(o, y).square().mean(),
    "12.5": smoothed(),
}
MISTAKES = [
    ("11.2", "correction=0", lambda *batch: risks(*batch).var()),
    ("11.2", "standard deviation", lambda *batch: risks(*batch).std(correction=0)),
    ("11.2", "not its sum", lambda *batch: spread(totals(*batch))),
    ("11.2", "compares examples", lambda losses, domain: spread(losses)),
    ("11.2", "each domain once", lambda losses, domain: spread(risks(losses, domain)[domain])),
    ("11.2", "no gradient", lambda *batch: spread(torch.tensor(risks(*batch).tolist()))),
    ("11.3", "cancel", lambda o, y: slopes(o, y).mean() ** 2),
    ("11.3", "before you square", lambda o, y: ((o.sigmoid() - y) * o).square().mean()),
    ("11.3", "not the sum", lambda o, y: slopes(o, y).square().sum()),
    ("11.3", "is a row", lambda o, y: slopes(o.T, y.T).square().mean()),
    ("11.3", "chain rule", lambda o, y: (o.sigmoid() - y).mean(1).square().mean()),
    ("11.3", "probabilities", lambda o, y: ((o - y) * o).mean(1).square().mean()),
    ("11.3", "no gradient", lambda o, y: slopes(o, y, create_graph=False).square().mean()),
    ("12.5", "two things", lambda *step: smoothed()(*step)[0]),
    ("12.5", "second result", lambda *step: smoothed()(*step)[::-1]),
    ("12.5", "old averages", smoothed(keep=lambda new, old: old)),
    ("12.5", "share of the old", lambda v, old, ema: smoothed()(v, old, 1 - ema)),
    (
        "12.5",
        "undivided",
        lambda v, old, ema: smoothed(keep=lambda n, _: n / (1 - ema))(v, old, ema),
    ),
    ("12.5", "Detach", smoothed(keep=lambda new, old: new)),
    ("12.5", "before you compare", smoothed(lambda scaled, v, new: spread(new))),
    ("12.5", "variances alone", smoothed(lambda scaled, v, new: spread(v))),
    ("12.5", "domains and the weights", smoothed(lambda s, *_: (s - s.mean(0)).square().sum())),
    ("12.5", "weights too", smoothed(lambda scaled, *_: scaled.var(0, correction=0).sum())),
    ("12.5", "correction=0", smoothed(lambda scaled, *_: scaled.var(0).mean())),
    ("12.5", "the rows", smoothed(lambda scaled, *_: spread(scaled, dim=1))),
    ("12.5", "no gradient", smoothed(lambda scaled, *_: spread(scaled.detach()))),
]


@pytest.mark.parametrize("exercise", RIGHT)
@pytest.mark.parametrize("seeds", [2, pytest.param(100, marks=pytest.mark.slow)])
def test_another_right_answer_passes(exercise, seeds, capsys):
    for seed in range(seeds):
        check(exercise, RIGHT[exercise], seed=seed)
    assert capsys.readouterr().out == f"Exercise {exercise}: passed.\n" * seeds


@pytest.mark.parametrize(("exercise", "hint", "answer"), MISTAKES)
def test_a_mistake_gets_its_own_hint(exercise, hint, answer):
    for seed in range(5):
        with pytest.raises(Hint, match=hint):
            check(exercise, answer, seed=seed)


def test_the_moving_average_that_passes_is_the_librarys():
    torch.manual_seed(0)
    library, averages = frrkit.Fishr(4, n_logits=2, n_domains=3, ema=0.8), torch.zeros(3, 10)
    for _ in range(3):
        batch = torch.randn(3, 6, 4), torch.randn(3, 6, 2), torch.randint(2, (3, 6))
        penalty, averages = RIGHT["12.5"](gradient_variance(*batch).flatten(1), averages, 0.8)
        assert torch.isclose(penalty, library(*(part.flatten(0, 1) for part in batch)))
