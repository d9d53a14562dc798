"""The install cell, against an imitation of Colab and of pip, and the tool that writes it."""

import importlib.metadata
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

from frrkit import __version__
from tools import stamp
from tools.chapters import ROOT, cell_id, find_chapters, read
from tools.repository import WHEEL, repository_url

ADDRESS = "https://example.org/owner/name"
ON_COLAB = {"numpy": ["2.0.2"], "torch": ["2.8.0+cu126", "1.0"]}  # the first found is imported
KEPT = ["numpy==2.0.2", "torch==2.8.0+cu126"]


def installs(location):
    return ["install", f"frrkit[notebook] @ {location}", *KEPT]


@pytest.fixture
def run_cell(monkeypatch, tmp_path):
    """Runs the cell, and returns what pip and Drive were asked to do."""
    monkeypatch.chdir(tmp_path)

    def run(source="", *, url=None, colab=True, installed=False, drive=False, pip_error=""):
        asked = []
        versions = ON_COLAB | {"frrkit": [__version__] if installed else []}

        def pip(command, **_):
            asked.append(command[3:])
            return subprocess.CompletedProcess(command, int(bool(pip_error)), "", pip_error)

        def distributions(name):
            return (SimpleNamespace(version=version) for version in versions.get(name, []))

        cell = stamp.install_cell(url).replace('SOURCE = ""', f"SOURCE = {source!r}")
        monkeypatch.setenv("FRRKIT_RUNS", "")  # so that what the cell sets is undone
        with monkeypatch.context() as patch:
            patch.setattr(subprocess, "run", pip)
            patch.setattr(importlib.metadata, "distributions", distributions)
            if colab:
                module = SimpleNamespace(drive=SimpleNamespace(mount=asked.append))
                patch.setitem(sys.modules, "google.colab", module)
            exec(cell.replace("DRIVE = False", f"DRIVE = {drive}"), {})
        return asked

    return run


def test_does_nothing_once_installed(run_cell):
    assert run_cell(installed=True, colab=False, drive=True) == []
    assert run_cell(installed=True) == []
    assert os.environ["FRRKIT_RUNS"] == ""


@pytest.mark.parametrize("colab", [True, False])
def test_without_an_address_it_asks_for_the_wheel_and_then_finds_it(run_cell, tmp_path, colab):
    with pytest.raises(RuntimeError, match=f"Upload {WHEEL}"):
        run_cell(colab=colab)
    (tmp_path / WHEEL).touch()
    assert run_cell(colab=colab) == [installs((tmp_path / WHEEL).resolve().as_uri())]


def test_installs_the_release_and_holds_torch_and_numpy(run_cell):
    assert run_cell(url=ADDRESS) == [installs(f"git+{ADDRESS}@v{__version__}")]


def test_a_bare_name_is_a_folder_and_never_a_package_on_an_index(run_cell, tmp_path):
    assert run_cell("frrkit") == [installs((tmp_path / "frrkit").resolve().as_uri())]


def test_shows_why_pip_failed(run_cell):
    with pytest.raises(RuntimeError, match="no such wheel"):
        run_cell("frrkit.whl", pip_error="no such wheel")


def test_drive_can_be_turned_on_after_the_install(run_cell):
    [mounted] = run_cell(installed=True, drive=True)
    assert os.environ["FRRKIT_RUNS"] == f"{mounted}/MyDrive/frrkit/runs"


def test_every_install_cell_is_current():
    stale = stamp.stale_files(stamp.install_cell(repository_url()))
    assert [path.name for path in stale] == [], "run `python -m tools.stamp`"


@pytest.fixture
def clone(tmp_path):
    """A repository of one chapter, with an address."""
    chapter = find_chapters()[0]
    for file in (chapter, chapter.with_suffix(".py"), ROOT / "docs" / "contributing.md"):
        (tmp_path / file.parent.name).mkdir(exist_ok=True)
        shutil.copy(file, tmp_path / file.parent.name)
    settings = f'[project.urls]\nRepository = "{ADDRESS}.git"\n'
    (tmp_path / "pyproject.toml").write_text(settings, encoding="utf-8")
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.*")}


def test_stamping_changes_the_install_cell_and_nothing_else(clone):
    pair = sorted(clone.glob("book/*"))
    before = [read(path).cells for path in pair]
    stamp.main([], clone)
    cell = stamp.install_cell(ADDRESS)
    for path, expected in zip(pair, before, strict=True):
        expected[1].source, expected[1].id = cell, cell_id(cell)
        stamped = read(path).cells
        if path.suffix == ".py":  # whose ids are made up on reading
            for each in (*stamped, *expected):
                del each["id"]
        assert stamped == expected
    assert f"{cell}\n\n# %%\n" in (clone / "docs" / "contributing.md").read_text(encoding="utf-8")
    assert stamp.stale_files(cell, clone) == {}


def test_another_address_can_be_stamped_and_undone(clone):
    stamp.main([], clone)
    before = contents(clone)
    stamp.main(["--repository", "https://example.org/fork/name", "--revision", "abc123"], clone)
    for path in clone.glob("book/*"):
        assert '"git+https://example.org/fork/name@abc123"' in read(path).cells[1].source
    stamp.main([], clone)
    assert contents(clone) == before


@pytest.mark.parametrize(
    ("arguments", "last_chapter", "message"),
    [
        (["--repository", "frrkit"], None, "must look like"),
        (["--repository", ""], None, "must look like"),
        (["--repository", "https://me:secret@example.org/a/b"], None, "must look like"),
        (["--revision", 'v1"'], None, "must be a tag or a commit"),
        ([], "{}", "has no install cell"),
        ([], "<<<<<<< # @title Install frrkit", "not a valid notebook"),
    ],
)
def test_a_refusal_leaves_every_file_as_it_was(clone, arguments, last_chapter, message):
    if last_chapter:
        (clone / "book" / "99_last.ipynb").write_text(last_chapter, encoding="utf-8")
    before = contents(clone)
    with pytest.raises(SystemExit, match=message):
        stamp.main(arguments, clone)
    assert contents(clone) == before
