"""Picks a reader by a file's content, and puts the file's name on whatever goes wrong."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from itertools import chain, islice
from pathlib import Path
from stat import S_ISREG
from typing import Any, BinaryIO

from . import limits
from .accents import note_accents, noting_accents
from .choices import Choices
from .delimited import read_delimited
from .encoding import find_encoding
from .json_lines import is_json_lines, read_json_lines
from .layout import Layout
from .marks import Marks
from .records import BadRecord, Records, Refusal, UnclearHeader, UnreadableFile, one_line
from .source import first_bytes, open_bytes
from .table import read_table
from .text import check_text, first_lines, read_lines, without_code_fence
from .workbook import UnclearSheet, open_sheet

ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")
EXPORT_AGAIN = "Export the records as CSV, xlsx or JSON Lines"
STILL_BEING_WRITTEN = "it changed while it was being read. Try again once it is complete."
OTHER_FORMATS = {
    rb"\xd0\xcf\x11\xe0": (
        "it is an old .xls workbook, or one with a password",
        "Save it as xlsx or CSV, without a password",
    ),
    rb"%PDF-": ("it is a PDF", EXPORT_AGAIN),
    rb"\{\\rtf": ("it is a rich text document", EXPORT_AGAIN),
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|\?xml|table)\b": ("it is HTML or XML", EXPORT_AGAIN),
    rb"BZh\d1AY&SY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|(?s:.{257})ustar[ \0]+(00|\0)": (
        "it is an archive other than gzip",
        "Unpack it first",
    ),
}


@contextmanager
def open_records(
    path: Path, name: str | None = None, *, encoding: str = "", choices: Choices | None = None
) -> Iterator[Records]:
    """Both opening and iterating can raise UnreadableFile, which calls the file `name`.

    A text file without a byte-order mark is read in `encoding`, which must pass `check_encoding`.
    If that is empty, the encoding is guessed.
    """
    name = name or path.name or str(path)
    with ExitStack() as stack:
        # The caller's block stays outside this one, so its errors are never blamed on the file.
        with _naming(name):
            as_opened = _stamp(path)
            source = stack.enter_context(open_bytes(path))
            records = stack.enter_context(_reader(source, encoding, choices or Choices()))
        rows = _within_limit(records, name)
        accented: list[str] = []
        if records.encoding:
            note_accents(records.columns, accented)
            rows = noting_accents(rows, accented)
        yield Records(records.columns, rows, records.encoding, accented, records.layout)
        # One that was replaced or deleted was still read whole. One that grew was read in part.
        if as_opened and (now := _stamp(path)) and now[0] == as_opened[0] and now != as_opened:
            raise _unreadable(name, STILL_BEING_WRITTEN)


def _stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return (status.st_ino, status.st_size, status.st_mtime_ns) if S_ISREG(status.st_mode) else None


def _reader(source: BinaryIO, encoding: str, choices: Choices) -> AbstractContextManager[Records]:
    head = first_bytes(source, 512)
    if head.startswith(ZIP_SIGNATURES):
        return _open_workbook(source, choices)
    for signature, (cause, fix) in OTHER_FORMATS.items():
        if re.match(signature, head):
            raise Refusal(cause, fix)
    if choices.sheet:
        cause = "it is not a workbook, so it has no sheets"
        raise Refusal(cause, "Name none", UnclearSheet, Layout(lacks="sheet"))
    return _open_text(source, encoding, choices.header_row)


@contextmanager
def _open_workbook(source: BinaryIO, choices: Choices) -> Iterator[Records]:
    with open_sheet(source, choices.sheet, marks := Marks()) as (sheet, rows):
        records = read_table(rows, is_sheet=True, sheet=sheet, header_row=choices.header_row)
        records.layout.cautions = marks.cautions(records.layout.header_row or 0)
        yield records


@contextmanager
def _open_text(source: BinaryIO, named: str, header_row: int | None) -> Iterator[Records]:
    encoding = find_encoding(source, named)
    is_unicode = check_text(source, encoding) or encoding.startswith("utf-")
    with closing(read_lines(source, encoding)) as text:
        lines = without_code_fence(text)
        sample = first_lines(lines)
        if is_json_lines(sample):
            if header_row is not None:
                cause = "it is JSON Lines, which has no header"
                raise Refusal(cause, "Name none", UnclearHeader, Layout(lacks="header_row"))
            records = read_json_lines(chain(sample, lines))
        else:
            records = read_delimited(sample, lines, header_row)
        records.encoding = "" if is_unicode else encoding
        yield records


def _within_limit(records: Records, name: str) -> Iterator[dict[str, Any] | BadRecord]:
    with _naming(name):
        remaining = iter(records)
        yield from islice(remaining, limits.RECORDS)
        if next(remaining, None) is not None:
            raise Refusal(f"it has more than {limits.RECORDS:,} records", limits.SPLIT_THE_FILE)


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        unreadable = _unreadable(name, str(refusal), refusal.kind)
        unreadable.layout = refusal.layout
        raise unreadable from refusal.__cause__
    except UnicodeError as error:
        # The whole file decoded when it was opened.
        raise _unreadable(name, STILL_BEING_WRITTEN) from error
    except OSError as error:
        reason = f"{error.strerror or error}. Check the path and the disk, then try again."
        raise _unreadable(name, reason) from error


def _unreadable(
    name: str, reason: str, kind: type[UnreadableFile] = UnreadableFile
) -> UnreadableFile:
    return kind(one_line(f"Cannot read {name}: {reason}"))
