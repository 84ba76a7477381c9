"""Turns rows of cells, from a CSV file or a sheet, into records."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from . import limits
from .choices import NO_HEADER
from .doubts import doubt_about
from .header import EMAIL, Row, column_names, find_header
from .layout import Layout, quoted, top_rows
from .records import BadRecord, Records, Refusal, UnclearHeader, one_line

SAMPLE_ROWS = 1_000
SAMPLE_CHARACTERS = 1_000_000
# What a bad record calls a value that has no column.
ORPHAN = re.compile(r"column \d+( \(extra\))*")

# A line number and its cells, as a plain tuple because one is made for every record.
Rows = Iterator[tuple[int, list[str]] | BadRecord]


def read_table(
    rows: Rows, *, is_sheet: bool = False, sheet: str = "", header_row: int | None = None
) -> Records:
    """`rows` holds no empty rows. With no `header_row`, the header is looked for."""
    unit = "row" if is_sheet else "line"
    first = _first_rows(rows, header_row or 0)
    sample = [Row(*row) for row in first if not isinstance(row, BadRecord)]
    if not first:
        raise Refusal("it is empty", "Give a file with a header row and records")
    layout = Layout(sheet, top_rows(sample, header_row or 0), header_row)
    header: list[str]
    if header_row == NO_HEADER:
        line, header, below, rest = 1, [], sample, first
    else:
        if header_row is None:
            start = _found_header(first, sample, layout, unit)
        else:
            start = _chosen_header(sample, layout, unit)
        (line, header), below = sample[start], sample[start + 1 :]
        rest = first[first.index(sample[start]) + 1 :]
    used = {at for row in below for at, cell in enumerate(row.cells) if cell.strip()}
    if is_sheet or not header:
        # A sheet does not store its blank cells, so its header is as wide as its records.
        header = header + [""] * (max(used, default=0) + 1 - len(header))
    named = {at for at, cell in enumerate(header) if cell.strip() or at in used}
    limits.check_columns(len(named), f"{unit} {line:,}")
    names = column_names(header, used)
    return Records(list(names.values()), _records(chain(rest, rows), names, unit), layout=layout)


def _chosen_header(sample: list[Row], layout: Layout, unit: str) -> int:
    for index, row in enumerate(sample):
        if row.line == layout.header_row:
            # A schedule's choice outlives the title that it was made for.
            if _holds_an_address(row):
                why = f"{unit} {row.line:,} ({quoted(row)}) may be a record, not the column names"
                layout.doubt = one_line(why)
            return index
    numbers = ", ".join(str(line) for line, _ in layout.rows[-5:])
    raise Refusal(
        f"it has no column names in {unit} {layout.header_row:,}",
        f"Choose a {unit} that is filled{numbers and ', such as '}{numbers}",
        UnclearHeader,
        layout,
    )


def _found_header(
    first: list[tuple[int, list[str]] | BadRecord], sample: list[Row], layout: Layout, unit: str
) -> int:
    """Its index in the sample. It writes what it found, and any doubt, in the layout."""
    start = find_header(sample) if sample else len(first)
    for row in first[: start + 1]:
        if isinstance(row, BadRecord):
            cause = f"the header is unclear. {row.reason.rstrip('.')}"
            raise Refusal(
                cause, "Correct that line, or say which is the header", UnclearHeader, layout
            )
    layout.header_row = line = sample[start].line
    doubt = doubt_about(sample, start, unit)
    if doubt:
        layout.doubt, layout.likelier = one_line(doubt.why), doubt.likelier
    layout.rows = top_rows(sample, max(line, layout.likelier or 0))
    if _holds_an_address(sample[start]):
        layout.likelier = layout.likelier or NO_HEADER
        raise Refusal(
            f"{unit} {line:,} holds an email address where column names should be",
            f"Say which {unit} is the header, or that there is none",
            UnclearHeader,
            layout,
        )
    if doubt and doubt.is_grave:
        raise Refusal(doubt.why, f"Say which {unit} is the header", UnclearHeader, layout)
    return start


def _holds_an_address(row: Row) -> bool:
    return any(len(cell) < 255 and EMAIL.fullmatch(cell) for cell in row.filled)


def _first_rows(rows: Rows, header_row: int) -> list[tuple[int, list[str]] | BadRecord]:
    first = []
    size = 0
    for row in rows:
        first.append(row)
        cells = list(row.values.values()) if isinstance(row, BadRecord) else row[1]
        size += len(cells) + sum(map(len, cells))
        if len(first) >= header_row and (len(first) >= SAMPLE_ROWS or size > SAMPLE_CHARACTERS):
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
        name = f"column {at + 1}"  # see ORPHAN
        while name in values:
            name += " (extra)"
        values[name] = cells[at]
    return BadRecord(
        f"{unit.capitalize()} {line:,} has a value in column {orphans[0] + 1:,}, "
        "which the header does not have.",
        values,
    )
