"""Turns a page's bytes into text, in the order of evidence that a browser uses."""

import codecs
import re
from contextlib import suppress

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_DECLARATION = re.compile(
    rb"""<(?:meta[^<>]*?charset|\?xml[^<>]*?encoding)\s*=\s*["']?([\w-]+)""", re.IGNORECASE
)
# Pages with these labels are in practice written in the larger set.
_SUPERSETS = {
    "ascii": "cp1252",
    "iso8859-1": "cp1252",
    "iso8859-9": "cp1254",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "shift_jis": "cp932",
    "euc_kr": "cp949",
}
# Python knows these as codecs, but they are not character sets.
_NOT_CHARSETS = {"idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined"}


def decode(body: bytes, header_charset: str | None, *, is_html: bool) -> str:
    for mark, name in _BYTE_ORDER_MARKS.items():
        if body.startswith(mark):
            return body.decode(name, "replace")
    declared = [header_charset]
    if is_html and (match := _DECLARATION.search(body[:4096])):
        # A declaration that could be read as ASCII is wrong if it says UTF-16.
        declared.append(match[1].decode().lower().replace("utf-16", "utf-8"))
    # Other text is almost never valid UTF-8 by accident, and servers' defaults are often wrong.
    for label in declared if body.isascii() else ["utf-8", *declared]:
        if label and (text := _decode_as(body, label, "strict")) is not None:
            return text
    # A few stray bytes do not stop a page from being UTF-8.
    text = body.decode("utf-8", "replace")
    non_ascii = len(text) - len(text.encode("ascii", "ignore"))
    if text.count("\ufffd") * 4 <= non_ascii:
        return text

    import chardet

    guess = chardet.detect(body[:200_000])["encoding"] or "cp1252"
    return _decode_as(body, guess, "replace") or text


def _decode_as(body: bytes, label: str, errors: str) -> str | None:
    with suppress(LookupError, ValueError):
        if (name := codecs.lookup(label).name) not in _NOT_CHARSETS:
            return body.decode(_SUPERSETS.get(name, name), errors)
    return None
