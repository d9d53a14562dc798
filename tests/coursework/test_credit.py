"""Partial credit in a teacher's own assignment."""

import pytest

from frrkit.coursework import partial_credit
from frrkit.coursework.assignment import load_assignment

IN_PARTS = """\
from frrkit.coursework import partial_credit
with partial_credit("even", marks=0.5):
    assert half(4) == 2, "Try four."
with partial_credit("odd", marks=1):
    assert half(3) == 1.5, "Try three."
assert half(0) == 0, "Try nothing."
"""


def rewritten(private, test):
    private.path.write_text(private.path.read_text().replace("assert half(3) == 1.5\n", test))
    return load_assignment(str(private.path))


def test_each_part_earns_its_own_marks_and_the_end_earns_the_rest(
    private, fill, hand_in, mark, table, no_kernel
):
    # They were handed out before the test had parts.
    for name, body in {"whole": "x // 2", "zero": "x / 2 or 1", "none": "1 / 0"}.items():
        hand_in(f"{name}.ipynb", fill(private, ("x / 2", body)))
    rewritten(private, IN_PARTS)
    mark()
    found = {name: (row["test:half"], row["hints"], row["notes"]) for name, row in table().items()}
    assert found == {
        "whole": ("1.0", "half: (odd) Try three.", ""),
        "zero": ("1.5", "half: AssertionError: Try nothing.", ""),
        "none": ("0.0", "half: (even, odd) ZeroDivisionError: division by zero", ""),
    }


def test_parts_survive_cleared_output_and_a_lost_kernel(private, fill, hand_in, mark, table):
    assignment = rewritten(private, IN_PARTS)
    clears = "__import__('IPython').display.clear_output() or x // 2"
    hand_in("clears.ipynb", fill(assignment, ("x / 2", clears)))
    hand_in("dies.ipynb", fill(assignment, ("x / 2", "__import__('os')._exit(1) if x % 2 else 2")))
    mark("--jobs", 2)
    assert {name: row["test:half"] for name, row in table().items()} == {
        "clears": "1.0",
        "dies": "0.5",
    }


def test_parts_may_not_exceed_their_cell(private, hand_in, mark, no_kernel):
    hand_in("a.ipynb", rewritten(private, IN_PARTS.replace("marks=1", "marks=2")).edition)
    assert "parts of half have 2.5 marks, but the cell has 2" in mark(code=1).err


def test_a_student_sees_the_hint_of_every_failed_part(capsys):
    for name in ("one", "two"):
        with partial_credit(name, marks=1):
            raise AssertionError("Look again.")
    assert capsys.readouterr().err == "Not yet (one). Look again.\nNot yet (two). Look again.\n"
    with pytest.raises(KeyboardInterrupt), partial_credit("slow", marks=1):
        raise KeyboardInterrupt
