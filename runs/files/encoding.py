"""Finds the encoding in which the whole of a file is sound text."""

import codecs
import re
from typing import BinaryIO

from .legacy_encoding import likely_encodings
from .records import Refusal
from .source import chunks, first_bytes

# UTF-32 comes first because its little-endian mark starts with UTF-16's.
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
HEAD_BYTES = 4096
CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x19]")
SAVE_AS_UTF8 = 'Save it again as UTF-8 ("CSV UTF-8" in Excel)'


def find_encoding(source: BinaryIO) -> str:
    head = first_bytes(source, HEAD_BYTES)
    evident = _evident_encoding(head)
    if not evident and len(CONTROL_BYTE.findall(head)) > max(1, len(head) // 50):
        raise Refusal("it is a binary file", "Give a CSV, xlsx or JSON Lines file")
    expected = evident or "utf-8"
    if _decodes(source, expected):
        return expected
    if not evident:
        for encoding in likely_encodings(source):
            if _decodes(source, encoding):
                return encoding
    line = _first_unsound_line(source, expected)
    raise Refusal(
        f"line {line:,} is not {expected.upper()} text, and the encoding is mixed or unclear",
        SAVE_AS_UTF8,
    )


def _evident_encoding(head: bytes) -> str | None:
    for mark, encoding in BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows in the zero half of each digit, separator and Latin letter.
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > max(1, len(head) / 10, 10 * min(even, odd)):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _decodes(source: BinaryIO, encoding: str) -> bool:
    source.seek(0)
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        for chunk in chunks(source):
            if "\0" in decoder.decode(chunk):
                raise Refusal(
                    f"line {_first_unsound_line(source, encoding):,} holds binary data, not text",
                    "Export it again as CSV, xlsx or JSON Lines",
                )
        decoder.decode(b"", final=True)
    except UnicodeError:
        return False
    return True


def _first_unsound_line(source: BinaryIO, encoding: str) -> int:
    source.seek(0)
    decoder = codecs.getincrementaldecoder(encoding)(errors="replace")
    line, after_return = 1, False
    for chunk in chunks(source):
        text, *rest = re.split("[\0\ufffd]", decoder.decode(chunk), maxsplit=1)
        line += text.count("\n") + text.count("\r") - text.count("\r\n")
        line -= after_return and text.startswith("\n")
        after_return = text.endswith("\r")
        if rest:
            break
    return line
