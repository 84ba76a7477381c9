"""Reads a text file by lines, without ever holding more than one record's worth."""

import io
import re
from collections.abc import Generator, Iterator
from itertools import chain
from typing import BinaryIO

from . import limits
from .encoding import find_encoding

SAMPLE_CHARACTERS = 64 * 1024
SAMPLE_LINES = 5
CODE_FENCE = re.compile(r"```\w{0,20}\s{0,20}")


def read_lines(source: BinaryIO) -> Generator[str, None, None]:
    """Lines keep their ends, whichever kind they are."""
    encoding = find_encoding(source)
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
