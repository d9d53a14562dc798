"""Reading a CSV file that has been through a spreadsheet."""

import csv
import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from frrkit.errors import InputError

_SEPARATORS = ",;\t|"
_SAVE = 'Save it as "CSV UTF-8".'


def read_rows(
    path: Path, needed: tuple[str, ...], optional: tuple[str, ...] = ()
) -> Iterator[tuple[str, dict[str, str]]]:
    """For each row that says something: where it is, for an error, and its cells by heading."""
    text = _text(path)
    separator, start, header = _header(path, text, needed)
    for name in (*needed, *optional):
        if header.count(name) > 1:
            raise InputError(f"{path} has two columns called {name}. Rename one.")
        if any(re.match(f"{name}[{_SEPARATORS}]", heading) for heading in header):
            raise InputError(
                f"{path} mixes two separators, as when a spreadsheet has opened it in a single "
                "column. Split that with Data, Text to Columns, and put your entries in theirs."
            )
    number = 0
    try:
        # Strict, since a quote that is never closed would swallow the rows after it.
        for number, cells in enumerate(_records(text, separator, strict=True), 1):
            if number <= start or not any(cells) or _headings(cells) == header:
                continue
            where = f"{path}, row {number}"
            if any(cells[len(header) :]):
                raise InputError(
                    f"{where} has more cells than there are headings. Put quotes round any that "
                    f"holds {separator!r}, and give every column a heading."
                )
            row = dict(zip(header, cells, strict=False))
            yield where, {name: row.get(name, "") for name in (*needed, *optional)}
    except csv.Error as error:
        raise InputError(f"{path}, row {number + 1} has a stray or unclosed quote.") from error


def _text(path: Path) -> str:
    try:
        content = path.read_bytes()
        return content.decode(json.detect_encoding(content))
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is not text in UTF-8 or UTF-16, so its names could be misread. {_SAVE}"
        ) from error


def _header(path: Path, text: str, needed: tuple[str, ...]) -> tuple[str, int, list[str]]:
    """The separator that gives a row with the headings, that row's number, and its headings."""
    lacking = list(needed)
    for separator in _SEPARATORS:
        with suppress(csv.Error):
            for number, cells in enumerate(_records(text, separator, strict=False), 1):
                header = _headings(cells)
                lacking = min(lacking, [name for name in needed if name not in header], key=len)
                if not lacking:
                    return separator, number, header
    raise InputError(f"{path} has no column headed {' or '.join(lacking)}.")


def _records(text: str, separator: str, strict: bool) -> Iterator[list[str]]:
    lines = io.StringIO(text, newline="")
    for record in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict):
        # ="007" is how a spreadsheet is made to keep the zeros.
        cells = (cell.replace("\ufeff", "").replace("\r\n", "\n").strip() for cell in record)
        yield [re.sub(r'^="(.*)"$', r"\1", cell) for cell in cells]


def _headings(cells: list[str]) -> list[str]:
    return [cell.casefold().removesuffix("s") for cell in cells]
