"""Looks for signs that the row which was taken for the header is something else."""

from typing import NamedTuple

from .choices import NO_HEADER
from .header import Row, holds_names, is_value
from .layout import quoted

ROWS_LOOKED_AT = 50
# What people type where a value is missing, and never as a heading.
PLACEHOLDERS = {"n/a", "na", "nan", "none", "null", "nil", "unknown", "missing", "tbd", "tbc"}


class Doubt(NamedTuple):
    why: str
    likelier: int
    # The signs are so strong that the file is not read until a person has said.
    is_grave: bool = False


def doubt_about(rows: list[Row], start: int, unit: str) -> Doubt | None:
    """`start` is the header's index among the rows, and `unit` is "row" or "line"."""
    header, below = rows[start], rows[start + 1 : start + 1 + ROWS_LOOKED_AT]
    used = {at for row in below for at in _filled(row)}
    # A data frame's export leaves the heading of its first column blank.
    unnamed = used - _filled(header) - {0}

    def rival(row: Row, *, is_grave: bool = False) -> Doubt:
        why = (
            f"the column names may be in {unit} {row.line:,} ({quoted(row)}), "
            f"not in {unit} {header.line:,} ({quoted(header)})"
        )
        return Doubt(why, row.line, is_grave)

    for index, row in enumerate(below):
        if _could_be_headings(row):
            typed, filled = _columns_of_values(below[index + 1 :]), _filled(row)
            headed = typed & filled
            if headed and (unnamed or typed <= filled) and unnamed <= filled:
                return rival(row, is_grave=len(headed) > 1 and bool(headed & unnamed))
        if not unnamed or used <= _filled(row):
            break
    # In a table of nothing but words, only the gaps and repeats of merged cells are a sign.
    merged = unnamed or len(set(header.filled)) < len(header.filled)
    if merged and below[1:] and _could_be_headings(below[0]) and used <= _filled(below[0]):
        return rival(below[0])
    typed = _columns_of_values(below)
    numbers = {at for at in _filled(header) if not holds_names(Row(0, [header.cells[at]]))}
    if numbers and (not below or numbers == typed):
        why = f"{unit} {header.line:,} ({quoted(header)}) may be a record, not the column names"
        return Doubt(why, NO_HEADER)
    if start and not typed and _may_be_a_short_header(rows[start - 1]):
        return rival(rows[start - 1])
    return None


def _filled(row: Row) -> set[int]:
    return {at for at, cell in enumerate(row.cells) if cell.strip()}


def _could_be_headings(row: Row) -> bool:
    return (
        holds_names(row)
        and not row.is_spaced
        and not any("@" in cell or cell.casefold() in PLACEHOLDERS for cell in row.filled)
        and any(mark.isalpha() for cell in row.filled for mark in cell)
    )


def _may_be_a_short_header(row: Row) -> bool:
    return len(row.filled) > 1 and _could_be_headings(row) and not row.filled[0].endswith(":")


def _columns_of_values(rows: list[Row]) -> set[int]:
    """Those that begin with a number, a date or an address, and mostly go on so."""
    columns: dict[int, list[bool]] = {}
    for row in rows:
        for at in _filled(row):
            columns.setdefault(at, []).append(is_value(row.cells[at].strip()))
    return {at for at, found in columns.items() if found[0] and sum(found) > len(found) / 2}
