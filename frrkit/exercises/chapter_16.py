"""Checkers for chapter 16, on one's own model and data."""

import numpy as np
from numpy.random import Generator

from frrkit.exercises import Answer, Hint, checker, expect


@checker("16.1", "worst_group(predicted, y, frame)")
def worst_group(answer: Answer, rng: Generator) -> None:
    cells = np.repeat(np.arange(6), rng.integers(20, 60, size=6))
    cells = rng.permutation(cells[cells != rng.integers(6)])  # one combination never occurs
    y, frame = cells // 2, cells % 2
    is_right = rng.random(len(y)) < rng.permutation(np.linspace(0.3, 0.95, 6))[cells]
    predicted = np.where(is_right, y, (y + 1) % 3)

    def accuracies(groups: np.ndarray) -> np.ndarray:
        return np.array([is_right[groups == group].mean() for group in np.unique(groups)])

    mistakes = {
        "That is the accuracy on all the examples. Take it within each group.": is_right.mean(),
        "That is the groups' mean. Take the lowest.": accuracies(cells).mean(),
        "That is the worst class. Split each class by its frame too.": accuracies(y).min(),
        "That is the worst frame. Split each frame by its class too.": accuracies(frame).min(),
        "Group by the true class, not by the predicted one.": (
            accuracies(2 * predicted + frame).min()
        ),
        "A combination with no examples has no accuracy. Leave it out.": np.nan,
    }
    expect(answer(predicted, y, frame), accuracies(cells).min(), mistakes)


@checker("16.2", "split_by_owner(owners, n_held_out)")
def split_by_owner(answer: Answer, rng: Generator) -> None:
    names = rng.choice(1000, size=int(rng.integers(8, 14)), replace=False)
    owners = rng.permutation(np.repeat(names, rng.integers(3, 9, size=len(names))))
    n_held_out = int(rng.integers(2, 4))
    got = answer(owners, n_held_out)
    try:
        held_out = np.asarray(got)
    except (TypeError, ValueError):
        held_out = np.empty(0)
    if held_out.dtype != bool or held_out.shape != owners.shape:
        raise Hint("Return one True or False for each image, and not row numbers or owners.")
    chosen = set(owners[held_out].tolist())
    if shared := chosen & set(owners[~held_out].tolist()):
        raise Hint(f"Owner {min(shared)} has images on both sides. Choose owners, not images.")
    if len(chosen) == len(names) - n_held_out:
        raise Hint("That is the wrong way round: True marks the images that are held out.")
    if len(chosen) != n_held_out:
        raise Hint(
            f"That holds out {len(chosen)} owners in place of {n_held_out}. Draw from the distinct "
            "values of `owners`, without replacement."
        )


@checker("16.3", "standard_error(first, second)")
def standard_error(answer: Answer, rng: Generator) -> None:
    n = int(rng.integers(300, 600))
    first = rng.random(n) < 0.7
    second = first ^ (rng.random(n) < np.where(first, 0.2, 0.05))
    wins, losses = (first & ~second).mean(), (second & ~first).mean()
    spread = np.sqrt(wins + losses - (wins - losses) ** 2)
    right = spread / np.sqrt(n)
    mistakes = {
        "That treats the two as if they had separate test sets. Subtract image by image.": (
            np.sqrt((first.var() + second.var()) / n)
        ),
        "That is the spread of one image's difference. Divide by the square root of n.": spread,
        "Divide by the square root of n, and not by n.": spread / n,
        "That is the 95% interval's half-width. Leave out the 1.96.": 1.96 * right,
        "A difference can be −1, but `!=` and `^` lose its sign.": (
            (first != second).std() / np.sqrt(n)
        ),
    }
    # The tolerance lets her divide by n or by n − 1.
    expect(answer(first, second), right, mistakes, rtol=2e-3, atol=0)
