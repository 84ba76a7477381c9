"""Reads one JSON object a line, into values that any JSON column can store."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

from . import limits
from .records import BadRecord, Records, Refusal

OBJECT_START = re.compile(r'\s*\{\s*["\'}]')
DOCUMENT_START = re.compile(r'\s*(\[\s*(\{|\[|\]\s*$)|\[\s*\n|\{[ \t]*[\r\n]+\s*")')
UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class _NotPlain(Exception):
    """Python would parse the line, but data would be lost or could not be stored."""


def is_json_lines(sample: list[str]) -> bool:
    lines = [line for line in sample if line.strip()][:20]
    objects = sum(bool(OBJECT_START.match(line)) for line in lines)
    if DOCUMENT_START.match("".join(lines)):
        raise Refusal(
            "it is a JSON document, not JSON Lines",
            "Put one object on each line, as jq -c '.[]' does with an array",
        )
    if objects and OBJECT_START.match(lines[0]):
        return True
    # A broken first line is one bad record, but a lone word is the heading of a CSV column.
    return objects > len(lines) / 2 and not lines[0].strip().isidentifier()


def read_json_lines(lines: Iterator[str]) -> Records:
    columns: list[str] = []
    return Records(columns, _records(lines, columns))


def _records(lines: Iterator[str], columns: list[str]) -> Iterator[dict[str, Any] | BadRecord]:
    known: set[str] = set()
    empty_rows = 0
    for number, line in enumerate(lines, 1):
        if len(line) > limits.RECORD_CHARACTERS:
            raise limits.record_too_long(f"line {number:,}")
        line = line.strip().removesuffix("\x1a")
        if not line:
            if (empty_rows := empty_rows + 1) > limits.EMPTY_ROWS:
                raise limits.too_many_empty_rows()
            continue
        try:
            record = _parse(line)
            if not known.issuperset(record):
                record = _unique_keys([(key.strip(), value) for key, value in record.items()])
                columns.extend(key for key in record if key not in known)
                known.update(record)
                limits.check_columns(len(columns), f"line {number:,}")
        except _NotPlain as fault:
            yield BadRecord(f"Line {number:,} {fault}.", {"text": line})
        else:
            yield record


def _parse(line: str) -> dict[str, Any]:
    try:
        record = _DECODER.decode(line)
    except json.JSONDecodeError as error:
        raise _NotPlain(f"is not valid JSON at character {error.pos + 1:,}") from None
    except ValueError:
        raise _NotPlain("has a number with too many digits") from None
    except RecursionError:
        raise _too_deep() from None
    if not isinstance(record, dict):
        raise _NotPlain("is not a JSON object")
    if "\\u" in line or line.count("{") + line.count("[") > limits.JSON_DEPTH:
        _check_storable(record, depth=1)
    return record


def _check_storable(value: Any, depth: int) -> None:
    if isinstance(value, str):
        if found := UNSTORABLE.search(value):
            raise _NotPlain(f"has the escape \\u{ord(found[0]):04x}, which is not text")
    elif isinstance(value, dict | list):
        if depth > limits.JSON_DEPTH:
            raise _too_deep()
        for part in [*value, *value.values()] if isinstance(value, dict) else value:
            _check_storable(part, depth + 1)


def _too_deep() -> _NotPlain:
    return _NotPlain(f"is nested more than {limits.JSON_DEPTH} deep")


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    if len(values) < len(pairs):
        raise _NotPlain("has the same key twice")
    return values


def _finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise _NotPlain(f"has {text[:20]}, which is not a finite number")
    return number


_DECODER = json.JSONDecoder(
    object_pairs_hook=_unique_keys, parse_float=_finite, parse_constant=_finite
)
