"""Chapter 16: other right answers, common mistakes, and the cell for a reader's own folder."""

import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats
from sklearn.model_selection import GroupShuffleSplit

from frrkit.exercises import Hint, check
from tools.chapters import BOOK, execute, read


def by(*names, then="min"):
    def answer(predicted, y, frame):
        rows = pd.DataFrame({"p": predicted, "y": y, "frame": frame, "right": predicted == y})
        return rows.groupby(list(names))["right"].mean().agg(then)

    return answer


def with_empty_groups(predicted, y, frame):
    table = pd.crosstab(y, frame, predicted == y, aggfunc="mean")
    return table.to_numpy(dtype=float).min()


def held_out(owners, n):
    _, rows = next(GroupShuffleSplit(1, test_size=n).split(owners, groups=owners))
    return [row in rows for row in range(len(owners))]


RIGHT = {
    "16.1": by("y", "frame"),
    "16.2": held_out,
    "16.3": lambda a, b: stats.sem(1.0 * a - b),
}
MISTAKES = [
    ("16.1", "all the examples", lambda predicted, y, frame: (predicted == y).mean()),
    ("16.1", "groups' mean", by("y", "frame", then="mean")),
    ("16.1", "worst class", by("y")),
    ("16.1", "worst frame", by("frame")),
    ("16.1", "true class", by("p", "frame")),
    ("16.1", "no examples", with_empty_groups),
    ("16.2", "True or False", lambda owners, n: np.flatnonzero(held_out(owners, n))),
    ("16.2", "both sides", lambda owners, n: np.arange(len(owners)) < n),
    ("16.2", "wrong way round", lambda owners, n: ~np.array(held_out(owners, n))),
    ("16.2", "distinct values", lambda owners, n: owners < n),
    ("16.3", "separate test sets", lambda a, b: np.hypot(stats.sem(1.0 * a), stats.sem(1.0 * b))),
    ("16.3", "one image's", lambda a, b: np.std(1.0 * a - b)),
    ("16.3", "not by n", lambda a, b: np.std(1.0 * a - b) / len(a)),
    ("16.3", "half-width", lambda a, b: 1.96 * stats.sem(1.0 * a - b)),
    ("16.3", "sign", lambda a, b: stats.sem(1.0 * (a != b))),
]


@pytest.mark.parametrize("exercise", RIGHT)
@pytest.mark.parametrize("seeds", [2, pytest.param(100, marks=pytest.mark.slow)])
def test_another_right_answer_passes(exercise, seeds, capsys):
    for seed in range(seeds):
        check(exercise, RIGHT[exercise], seed=seed)
    assert capsys.readouterr().out.count("passed") == seeds


@pytest.mark.parametrize(("exercise", "words", "answer"), MISTAKES)
def test_a_common_mistake_gets_its_hint(exercise, words, answer):
    with pytest.raises(Hint, match=words):
        check(exercise, answer, seed=0)


@pytest.mark.slow
def test_the_chapter_runs_on_a_folder_once_its_one_cell_is_changed(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    rng = np.random.default_rng(0)
    for number in range(60):
        file = tmp_path / "pets" / ("cat", "dog", "newt")[number % 3] / f"{number}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(256, size=(30 + number, 40, 3), dtype=np.uint8)).save(file)

    notebook = read(BOOK / "16_your_own_model.py")
    text = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    [hers] = re.findall(r"```python\n(# THE DATA CELL.*?)```", text, re.DOTALL)
    [cell] = [cell for cell in notebook.cells if cell.source.startswith("# THE DATA CELL")]
    cell.source = hers.replace('"pets"', repr(str(tmp_path / "pets")))
    execute(notebook, "chapter 16")
    outputs = str([cell.get("outputs") for cell in notebook.cells])
    assert "On the test split" in outputs
