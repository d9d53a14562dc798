"""Checkers for chapter 17, on choosing a remedy."""

from numpy.random import Generator

from frrkit.exercises import Answer, checker, expect


@checker("17.1", "break_even(before, after)")
def break_even(answer: Answer, rng: Generator) -> None:
    majority, minority, loss, gain = rng.uniform([0.9, 0.2, 0.03, 0.2], [1.0, 0.5, 0.1, 0.35])
    before, after = (majority, minority), (majority - loss, minority + gain)
    mistakes = {
        "That is the majority's share. Return the minority's.": gain / (loss + gain),
        "Those are the odds. The loss falls only on the 1 − share in the majority.": loss / gain,
        "A sign is reversed: the majority loses, and the minority gains.": loss / (loss - gain),
        "Return a share from 0 to 1, and not per cent.": 100 * loss / (loss + gain),
    }
    expect(answer(before, after), loss / (loss + gain), mistakes, what="The share")
