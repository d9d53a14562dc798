"""Finding, reading and running chapters. Nothing here imports frrkit: `make read` has no torch."""

import hashlib
import os
import re
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import jupytext
import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError
from nbformat import NotebookNode

ROOT = Path(__file__).resolve().parent.parent
BOOK = ROOT / "book"
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
# Colab and JupyterLab know nothing of tags. They fold by metadata, and then show this first line.
TITLE = "# @title"
_FOLDED = {"hide-cell": "Solution", "remove-cell": "Checks of what the text says"}

_METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python", "file_extension": ".py", "pygments_lexer": "ipython3"},
}


def find_chapters(names: Sequence[str] = ()) -> list[Path]:
    """The notebooks that `names` pick, each by a path or the start of a name. No names picks all.

    A chapter that has only its `.py` so far is included.
    """
    files = [*BOOK.glob("*.py"), *BOOK.glob("*.ipynb")]
    chapters = sorted({file.with_suffix(".ipynb") for file in files})
    picked = []
    for name in names:
        if Path(name).is_file():
            picked.append(Path(name).resolve().with_suffix(".ipynb"))
        elif matches := [chapter for chapter in chapters if chapter.name.startswith(name)]:
            picked += matches
        else:
            known = ", ".join(chapter.stem for chapter in chapters)
            sys.exit(f"No chapter is called {name!r}. Choose from: {known}.")
    return list(dict.fromkeys(picked)) or chapters


def read(path: Path) -> NotebookNode:
    """A notebook from its `.ipynb` or its `.py`."""
    if not path.is_file():
        sys.exit(f"{path} is missing. A chapter is a .py, and `make refresh` writes its .ipynb.")
    if path.suffix != ".py":
        return nbformat.read(path, as_version=4)
    notebook = jupytext.read(path)
    for cell in notebook.cells:
        if (tag := _folding_tag(cell)) and not cell.source.startswith(TITLE):
            cell.source = f"{TITLE} {_FOLDED[tag]}\n{cell.source}"
    return notebook


def execute(notebook: NotebookNode, name: str) -> None:
    """Run `notebook` with this Python in an empty folder, and leave it ready to store."""
    print(f"Running {name} ...", end=" ", flush=True)
    started = time.monotonic()
    # With no folders to search, "python3" is this Python and not a kernel of the user's.
    kernels = KernelSpecManager(kernel_dirs=[])
    client = NotebookClient(
        notebook,
        km=AsyncKernelManager(kernel_name="python3", kernel_spec_manager=kernels),
        record_timing=False,
        coalesce_streams=True,
        store_widget_state=False,
        extra_arguments=["--log-level=ERROR"],
    )
    with tempfile.TemporaryDirectory() as folder:
        try:
            client.execute(cwd=folder, env=_kernel_environment(), cleanup_kc=True)
        except (CellExecutionError, DeadKernelError) as error:
            sys.exit(f"{name} failed.\n{error}")
    _tidy(notebook)
    print(f"{time.monotonic() - started:.0f} s")


def cell_id(source: str, occurrence: int = 1) -> str:
    """An id that changes only when the cell does."""
    return hashlib.sha256(f"{occurrence}{source}".encode()).hexdigest()[:8]


def _folding_tag(cell: NotebookNode) -> str | None:
    return next((tag for tag in cell.metadata.get("tags", ()) if tag in _FOLDED), None)


def _kernel_environment() -> dict[str, str]:
    environment = {**os.environ, "FRRKIT_PROGRESS": "0"}
    # The kernel works in another folder, where a relative path would mean something else.
    for variable in ("FRRKIT_HOME", "FRRKIT_RUNS", "FRRKIT_MIRROR"):
        place = environment.get(variable)
        if place and "://" not in place:
            environment[variable] = str(Path(place).expanduser().absolute())
    return environment


def _tidy(notebook: NotebookNode) -> None:
    """Drop what needs a kernel or differs between runs, so that a diff shows only real changes."""
    notebook.metadata = nbformat.from_dict(_METADATA)
    notebook.nbformat_minor = 5
    seen: Counter[str] = Counter()
    for cell in notebook.cells:
        seen[cell.source] += 1
        cell.id = cell_id(cell.source, seen[cell.source])
        tags = cell.metadata.get("tags")
        cell.metadata = nbformat.from_dict({"tags": tags} if tags else {})
        if tag := _folding_tag(cell):
            hidden = {"source_hidden": True, "outputs_hidden": tag == "hide-cell"}
            cell.metadata.update(cellView="form", collapsed=tag == "hide-cell", jupyter=hidden)
        for number, output in enumerate(cell.get("outputs", [])):
            if "text/html" in output.get("data", {}):
                _tidy_html(output.data, f"{cell.id[:4]}{number:x}")


def _tidy_html(faces: NotebookNode, name: str) -> None:
    # An explorer keeps its HTML face. A widget that has none stays, for the checks to report.
    faces.pop(WIDGET_VIEW, None)
    # A styled table has a random id, and its address in memory as its plain text.
    faces["text/html"] = re.sub(r"\bT_[0-9a-f]{5}(?![0-9a-z])", f"T_{name}", faces["text/html"])
    if "text/plain" in faces:
        faces["text/plain"] = re.sub(r" at 0x[0-9a-fA-F]+", "", faces["text/plain"])
