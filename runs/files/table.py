"""Turns rows of cells, from a CSV file or a sheet, into records."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from . import limits
from .header import EMAIL, Row, column_names, find_header
from .records import BadRecord, Records, Refusal

SAMPLE_ROWS = 1_000
SAMPLE_CHARACTERS = 1_000_000

# A line number and its cells, as a plain tuple because one is made for every record.
Rows = Iterator[tuple[int, list[str]] | BadRecord]


def read_table(rows: Rows, *, is_sheet: bool = False) -> Records:
    """`rows` holds no empty rows."""
    unit = "row" if is_sheet else "line"
    first = _first_rows(rows)
    sample = [Row(*row) for row in first if not isinstance(row, BadRecord)]
    start = find_header(sample) if sample else len(first)
    for row in first[: start + 1]:
        if isinstance(row, BadRecord):
            raise Refusal(f"the header is unclear. {row.reason.rstrip('.')}", "Correct that line")
    if not sample:
        raise Refusal("it is empty", "Give a file with a header row and records")

    line, header = sample[start]
    if any(len(cell) < 255 and EMAIL.fullmatch(cell) for cell in sample[start].filled):
        raise Refusal(
            f"{unit} {line:,} holds an email address where column names should be",
            "Start the file with a row of column names",
        )
    used = {at for row in sample[start + 1 :] for at, cell in enumerate(row.cells) if cell.strip()}
    if is_sheet:
        # A sheet does not store its blank cells, so its header is as wide as its records.
        header = header + [""] * (max(used, default=0) + 1 - len(header))
    named = {at for at, cell in enumerate(header) if cell.strip() or at in used}
    limits.check_columns(len(named), f"{unit} {line:,}")
    names = column_names(header, used)
    return Records(list(names.values()), _records(chain(first[start + 1 :], rows), names, unit))


def _first_rows(rows: Rows) -> list[tuple[int, list[str]] | BadRecord]:
    first = []
    size = 0
    for row in rows:
        first.append(row)
        cells = list(row.values.values()) if isinstance(row, BadRecord) else row[1]
        size += len(cells) + sum(map(len, cells))
        if len(first) == SAMPLE_ROWS or size > SAMPLE_CHARACTERS:
            break
    return first


def _records(rows: Rows, names: dict[int, str], unit: str) -> Iterator[dict[str, Any] | BadRecord]:
    columns = list(names.values())
    # With a blank column inside the table, no row can be matched to the names by order alone.
    plain_width = len(names) if list(names) == list(range(len(names))) else None
    for row in rows:
        if isinstance(row, BadRecord):
            yield row
        elif len(row[1]) == plain_width:
            yield dict(zip(columns, row[1]))  # noqa: B905 - the lengths were just compared
        else:
            yield _uneven_record(*row, names, unit)


def _uneven_record(
    line: int, cells: list[str], names: dict[int, str], unit: str
) -> dict[str, Any] | BadRecord:
    width = len(cells)
    values = {name: cells[at] if at < width else "" for at, name in names.items()}
    orphans = [at for at, cell in enumerate(cells) if at not in names and cell.strip()]
    if not orphans:
        return values
    for at in orphans[: limits.COLUMNS]:
        name = f"column {at + 1}"
        while name in values:
            name += " (extra)"
        values[name] = cells[at]
    return BadRecord(
        f"{unit.capitalize()} {line:,} has a value in column {orphans[0] + 1:,}, "
        "which the header does not have.",
        values,
    )
