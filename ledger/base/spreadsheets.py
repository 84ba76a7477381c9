"""Writes rows as CSV in which no cell can become a formula, and takes that escape off again.

The escape is one more apostrophe, put before any that are there already, so it can be reversed.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from typing import Any

from ledger.base import values

# A signed number, such as -33.9 or +14155550123, is only ever a number, and stays as it is.
_NUMBER = re.compile(r"[+-]\d+(\.\d+)?([eE][+-]?\d+)?", re.ASCII)
_FORMULA_START = tuple("=+-@＝＋－＠")
# Where commas are decimal points, a spreadsheet splits at semicolons, takes no notice of quotes
# that open in mid-cell, and so sees other cells. Each test here stays within one of those.
_SIGN = r'"*(?:[=@＝＠]|[+\-＋－](?![\d .]*(?:\Z|[;\t\r\n])))'
# "; -10% agreed" and a list of dashes are prose. They need an escape only if they could call out.
_CALL = r'[ "]*(?:[=＝]|[+\-@＋－＠][^;\t\r\n]*[(|!])'
_INNER_FORMULA = rf"(?:(?<=[;\t])(?='*{_SIGN})|(?<=[;\t\r\n])(?='*{_CALL}))"
_TO_ESCAPE, _ESCAPED = re.compile(_INNER_FORMULA), re.compile(_INNER_FORMULA + "'")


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
    return _TO_ESCAPE.sub("'", "'" + text if _starts_a_formula(text) else text)


def unescaped(text: str) -> str:
    """The text that `cell` was given. An apostrophe that it would not have added stays."""
    if "'" not in text:
        return text
    text = _ESCAPED.sub("", text)
    return text[1:] if text.startswith("'") and _starts_a_formula(text) else text


def _starts_a_formula(text: str) -> bool:
    bare = text.lstrip("'")
    return bare.lstrip().startswith(_FORMULA_START) and not _NUMBER.fullmatch(bare)
