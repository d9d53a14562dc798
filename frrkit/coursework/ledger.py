"""What marking has found so far, kept beside the table of marks."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from frrkit.errors import InputError, StorageError
from frrkit.files import atomic_write, writing_to

FORMAT = 1

Row = dict[str, Any]
"""A notebook's cells in the table, by column, and the details that its feedback needs."""


@dataclass(frozen=True)
class Outputs:
    """The files of one marking, which are all named after its table."""

    table: Path

    def beside(self, ending: str) -> Path:
        return self.table.with_name(f"{self.table.stem}-{ending}")

    @property
    def ledger(self) -> Path:
        return self.beside("ledger.json")

    @property
    def feedback(self) -> Path:
        return self.beside("feedback")

    def sheets(self, *suffixes: str) -> list[Path]:
        """The lecturer's sheets, under whatever ending she has added to their name."""
        start = self.beside("written").name
        found = self.table.parent.iterdir()
        return sorted(p for p in found if p.name.startswith(start) and p.suffix.lower() in suffixes)

    def unused(self, ending: str) -> Path:
        """A CSV file that does not exist."""
        names = (f"{ending}.csv" if n == 1 else f"{ending}-{n}.csv" for n in count(1))
        return next(path for path in map(self.beside, names) if not path.exists())

    def includes(self, path: Path) -> bool:
        endings = r"-(ledger\.json|feedback|(written|edited).*\.(csv|xlsx?|ods))"
        named = re.fullmatch(re.escape(self.table.stem) + endings, path.name)
        is_named = bool(named) or path.name == self.table.name
        return is_named and path.parent.resolve() == self.table.parent.resolve()

    @contextmanager
    def locked(self) -> Iterator[None]:
        lock = FileLock(self.table.with_name(f".{self.table.name}.lock"))
        try:
            with writing_to(self.table):
                self.table.parent.mkdir(parents=True, exist_ok=True)
                lock.acquire(timeout=0)
        except Timeout:
            raise InputError(f"Another command is writing {self.table}. Let it finish.") from None
        try:
            yield
        finally:
            lock.release()


@dataclass(frozen=True)
class Scheme:
    """An assignment's questions and their points.

    Attributes:
        by_hand: The questions that the lecturer marks.
        written: Those of them that have a cell for the answer.
    """

    title: str
    tests: dict[str, float]
    by_hand: dict[str, float]
    written: list[str]

    @property
    def out_of(self) -> float:
        return round(sum(self.tests.values()), 6)

    @property
    def written_out_of(self) -> float:
        return round(sum(self.by_hand.values()), 6)


@dataclass
class Record:
    """One hand-in.

    Attributes:
        inputs: A digest of all that its marks depend on.
        rows: None until it has been marked.
    """

    student: str
    inputs: str
    rows: list[Row] | None = None


@dataclass
class Ledger:
    """Enough to write the table and the pages, with no assignment, hand-in or kernel.

    Attributes:
        folder: Of the hand-ins, from the table's own.
        records: By each hand-in's key, in the table's order.
        tables: Digests of the last two tables written. A kill may have left either.
        pages: The feedback pages written, of which only these are ever deleted.
        entered: The lecturer's marks and comments as last read, by key, in case a sheet is lost.
    """

    scheme: Scheme
    folder: str
    records: dict[str, Record]
    tables: list[str] = field(default_factory=list)
    pages: list[str] = field(default_factory=list)
    entered: dict[str, tuple[float | None, str]] = field(default_factory=dict)

    @property
    def rows(self) -> list[Row]:
        return [row for record in self.records.values() for row in record.rows or ()]

    def wrote(self, table: Path) -> bool:
        return digest(table.read_bytes()) in self.tables

    def save(self, path: Path) -> None:
        with atomic_write(path) as file:
            file.write(json.dumps({"format": FORMAT, **asdict(self)}, indent=1).encode())


class DamagedLedgerError(StorageError):
    """Only time is lost with it: the lecturer's marks are in her sheets."""


def read_ledger(path: Path) -> Ledger | None:
    try:
        stored = json.loads(path.read_bytes())
        if (found := stored.pop("format")) > FORMAT:
            raise StorageError(
                f"{path} is of format {found}, and this frrkit reads up to {FORMAT}. Upgrade "
                "frrkit, or choose another --out."
            )
        records = {key: Record(**record) for key, record in stored.pop("records").items()}
        return Ledger(scheme=Scheme(**stored.pop("scheme")), records=records, **stored)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise StorageError(f"Can't read {path}: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DamagedLedgerError(
            f"{path} is damaged. Run `frrkit course mark` with --force to make it again."
        ) from error


def digest(content: object) -> str:
    """Of bytes, or of anything that JSON holds."""
    raw = content if isinstance(content, bytes) else json.dumps(content, sort_keys=True).encode()
    return hashlib.sha256(raw).hexdigest()
