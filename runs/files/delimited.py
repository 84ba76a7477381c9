"""Splits CSV and its relatives into rows, and makes sure that no quote swallows records."""

import csv
import re
from collections.abc import Iterator
from itertools import chain

from ledger.base.spreadsheets import unescaped

from . import limits
from .dialect import Dialect, find_dialect
from .records import BadRecord, Records, Refusal
from .table import Rows, read_table
from .text import first_lines

CLOSE_THE_QUOTE = 'Close it, and write a quote inside a quoted value as ""'
# DOS programs end a file with Ctrl-Z.
INVISIBLE = " \t\r\n\xa0\u3000\u200b\ufeff\x1a"
# Exporters write ="0612" so that a spreadsheet keeps the zero.
QUOTED_FORMULA = re.compile(r'="((?:[^"]++|"")*+)"')


def read_delimited(sample: list[str], rest: Iterator[str], header_row: int | None) -> Records:
    # The csv module has one limit for the whole process, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), limits.RECORD_CHARACTERS + 1))
    while header_row and len(sample) <= header_row and (more := first_lines(rest)):
        sample = [*sample, *more]
    dialect = find_dialect(sample, header_row)
    if dialect.declared:
        sample = ["\n", *sample[1:]]
    return read_table(_rows(chain(sample, rest), dialect), header_row=header_row)


def as_meant(cell: str) -> str:
    """Without what its writer added to make a spreadsheet show it as text."""
    if '="' in cell and (formula := QUOTED_FORMULA.fullmatch(cell)):
        return formula[1].replace('""', '"')
    return unescaped(cell) if "'" in cell else cell


def _rows(lines: Iterator[str], dialect: Dialect) -> Rows:
    start = 1
    size = empty_rows = 0
    latest = ""
    ended = False

    def measured_lines() -> Iterator[str]:
        nonlocal size, latest, ended
        longest = limits.RECORD_CHARACTERS
        for latest in lines:
            size += len(latest)
            if size > longest:
                if size == len(latest):
                    raise limits.record_too_long(f"line {start:,}")
                raise Refusal(
                    f"a quote on line {start:,} is still open after {longest:,} characters",
                    CLOSE_THE_QUOTE,
                )
            yield latest
        ended = True

    reader = csv.reader(
        measured_lines(), delimiter=dialect.separator, skipinitialspace=dialect.spaced, strict=True
    )
    while True:
        try:
            for cells in reader:
                if (text := "".join(cells)).strip(INVISIBLE):
                    yield start, list(map(as_meant, cells)) if "'" in text or '"' in text else cells
                elif (empty_rows := empty_rows + 1) > limits.EMPTY_ROWS:
                    raise limits.too_many_empty_rows()
                start, size = reader.line_num + 1, 0
            return
        except csv.Error:
            # Once a broken quote spans lines, nothing says where the next record starts.
            if ended or reader.line_num > start:
                raise Refusal(
                    f"a quote on line {start:,} is never properly closed", CLOSE_THE_QUOTE
                ) from None
            yield _misquoted_row(start, latest, dialect)
            start, size = reader.line_num + 1, 0


def _misquoted_row(number: int, line: str, dialect: Dialect) -> tuple[int, list[str]] | BadRecord:
    """Space after a closing quote is harmless; any other text there makes the row doubtful."""
    line = line.rstrip("\r\n")
    tidied = re.sub(f'" +(?={re.escape(dialect.separator)}|$)', '"', line)
    reader = csv.reader(
        [tidied], delimiter=dialect.separator, skipinitialspace=dialect.spaced, strict=True
    )
    try:
        return number, list(map(as_meant, next(reader)))
    except csv.Error:
        return BadRecord(f"Line {number:,} has text after a closing quote.", {"text": line})
