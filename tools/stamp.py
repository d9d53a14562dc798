"""Write the current install cell into every chapter, without running any."""

import argparse
import re
import sys
from pathlib import Path

import nbformat

from frrkit.files import atomic_write
from tools.chapters import ROOT, cell_id
from tools.repository import RELEASE_TAG, WHEEL, checked_url, repository_url

# An install cell is known by its first words, so keep them.
_OPENING = "# @title Install frrkit"
_CELL = """\
# @title Install frrkit, if it is missing
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path

# The address or path of frrkit's wheel, or its git URL. If empty, a wheel beside this notebook.
SOURCE = ""
KEEP_RUNS_ON_DRIVE = False  # On Colab, True keeps trained networks after a disconnection

if not any(distributions(name="frrkit")):
    source = SOURCE or next(map(str, Path().glob("frrkit-*.whl")), "")
    if not source:
        raise RuntimeError(
            "Upload frrkit-VERSION-py3-none-any.whl beside this notebook (on Colab, to the Files "
            "pane), and run this cell again. The book's front page links to that file."
        )
    # Never a bare name: on PyPI, that would be someone else's package.
    location = source if "://" in source else Path(source).resolve().as_uri()
    command = [sys.executable, "-m", "pip", "install", f"frrkit[notebook] @ {location}"]
    for name in ("numpy", "torch", "torchvision"):  # keep those that are here
        command += [f"{name}=={present.version}" for present in distributions(name=name)][:1]
    installed = subprocess.run(command, capture_output=True, text=True)
    if installed.returncode:
        raise RuntimeError(f"pip could not install {location}:\\n{installed.stderr}")

if "google.colab" in sys.modules and KEEP_RUNS_ON_DRIVE:
    import os

    from google.colab import drive

    drive.mount("/content/drive")
    os.environ["FRRKIT_RUNS"] = "/content/drive/MyDrive/frrkit/runs"
""".rstrip().replace("frrkit-VERSION-py3-none-any.whl", WHEEL)
# In a .py or a manual page, the cell runs up to the next one.
_CELL_IN_TEXT = re.compile(rf"^{_OPENING}.*?(?=\n+# %%|\n*\Z)", re.MULTILINE | re.DOTALL)


def install_cell(url: str | None, revision: str = RELEASE_TAG) -> str:
    """The cell's code. Without an address it asks the reader for one."""
    return _CELL.replace('SOURCE = ""', f'SOURCE = "git+{url}@{revision}"') if url else _CELL


def stale_files(cell: str, root: Path = ROOT) -> dict[Path, str]:
    """The new text of each file whose install cell is not `cell`."""
    stale: dict[Path, str] = {}
    for path in sorted([*root.glob("book/*.py"), *root.glob("book/*.ipynb")]):
        if _OPENING not in path.read_text(encoding="utf-8"):
            sys.exit(f"{path} has no install cell. Copy it from docs/contributing.md.")
        stale |= _restamped(path, cell)
    return stale | _restamped(root / "docs" / "contributing.md", cell)


def _restamped(path: Path, cell: str) -> dict[Path, str]:
    text = path.read_text(encoding="utf-8")
    if path.suffix != ".ipynb":
        stamped = _CELL_IN_TEXT.sub(lambda _: cell, text, count=1)
        return {} if stamped == text else {path: stamped}
    try:
        notebook = nbformat.reads(text, as_version=4)
    except ValueError:
        sys.exit(f"{path} is not a valid notebook. `make refresh` writes it again.")
    for old in notebook.cells:
        if old.source.startswith(_OPENING) and old.source != cell:
            old.source, old.id = cell, cell_id(cell)
            return {path: f"{nbformat.writes(notebook)}\n"}
    return {}


def main(arguments: list[str] | None = None, root: Path = ROOT) -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.stamp", description=__doc__)
    parser.add_argument("--repository", help="its URL (default: the one in pyproject.toml)")
    parser.add_argument("--revision", default=RELEASE_TAG, help="a tag or commit (%(default)s)")
    options = parser.parse_args(arguments)
    if not re.fullmatch(r"\w[\w./+-]*", options.revision):
        sys.exit(f"--revision must be a tag or a commit, not {options.revision!r}.")
    url = repository_url(root) if options.repository is None else checked_url(options.repository)
    stale = stale_files(install_cell(url, options.revision), root)
    for path, text in stale.items():
        with atomic_write(path) as file:
            file.write(text.encode())
    source = f"{options.revision} from {url}" if url else "the wheel that the reader uploads"
    print(f"Rewrote {len(stale)} files. The chapters install {source}.")


if __name__ == "__main__":
    main()
