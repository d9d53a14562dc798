"""Finding and reading what students hand in. Nothing here writes to their files."""

import hashlib
import json
import os
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from frrkit.errors import InputError

MAX_BYTES = 1 << 28
_JUNK = ("__macosx", "__pycache__", "thumbs.db", "desktop.ini")


class UnreadableError(Exception):
    """Why a file is no notebook."""


@dataclass(frozen=True)
class HandIn:
    """One student's file or folder, and the notebooks in it."""

    student: str
    place: Path
    notebooks: list[Path]

    @property
    def key(self) -> str:
        """Unlike `student`, it is never another hand-in's."""
        return hashlib.sha256(os.fsencode(self.place.name)).hexdigest()[:10]


def find_hand_ins(folder: Path) -> list[HandIn]:
    """One for each file or folder in `folder`, so that nobody is passed over in silence."""
    try:
        entries = [folder] if folder.is_file() else sorted(folder.iterdir())
    except OSError as error:
        raise InputError(f"Can't read the folder {folder}: {error.strerror}.") from error
    found = [_hand_in(entry) for entry in entries if not is_junk(entry.name)]
    if not any(hand_in.notebooks for hand_in in found):
        raise InputError(f"There is no notebook in {folder}. Unpack an archive of hand-ins first.")
    return found


def is_junk(name: str) -> bool:
    return name.startswith(".") or name.lower() in _JUNK


def plain_files(folder: Path, skip: Callable[[Path], bool]) -> Iterator[Path]:
    """What a notebook finds beside it: folders before their contents, and no environment."""
    for entry in sorted(folder.iterdir()):
        if is_junk(entry.name) or skip(entry):
            continue
        if entry.is_file():
            yield entry
        elif entry.is_dir() and not entry.is_symlink() and not (entry / "pyvenv.cfg").exists():
            yield entry
            yield from plain_files(entry, skip)


def printable(name: str) -> str:
    """Accents composed, as macOS doesn't store them, and bytes that aren't UTF-8 replaced."""
    return unicodedata.normalize("NFC", name.encode(errors="replace").decode())


def read_cells(path: Path) -> list[NotebookNode]:
    """The cells' kinds, text and names. All else is dropped unread, so it may be malformed."""
    try:
        if not path.is_file():
            raise UnreadableError("It is not a file.")
        if not 0 < (size := path.stat().st_size) <= MAX_BYTES:
            raise UnreadableError(f"It has {size:,} bytes.")
        return [_cell(cell) for cell in json.loads(path.read_bytes())["cells"]]
    except OSError as error:
        raise UnreadableError(f"It can't be read: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise UnreadableError("It is not JSON: cut short, or not a notebook at all.") from error
    except (KeyError, TypeError, AttributeError) as error:
        raise UnreadableError("It is JSON, but not a notebook of format 4.") from error


def _cell(stored: dict) -> NotebookNode:
    make = nbformat.v4.new_code_cell if stored["cell_type"] == "code" else nbformat.v4.new_raw_cell
    cell = make(_source(stored.get("source", "")))
    metadata = stored.get("metadata") or {}
    marking = metadata.get("nbgrader")
    marking = marking if isinstance(marking, dict) else {}
    cell.metadata.update(
        name=str(marking.get("grade_id")),
        checksum=str(marking.get("checksum")),
        id=str(stored.get("id") or metadata.get("id")),
    )
    return cell


def _source(lines: str | list[str]) -> str:
    """One text with plain line ends, and without half characters, which no kernel can be sent."""
    return "".join(lines).replace("\r\n", "\n").encode(errors="replace").decode()


def _hand_in(entry: Path) -> HandIn:
    if not entry.is_dir():
        notebooks = [entry] if _is_notebook(entry.name) else []
        end = entry.name.lower().find(".ipynb")
        return HandIn(printable(entry.name[:end] if notebooks else entry.stem), entry, notebooks)
    notebooks = []
    for parent, folders, files in os.walk(entry):
        folders[:] = [name for name in folders if not is_junk(name)]
        notebooks += [Path(parent, name) for name in files if _is_notebook(name)]
    return HandIn(printable(entry.name), entry, sorted(notebooks))


def _is_notebook(name: str) -> bool:
    """Some browsers add `.txt` or `.json` to a notebook that they download."""
    return not is_junk(name) and name.lower().endswith((".ipynb", ".ipynb.txt", ".ipynb.json"))
