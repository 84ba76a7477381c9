"""Finds a table's header among its first rows, and names its columns."""

import re
from collections import Counter
from itertools import count
from typing import NamedTuple

MOST_TITLE_ROWS = 20
EMAIL = re.compile(r"[^@\s]+@[^@\s]+\.\w+")
NUMBER_OR_DATE = re.compile(r"[-+($€£]*\d[-\d\s.,:/()%TZ+]*")
YEAR_OR_MONTH = re.compile(r"(19|20)\d\d(-\d\d)?")
# A file of records to mend has this over the cells that had no column. It names none.
LEFT_OVER = "left over (move or delete)"


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [text for cell in self.cells if (text := cell.strip())]

    @property
    def is_spaced(self) -> bool:
        """A space follows every separator, as it does in prose."""
        return len(self.filled) > 1 and all(cell[0] == " " for cell in self.cells[1:] if cell)


def find_header(rows: list[Row]) -> int:
    """The header's index among rows that are not empty.

    Rows are passed over as titles only on evidence, since a wrong guess would drop records.
    """
    width = _usual_width(rows)
    for index, row in enumerate(rows[: MOST_TITLE_ROWS + 1]):
        if not _could_be_title(rows, index, width):
            if index and holds_names(row) and _starts_a_table(rows, index):
                return index
            break
    return _header_of_one_column(rows)


def holds_names(row: Row) -> bool:
    return not any(is_value(cell) and not YEAR_OR_MONTH.fullmatch(cell) for cell in row.filled)


def column_names(header: list[str], used: set[int]) -> dict[int, str]:
    """A distinct name for each position that has a heading or is `used` by a record."""
    headings = [cell.replace("\ufeff", "").strip() for cell in header]
    typed = set(headings)
    names: dict[str, int] = {}
    for position, heading in enumerate(headings):
        if heading == LEFT_OVER or (not heading and position not in used):
            continue
        name = stem = heading or f"column {position + 1}"
        copies = count(2)
        while name in names or (name != heading and name in typed):
            name = f"{stem} ({next(copies)})"
        names[name] = position
    return {position: name for name, position in names.items()}


def _usual_width(rows: list[Row]) -> int:
    """The commonest count of filled cells, leaving out lone cells, which may be titles."""
    widths = Counter(width for row in rows if (width := len(row.filled)) > 1)
    return max(widths, key=lambda width: (widths[width], width), default=1)


def _could_be_title(rows: list[Row], index: int, width: int) -> bool:
    row = rows[index]
    filled = row.filled
    if len(filled) == 1:
        # A data frame's export leaves the heading of its first column blank.
        return width > 1 and not (width == len(row.cells) == 2 and row.cells[1].strip())
    if filled[0].endswith(":") and not filled[1].endswith(":"):
        return True
    if len(filled) >= width:
        return False
    return row.is_spaced or not holds_names(row) or _gap_after(rows, index)


def _starts_a_table(rows: list[Row], index: int) -> bool:
    if len(rows[0].cells) >= len(rows[index].cells):
        return True
    below = rows[index + 1 :]
    # "Lovelace, Ada" straight under "name" is a value, not a header under a title.
    if not below or (rows[index].is_spaced and all(map(holds_names, below))):
        return _gap_after(rows, index - 1)
    return sum(len(row.cells) > 1 for row in below) > len(below) / 2


def _header_of_one_column(rows: list[Row]) -> int:
    """Here a title is as wide as the header, so it must be a comment or a phrase set apart."""
    for index in range(1, min(len(rows), MOST_TITLE_ROWS + 1)):
        above, row = rows[index - 1 : index + 1]
        if len(above.filled) > 1 or len(row.filled) > 1 or not holds_names(row):
            break
        if _is_comment(above) and not _is_comment(row):
            return index
        if _gap_after(rows, index - 1) and not _is_comment(row):
            values_follow = not all(map(holds_names, rows[index + 1 : index + 2]))
            is_phrase = " " in "".join(above.filled)
            return index if is_phrase and values_follow and not _gap_after(rows, index) else 0
    return 0


def _is_comment(row: Row) -> bool:
    return row.cells[0].startswith("# ") and not row.cells[0].startswith("# of ")


def _gap_after(rows: list[Row], index: int) -> bool:
    return index + 1 < len(rows) and rows[index + 1].line > rows[index].line + 1


def is_value(cell: str) -> bool:
    return len(cell) < 255 and bool(EMAIL.fullmatch(cell) or NUMBER_OR_DATE.fullmatch(cell))
