"""Reads a text file by lines, without ever holding more than one record's worth."""

import codecs
import io
import re
from collections.abc import Generator, Iterator
from itertools import chain
from typing import BinaryIO, cast

from . import limits
from .records import Refusal, Undecodable
from .source import CHUNK_BYTES, first_bytes

SAMPLE_CHARACTERS = 64 * 1024
SAMPLE_LINES = 5
CODE_FENCE = re.compile(r"```\w{0,20}\s{0,20}")
HEAD_BYTES = 4096
CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x19]")
# Stands for bytes that don't decode. A file may hold U+FFFD, but never half a surrogate pair.
UNDECODED = "\ud800"
codecs.register_error(
    "checkpoints.mark", lambda error: (UNDECODED, cast(UnicodeDecodeError, error).end)
)


def check_text(source: BinaryIO, encoding: str) -> bool:
    """Refuses a file unless the whole of it is text in this encoding. True if it is all ASCII."""
    head = first_bytes(source, HEAD_BYTES).decode(encoding, "replace")
    if len(CONTROL_CHARACTER.findall(head)) > max(1, len(head) // 50):
        raise Refusal("it is a binary file", "Give a CSV, xlsx or JSON Lines file")
    line, is_ascii = 1, True
    text = io.TextIOWrapper(source, encoding, "checkpoints.mark")
    try:
        while chunk := text.read(CHUNK_BYTES):
            sound = chunk.partition("\0")[0].partition(UNDECODED)[0]
            line += sound.count("\n")
            if chunk.startswith("\0", len(sound)):
                raise Refusal(
                    f"line {line:,} holds binary data, not text",
                    "Export it again as CSV, xlsx or JSON Lines",
                )
            if len(sound) < len(chunk):
                raise _undecodable(line, encoding)
            is_ascii = is_ascii and chunk.isascii()
    except UnicodeError:
        # "utf-16" and "utf-32" raise this, whatever the error handler, for a file with no mark.
        raise _undecodable(line, encoding) from None
    finally:
        text.detach()
    return is_ascii


def _undecodable(line: int, encoding: str) -> Refusal:
    return Refusal(
        f"line {line:,} is not {encoding.upper()} text",
        'Save it as UTF-8 ("CSV UTF-8" in Excel), or name its encoding',
        Undecodable,
    )


def read_lines(source: BinaryIO, encoding: str) -> Generator[str, None, None]:
    """Lines keep their ends, whichever kind they are."""
    source.seek(0)
    with io.TextIOWrapper(source, encoding, newline="") as text:
        readline, longest = text.readline, limits.RECORD_CHARACTERS
        # Files that were joined or saved twice carry a byte-order mark on other lines too.
        while line := readline(longest + 1):
            yield line.lstrip("\ufeff") if len(line) <= longest else line


def without_code_fence(lines: Iterator[str]) -> Iterator[str]:
    """Text copied from a chat keeps its ``` lines. They are blanked, so line numbers hold."""
    first = next(lines, "\n")
    if not CODE_FENCE.fullmatch(first):
        return chain([first], lines)
    return ("\n" if CODE_FENCE.fullmatch(line) else line for line in chain([first], lines))


def first_lines(lines: Iterator[str]) -> list[str]:
    sample = []
    size = 0
    for line in lines:
        sample.append(line)
        size += len(line)
        if size > SAMPLE_CHARACTERS and len(sample) >= SAMPLE_LINES:
            break
    return sample
