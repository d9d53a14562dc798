"""The table of marks and the feedback pages, from the ledger and the lecturer's sheets."""

import shutil
from collections import defaultdict
from pathlib import Path

import pandas as pd

from frrkit.coursework.feedback import feedback_page, page_name
from frrkit.coursework.ledger import Ledger, Outputs, Row, Scheme, digest, read_ledger
from frrkit.coursework.names import plain_identifier
from frrkit.coursework.written import LONGEST_CELL, WrittenMarks
from frrkit.errors import InputError
from frrkit.files import atomic_write, writing_to
from frrkit.progress import notify
from frrkit.reporting.tables import to_csv


def merge(outputs: Outputs, force: bool) -> list[str]:
    """Take the sheets into the table and the pages, and say what there is now."""
    if not outputs.ledger.exists():
        raise InputError(
            f"There is no {outputs.ledger}. Name the table that `frrkit course mark` wrote, not "
            "your sheet, and keep the two beside that file."
        )
    with outputs.locked():
        ledger = read_ledger(outputs.ledger)
        assert ledger is not None
        check_table(outputs, ledger, force)
        return publish(outputs, ledger)


def check_table(outputs: Outputs, ledger: Ledger | None, force: bool) -> None:
    """Only a table that is just as marking left it is replaced unasked."""
    table = outputs.table
    if table.is_dir():
        raise InputError(f"{table} is a folder. Choose another --out.")
    if force or not table.exists() or (ledger and ledger.wrote(table)):
        return
    if ledger is None:
        raise InputError(f"{table} exists. Choose another --out, or add --force to replace it.")
    raise InputError(
        f"{table} has been edited, or saved by another program. Marks for written answers go in "
        f"{outputs.beside('written.csv').name}. Rename the table, or add --force."
    )


def write_table(outputs: Outputs, ledger: Ledger, written: WrittenMarks) -> None:
    """The ledger goes first, as the table can be made again from it."""
    rows = [_with_written(row, ledger.scheme, written) for row in ledger.rows]
    for row, flags in zip(rows, _flags(rows), strict=True):
        row["flags"] = " ".join(flags)
        row |= {key: text[:LONGEST_CELL] for key, text in row.items() if key.startswith("answer:")}
    frame = pd.DataFrame(rows, columns=_columns(ledger.scheme))
    content = to_csv(frame).encode("utf-8-sig")  # Excel needs the byte-order mark
    present = [digest(outputs.table.read_bytes())] if outputs.table.exists() else []
    if present and not ledger.wrote(outputs.table):
        with writing_to(kept := outputs.unused("edited")):
            shutil.copyfile(outputs.table, kept)
        notify(f"{outputs.table} was not as marking left it, so it is kept as {kept}.")
    ledger.tables = [*present, digest(content)]
    ledger.save(outputs.ledger)
    with atomic_write(outputs.table) as file:
        file.write(content)


def publish(outputs: Outputs, ledger: Ledger) -> list[str]:
    """Write everything, and return a line about each thing."""
    written = WrittenMarks(outputs, ledger)
    if new_sheet := written.add_sheet():
        written = WrittenMarks(outputs, ledger)
    _write_pages(outputs.feedback, ledger, written)
    write_table(outputs, ledger, written)
    written.report_unused()

    rows = ledger.rows
    marked = [row for row in rows if row["status"] == "marked"]
    for row, flags in zip(rows, _flags(rows), strict=True):
        if row["status"] != "marked":
            notify(f"Not marked: {row['file']!r}. {row['notes']}")
        if flags:
            notify(f"Flagged: {row['file']!r}. {' '.join(flags)}")
    if waiting := sum(record.rows is None for record in ledger.records.values()):
        notify(f"{waiting} hand-in(s) are missing, as marking was stopped. Run it again.")
    lines = [f"{outputs.table}: {len(marked)} marked, {len(rows) - len(marked)} not marked"]
    lines.append(f"{outputs.feedback}: {len(ledger.pages)} page(s)")
    counted = [name for name, points in ledger.scheme.by_hand.items() if points]
    if marks := [written.given(row, name)[0] for row in marked for name in counted]:
        lines.append(f"Written answers: {len(marks) - marks.count(None)} of {len(marks)} marked")
    if new_sheet:
        lines.append(f"{new_sheet}: fill it in, then run `frrkit course merge {outputs.table}`")
    return lines


def _columns(scheme: Scheme) -> list[str]:
    return [
        *("student", "file", "status", "total", "out_of"),
        *(f"test:{name}" for name in scheme.tests),
        *("hints", "notes"),
        *(f"answer:{name}" for name in scheme.written),
        *(f"{kind}:{name}" for name in scheme.by_hand for kind in ("mark", "comment")),
        *("written", "written_out_of", "grand_total", "grand_out_of", "flags", "feedback"),
    ]


def _with_written(row: Row, scheme: Scheme, written: WrittenMarks) -> Row:
    """A blank is no zero, so the sums wait for the last mark."""
    row = dict(row)
    for name in scheme.by_hand:
        row[f"mark:{name}"], row[f"comment:{name}"] = written.given(row, name)
    marks = [row[f"mark:{name}"] for name, points in scheme.by_hand.items() if points]
    is_whole = row["status"] == "marked" and None not in marks
    row["written"] = round(float(sum(marks)), 6) if is_whole else None
    row["grand_total"] = round(row["total"] + row["written"], 6) if is_whole else None
    row["written_out_of"] = float(scheme.written_out_of)
    row["grand_out_of"] = round(float(scheme.out_of + scheme.written_out_of), 6)
    return row


def _flags(rows: list[Row]) -> list[list[str]]:
    """For the teacher alone, since they name other students."""
    holders, authors = defaultdict(list), defaultdict(list)
    for row in rows:
        if "identifier" in row:
            holders[plain_identifier(row["identifier"])].append(row)
            authors[row["code"]].append(row)

    def others(row: Row, alike: list[Row]) -> str:
        names = dict.fromkeys(o["student"] for o in alike if o["feedback"] != row["feedback"])
        return ", ".join(map(repr, names))

    def flags(row: Row) -> list[str]:
        found = []
        own, claimed = plain_identifier(row["identifier"]), plain_identifier(row["claimed"])
        if claimed != own:
            whose = others(row, holders[claimed])
            found.append(
                f"Marked as {row['identifier']!r}, but its STUDENT is "
                + (repr(row["claimed"]) if claimed else "not filled in")
                + (f", the identifier of {whose}." if whose else ".")
            )
        if whose := others(row, holders[own]):
            found.append(f"It has the same identifier as {whose}.")
        if row["code"] and (whose := others(row, authors[row["code"]])):
            found.append(f"Its code is the same as that of {whose}.")
        return found

    return [flags(row) if "identifier" in row else [] for row in rows]


def _write_pages(folder: Path, ledger: Ledger, written: WrittenMarks) -> None:
    names = []
    for key, record in ledger.records.items():
        if record.rows is None:
            continue
        rows = [_with_written(row, ledger.scheme, written) for row in record.rows]
        names.append(page_name(record.student, key))
        with atomic_write(folder / names[-1]) as file:
            file.write(feedback_page(ledger.scheme, record.student, rows))
    for name in set(ledger.pages) - set(names):
        with writing_to(folder):
            (folder / Path(name).name).unlink(missing_ok=True)
    ledger.pages = names
