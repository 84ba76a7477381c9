"""Finds formulas that a program wrote without results, which openpyxl gives as blanks or zeros."""

import re
from collections.abc import Iterable, Iterator
from typing import IO

from .records import Refusal

CHUNK_BYTES = 1024**2
# Longer than any cell with a formula, so one that a chunk cuts in two is whole in the next.
OVERLAP_BYTES = 64 * 1024
ANY_FORMULA = re.compile(rb"f(?<=[<:]f)[\s/>]")
# A cell's attributes and its formula's result. Each ~ stands for an optional namespace prefix.
FORMULA_CELL = re.compile(
    rb"<~c\b([^<>]*)>\s*<~f\b[^<>]*(?:/>|>[^<]*</~f>)"
    rb"\s*(?:<~v\b[^<>]*(?:/>|>([^<]*)</~v>)\s*)?</~c>".replace(b"~", rb"(?:\w+:)?")
)
# Read from the XML, since openpyxl reports this flag as set when it is absent.
CALCULATE_ON_LOAD = re.compile(rb"""\bfullCalcOnLoad=["'](1|true)""")


def check_formulas(sheet_xml: Iterable[bytes], workbook_xml: bytes) -> None:
    """XlsxWriter saves 0 for every formula, and asks for the workbook to be calculated on opening.

    Programs that save true results may ask that too, so one other result clears the zeros.
    """
    first_zero, calculated = None, not CALCULATE_ON_LOAD.search(workbook_xml)
    for attributes, result in _formulas(sheet_xml):
        # A formula whose result is the empty string is marked t="str".
        if not result and b't="str"' not in attributes:
            raise _never_calculated(attributes)
        if result != b"0":
            calculated = True
        elif first_zero is None:
            first_zero = attributes
    if first_zero is not None and not calculated:
        raise _never_calculated(first_zero)


def pieces_of(xml: IO[bytes]) -> Iterator[bytes]:
    text = b""
    while chunk := xml.read(CHUNK_BYTES):
        text = text[-OVERLAP_BYTES:] + chunk
        yield text


def _formulas(pieces: Iterable[bytes]) -> Iterator[tuple[bytes, bytes]]:
    for text in pieces:
        if ANY_FORMULA.search(text):
            yield from FORMULA_CELL.findall(text)


def _never_calculated(attributes: bytes) -> Refusal:
    cell = re.search(rb'\br="(\w{1,12})"', attributes)
    formula = f"the formula in cell {cell[1].decode()}" if cell else "a formula"
    return Refusal(
        f"{formula} has never been calculated, so it has no saved result",
        "Open it in a spreadsheet program, recalculate it and save it again",
    )
