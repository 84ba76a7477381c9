"""Where a table was found in a file, with enough of its first rows for a person to judge that."""

import json
from dataclasses import asdict, dataclass, field
from typing import Self

from .header import Row

FEWEST_ROWS = 5
MOST_ROWS = 30
MOST_CELLS = 8
CELL_CHARACTERS = 40


@dataclass
class Layout:
    """It is empty for JSON Lines, which has no header."""

    sheet: str = ""
    # Each row's number and its first filled cells.
    rows: list[tuple[int, list[str]]] = field(default_factory=list)
    header_row: int | None = None
    # Why that may not be the header, and the row that is likelier if there is one.
    doubt: str = ""
    likelier: int | None = None
    # How a sheet reads otherwise than it looks. Each follows the file's name in a sentence.
    cautions: list[str] = field(default_factory=list)
    # A choice that was made, and that no file of this format has.
    lacks: str = ""

    def stored(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_stored(cls, text: str) -> Self:
        return cls(**json.loads(text or "{}"))


def top_rows(rows: list[Row], through: int = 0) -> list[tuple[int, list[str]]]:
    """Down to two rows past the one numbered `through`."""
    end = max(FEWEST_ROWS, sum(row.line <= through for row in rows) + 2)
    return [(row.line, _abridged(row)) for row in rows[:end][-MOST_ROWS:]]


def quoted(row: Row) -> str:
    return f"“{', '.join(_abridged(row, 4))}”"


def _abridged(row: Row, most: int = MOST_CELLS) -> list[str]:
    cells = [" ".join(cell[: CELL_CHARACTERS * 2].split()) for cell in row.filled]
    short = [
        cell if len(cell) <= CELL_CHARACTERS else cell[: CELL_CHARACTERS - 1] + "…"
        for cell in cells[:most]
    ]
    return [*short, "…"] if cells[most:] else short
