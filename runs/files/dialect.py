"""Chooses what separates the cells of a text file."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from .header import Row, find_header, holds_names
from .records import Refusal

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
SEPARATOR_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t ]*', re.IGNORECASE)
SAMPLE_ROWS = 200


@dataclass(frozen=True)
class Dialect:
    separator: str
    # The header reads "name, email", so a space after a separator is layout, not data.
    spaced: bool = False
    # The first line is Excel's `sep=`, not part of the table.
    declared: bool = False


def find_dialect(lines: list[str], header_row: int | None) -> Dialect:
    """The lines above a header that a person has named have no say."""
    above = header_row - 1 if header_row and header_row <= len(lines) else 0
    find = find_header if header_row is None else lambda rows: 0
    if lines and (declaration := SEPARATOR_LINE.fullmatch(lines[0].rstrip("\r\n"))):
        rows = _split(lines[above or 1 :], declaration[1])
        return Dialect(declaration[1], bool(rows) and rows[find(rows)].is_spaced, declared=True)

    tables = {separator: _split(lines[above:], separator) for separator in SEPARATORS}
    fits = {separator: fit for separator, rows in tables.items() if (fit := _fit(rows, find(rows)))}
    if not fits:
        # One column. A row with an unquoted comma becomes a bad record rather than a guess.
        return Dialect(",")
    best, *rivals = [separator for separator, fit in fits.items() if fit == max(fits.values())]
    if rivals:
        raise Refusal(
            f"its cells could be separated by {SEPARATORS[best]} or by {SEPARATORS[rivals[0]]}",
            f'Add a first line that says which, such as "sep={best}"',
        )
    return Dialect(best, tables[best][find(tables[best])].is_spaced)


def _split(lines: list[str], separator: str) -> list[Row]:
    # Lenient, because the sample may end inside a quote. The real pass reports bad quoting.
    reader = csv.reader(lines, delimiter=separator)
    rows = (Row(reader.line_num, cells) for cells in reader if "".join(cells).strip())
    try:
        return list(islice(rows, SAMPLE_ROWS))
    except csv.Error:
        return []


def _fit(rows: list[Row], start: int) -> tuple[int, ...] | None:
    """How well a separator explains the rows, best evidence first; None if it makes no table."""
    table = rows[start:]
    if not table or len(table[0].cells) == 1:
        return None
    header = table[0]
    widths = Counter(len(row.cells) for row in table)
    is_table = len(table) - widths[1] > len(table) / 2
    unlike_prose = sum(len(row.cells) > 1 and not row.is_spaced for row in table)
    width = len(header.cells)
    is_regular = widths[width] == len(rows) > 1
    return is_regular, is_table, holds_names(header), unlike_prose, widths[width], width
