"""Chapter 17: another right answer, and common mistakes."""

import numpy as np
import pytest
from scipy.optimize import brentq

from frrkit.exercises import Hint, check


def by_search(before, after):
    return brentq(lambda share: np.subtract(after, before) @ [1 - share, share], 0, 1)


def test_finding_the_crossing_by_search_passes(capsys):
    check("17.1", by_search, seed=0)
    assert "passed" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "answer"),
    [
        ("majority's share", lambda b, a: 1 - by_search(b, a)),
        ("odds", lambda b, a: (b[0] - a[0]) / (a[1] - b[1])),
        ("sign", lambda b, a: (a[0] - b[0]) / (a[0] - b[0] + a[1] - b[1])),
        ("per cent", lambda b, a: 100 * by_search(b, a)),
    ],
)
def test_a_common_mistake_gets_its_hint(words, answer):
    with pytest.raises(Hint, match=words):
        check("17.1", answer, seed=0)
