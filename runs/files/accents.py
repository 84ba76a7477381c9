"""Picks the values by which a person can tell whether a file was read in the right encoding."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from .records import BadRecord, one_line

MOST_VALUES = 5
MOST_CHARACTERS = 40
NOT_ASCII = re.compile(r"[^\0-\x7f]")


def noting_accents(
    records: Iterator[dict[str, Any] | BadRecord], accented: list[str]
) -> Iterator[dict[str, Any] | BadRecord]:
    """Passes the records on, and looks at them only until `accented` is full."""
    for record in records:
        values = record.values if isinstance(record, BadRecord) else record
        if not _is_ascii(values):
            note_accents([*values, *values.values()], accented)
        yield record
        if len(accented) == MOST_VALUES:
            break
    yield from records


def note_accents(values: Iterable[Any], accented: list[str]) -> None:
    for value in values:
        text = json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else value
        if isinstance(text, str) and not text.isascii() and len(accented) < MOST_VALUES:
            excerpt = _excerpt(text)
            if excerpt not in accented:
                accented.append(excerpt)


def _is_ascii(values: dict[str, Any]) -> bool:
    """A quick look, since a long file may have fewer accents than fill the list."""
    try:
        return "".join(values).isascii() and "".join(values.values()).isascii()
    except TypeError:  # JSON values need not be text.
        return False


def _excerpt(text: str) -> str:
    """A long value is cut around its first accent."""
    if len(text) > MOST_CHARACTERS and (accent := NOT_ASCII.search(text)):
        start = max(0, accent.start() - MOST_CHARACTERS // 2)
        end = start + MOST_CHARACTERS - 2
        text = ("…" if start else "") + text[start:end] + ("…" if end < len(text) else "")
    return one_line(text)
