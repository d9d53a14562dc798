"""Marking goes on where it stopped, and several at a time."""

import json
import shutil
import subprocess
import sys
import time

import pytest

from frrkit.coursework import marking
from frrkit.coursework.ledger import Outputs, read_ledger


@pytest.fixture
def three(private, fill, hand_in):
    hand_in("a.ipynb", fill(private, ("SECRET reason", "first")))
    hand_in("b/work.ipynb", fill(private, ("x / 2", "x // 2")))
    hand_in("c.ipynb", fill(private, ("return 2 * x", "raise ValueError(set('abcdef'), object())")))


def results(folder):
    files = [*folder.glob("marks*.csv"), *folder.glob("marks-feedback/*")]
    return {path.relative_to(folder): path.read_bytes() for path in files}


def test_only_what_has_changed_runs_again(three, private, hand_in, mark, tmp_path, no_kernel):
    def runs(*options):
        no_kernel.clear()
        mark(*options)
        return max(len(no_kernel) - 1, 0)  # the solutions go first

    assert runs() == 3
    first = results(tmp_path)
    (tmp_path / "in" / "a.ipynb").touch()
    assert (runs(), no_kernel, results(tmp_path)) == (0, [], first)
    hand_in("a.ipynb", private.edition)
    assert runs() == 1
    hand_in("b/helper.py", b"")
    assert runs() == 1
    private.path.write_text(private.path.read_text().replace("double(BASE) == 20", "double(BASE)"))
    assert runs() == 3
    assert runs("--force") == 3
    assert runs("--timeout", 99) == 3
    (tmp_path / "files").mkdir()
    for content in "12":
        (tmp_path / "files" / "n").write_text(content)
        assert (runs("--files", tmp_path / "files"), runs("--files", tmp_path / "files")) == (3, 0)


@pytest.mark.parametrize("fault", [KeyboardInterrupt, RuntimeError])
def test_a_stopped_or_failed_notebook_is_tried_again(
    fault, three, mark, table, no_kernel, monkeypatch
):
    working = marking.run_cells

    def fails(cells, *arguments):
        if any("abcdef" in cell.source for cell in cells):
            raise fault
        working(cells, *arguments)

    monkeypatch.setattr(marking, "run_cells", fails)
    mark(code=130 if fault is KeyboardInterrupt else 0)
    assert [row["status"] for row in table().values()].count("marked") == 2
    monkeypatch.setattr(marking, "run_cells", working)
    assert "2 of 3 hand-ins are unchanged" in mark().err
    assert [row["total"] for row in table().values()] == ["3.0", "1.0", "2.0"]


def test_outputs_among_the_hand_ins_are_no_students(three, private, course, tmp_path, no_kernel):
    folder = tmp_path / "in"
    for _ in range(2):
        printed = course("mark", private.path, folder, "--out", folder / "m.csv", "--files", folder)
        assert "3 marked, 0 not marked" in printed.out
    assert "3 of 3" in printed.err


def test_another_class_or_assignment_does_not_replace_these_marks(
    three, private, mark, course, tmp_path, no_kernel
):
    mark()
    assert "is for arithmetic in the folder in" in mark(assignment="margins", code=1).err
    other = shutil.copytree(tmp_path / "in", tmp_path / "other")
    out = tmp_path / "marks.csv"
    assert "--force" in course("mark", private.path, other, "--out", out, code=1).err
    with Outputs(out).locked():
        assert "Another command" in mark(code=1).err


def test_a_newer_ledger_is_left_alone_and_a_damaged_one_made_again(
    three, mark, tmp_path, no_kernel
):
    mark()
    path = tmp_path / "marks-ledger.json"
    stored = json.loads(path.read_bytes())
    assert stored["format"] == 1
    path.write_text(newer := json.dumps(stored | {"format": 2}))
    assert "Upgrade" in mark("--force", code=1).err
    assert path.read_text() == newer
    path.write_text("[")
    assert "damaged" in mark(code=1).err
    assert "3 marked" in mark("--force").out


def test_jobs_give_the_same_files(three, private, mark, course, tmp_path):
    mark("--jobs", 3)
    out = tmp_path / "series" / "marks.csv"
    course("mark", private.path, tmp_path / "in", "--out", out)
    assert len(results(tmp_path)) == 5
    assert results(out.parent) == results(tmp_path)


@pytest.mark.slow
def test_a_killed_command_goes_on(three, private, fill, hand_in, mark, table, tmp_path):
    gate, out = tmp_path / "gate", tmp_path / "marks.csv"
    waits = f"import os, time\n    while not os.path.exists({str(gate)!r}): time.sleep(0.1)"
    hand_in("d.ipynb", fill(private, ("return 2 * x", f"{waits}\n    return 2 * x")))
    command = ["course", "mark", private.path, tmp_path / "in", "--out", out, "--jobs", "2"]
    with subprocess.Popen([sys.executable, "-m", "frrkit", *command]) as process:
        try:
            while process.poll() is None:
                if (ledger := read_ledger(Outputs(out).ledger)) and len(ledger.rows) == 3:
                    break
                time.sleep(0.1)
        finally:
            process.kill()
    gate.touch()
    assert "3 of 4 hand-ins are unchanged" in mark().err
    assert [row["total"] for row in table().values()] == ["3.0", "1.0", "2.0", "3.0"]
