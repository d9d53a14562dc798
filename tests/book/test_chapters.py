"""What holds for every committed chapter."""

import ast
import re
from fnmatch import fnmatch

import pytest
import yaml

from tools.chapters import ROOT, execute, find_chapters, read
from tools.checks import output_problems

TAGS = {"hide-cell", "nbval-ignore-output", "remove-cell"}
# Directives, roles, colon fences and labels.
MYST = re.compile(r"^\s*(```+\{|:::|\([\w:-]+\)=$)|\{[\w:-]+\}`", re.MULTILINE)


def tags_of(cell):
    return cell.metadata.get("tags", [])


def inputs(cells):
    return [(cell.cell_type, cell.source, tags_of(cell)) for cell in cells]


def test_there_are_chapters():
    assert find_chapters()


def test_the_pair_is_in_step(chapter):
    source = read(chapter.with_suffix(".py"))
    assert inputs(read(chapter).cells) == inputs(source.cells), "run `make refresh`"


def test_outputs_are_fit_to_commit(chapter):
    assert output_problems(read(chapter)) == []


def test_opens_with_its_title_and_the_standard_cells(chapter, standard_cells):
    title, *cells = read(chapter).cells
    assert title.cell_type == "markdown"
    assert title.source.startswith(f"# {int(chapter.name[:2])}. ")
    assert inputs(cells[:2]) == inputs(standard_cells)


def test_text_needs_no_myst(chapter):
    text = "\n".join(cell.source for cell in read(chapter).cells if cell.cell_type == "markdown")
    assert MYST.search(text) is None


def test_solutions_and_checks_are_folded_in_colab_and_jupyterlab(chapter):
    for cell in read(chapter).cells:
        folded = bool({"hide-cell", "remove-cell"} & set(tags_of(cell)))
        assert cell.source.startswith("# @title ") == folded
        assert (cell.metadata.get("cellView") == "form") == folded
        assert cell.metadata.get("jupyter", {}).get("source_hidden", False) == folded


def test_few_assertions_are_in_view():
    cells = [cell for chapter in find_chapters() for cell in read(chapter).cells]
    shown = [c for c in cells if c.cell_type == "code" and "remove-cell" not in tags_of(c)]
    nodes = [node for cell in shown for node in ast.walk(ast.parse(cell.source))]
    assert 0 < sum(isinstance(node, ast.Assert) for node in nodes) <= 60


def test_a_hidden_check_shows_nothing(chapter):
    assert not any(cell.outputs for cell in read(chapter).cells if "remove-cell" in tags_of(cell))


def test_prose_gives_a_regimes_number_only_in_brackets(chapter):
    text = "\n".join(cell.source for cell in read(chapter).cells if cell.cell_type == "markdown")
    outside = re.sub(r"```.*?```|`[^`]*`|\([^()]*\)", "", text, flags=re.DOTALL)
    assert re.findall(r"\bE\d\d?\b", outside) == []


def test_tags_are_known(chapter):
    assert {tag for *_, tags in inputs(read(chapter).cells) for tag in tags} <= TAGS


def test_the_table_of_contents_has_every_page():
    toc = yaml.safe_load((ROOT / "_toc.yml").read_text(encoding="utf-8"))
    entries = [entry for part in toc["parts"] for entry in part["chapters"]]
    patterns = [toc["root"], *(entry.get("glob") or entry["file"] for entry in entries)]
    files = [*find_chapters(), *ROOT.glob("book/*.md"), *ROOT.glob("docs/**/*.md")]
    pages = [file.relative_to(ROOT).with_suffix("").as_posix() for file in files]
    assert [page for page in pages if not any(fnmatch(page, p) for p in patterns)] == []


@pytest.mark.slow
def test_runs_alone_on_the_offline_sample(chapter):
    notebook = read(chapter)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None
    execute(notebook, chapter.stem)
    banners = ("shows stand-in data", "shows standard error: OFFLINE SAMPLE")
    assert [line for line in output_problems(notebook) if not any(b in line for b in banners)] == []
