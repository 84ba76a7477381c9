"""A look at a workbook's sheets, for a person who has to choose among them."""

from contextlib import suppress
from itertools import islice
from pathlib import Path

from .header import Row
from .layout import Layout, top_rows
from .records import Refusal
from .source import open_bytes
from .workbook import open_sheet, sheet_names

# Each costs an opening of the workbook.
SHEETS_WITH_ROWS = 8
ROWS_OF_A_SHEET = 3


def sheets_in(path: Path, *, with_rows: bool) -> list[Layout]:
    """Whatever keeps a sheet from being read is left to be said when it is chosen."""
    sheets: list[Layout] = []
    with suppress(Refusal, OSError), open_bytes(path) as source:
        sheets = [Layout(name) for name in sheet_names(source)]
        for each in sheets[: SHEETS_WITH_ROWS if with_rows else 0]:
            with suppress(Refusal), open_sheet(source, each.sheet) as (_, rows):
                each.rows = top_rows([Row(*row) for row in islice(rows, ROWS_OF_A_SHEET)])
    return sheets
