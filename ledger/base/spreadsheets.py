"""Writes rows as CSV in which no cell can become a formula."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from typing import Any

from ledger.base import values

# A signed number, such as -33.9 or +14155550123, is only ever a number, and stays as it is.
_NUMBER = re.compile(r"[+-]\d+(\.\d+)?([eE][+-]?\d+)?", re.ASCII)
_FORMULA_START = tuple("=+-@＝＋－＠")
# Where commas are decimal points, a spreadsheet splits at semicolons, and sees other cells.
_AFTER_A_SEPARATOR = re.compile(
    r'(?<=[;\t])(?=[ "]{0,20}(?:[=@＝＠]|[+\-＋－](?![\d .]*(?:$|[;\t]))))'
)


def csv_lines(rows: Iterable[Iterable[Any]]) -> Iterator[str]:
    line = io.StringIO()
    writer = csv.writer(line)
    for row in rows:
        writer.writerow(map(cell, row))
        yield line.getvalue()
        line.seek(0)
        line.truncate()


def cell_text(value: Any) -> str:
    if value is None:
        return ""
    nested = isinstance(value, bool | dict | list)
    return values.storable(values.as_json(value) if nested else values.plain(value))


def cell(value: Any) -> str:
    if type(value) is str and value[:1].isalnum() and value.isprintable() and ";" not in value:
        return value  # as most are
    text = cell_text(value)
    if text.lstrip().startswith(_FORMULA_START) and not _NUMBER.fullmatch(text):
        text = "'" + text
    return _AFTER_A_SEPARATOR.sub("'", text) if ";" in text or "\t" in text else text
