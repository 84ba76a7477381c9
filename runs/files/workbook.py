"""Reads the one sheet of an xlsx workbook that holds records."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from typing import Any, BinaryIO

from . import limits
from .cells import cell_text
from .formulas import check_formulas, pieces_of
from .marks import Marks
from .records import Refusal, UnreadableFile
from .styles import PlainlyStyled

SHEET_SAMPLE_ROWS = 30
WORKBOOK_PART = re.compile(r"xl/workbook\d*\.xml")
STRICT_NAMESPACE = b"http://purl.oclc.org/ooxml/spreadsheetml/main"


class UnclearSheet(UnreadableFile):
    """Several sheets hold data and none was named, or the one named is not there."""


@contextmanager
def open_sheet(
    source: BinaryIO, sheet: str = "", marks: Marks | None = None
) -> Iterator[tuple[str, Iterator[tuple[int, list[str]]]]]:
    """The name and the filled rows of that sheet, or else of the only one that holds a table."""
    with closing(_load(source)) as workbook:
        chosen = _named_sheet(workbook, sheet) if sheet else _choose_sheet(workbook)
        _look_through(chosen, marks or Marks())
        yield chosen.title, _rows(chosen)


def sheet_names(source: BinaryIO) -> list[str]:
    """The sheets to offer a person: those that are neither hidden nor empty, in order."""
    with closing(_load(source)) as workbook:
        return [sheet.title for sheet in _visible(workbook) if next(_rows(sheet), None)]


def _load(source: BinaryIO) -> Any:
    # Imported late: it is slow to load, and most files are not workbooks.
    from openpyxl.reader.excel import ExcelReader

    with _refusing_damage():
        _check_archive(source)
        # This is load_workbook, but for the archive that it reads from.
        reader = ExcelReader(source, read_only=True, data_only=True, keep_links=False)
        reader.archive = PlainlyStyled(source)
        if STRICT_NAMESPACE in _workbook_xml(reader.archive):
            raise Refusal(
                "it is saved as a Strict Open XML Spreadsheet",
                "Save it as an ordinary Excel Workbook (xlsx) or as CSV",
            )
        reader.read()
        return reader.wb


def _workbook_xml(archive: zipfile.ZipFile) -> bytes:
    return archive.read(next(filter(WORKBOOK_PART.fullmatch, archive.namelist())))


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except (Refusal, MemoryError):
        raise
    except Exception as error:  # openpyxl has no error class of its own for a damaged file
        raise Refusal(
            "it is a damaged or incomplete workbook", "Save it again as xlsx or CSV"
        ) from error


def _check_archive(source: BinaryIO) -> None:
    """The listed sizes can be trusted, because zipfile unpacks no more than they say."""
    with zipfile.ZipFile(source) as archive:
        sizes = {part.filename: part.file_size for part in archive.infolist()}
    if not any(map(WORKBOOK_PART.fullmatch, sizes)):
        raise Refusal(
            "it is a zip archive or a document, not an xlsx workbook",
            "Unzip it, or save it as xlsx or CSV",
        )
    limits.check_size(sum(sizes.values()))
    held = (
        size
        for name, size in sizes.items()
        if name.endswith(".xml") and not name.startswith(("xl/worksheets/", "xl/pivotCache/"))
    )
    if sum(held) > limits.WORKBOOK_TEXT_BYTES:
        raise Refusal(
            f"it is a workbook with over {limits.WORKBOOK_TEXT_BYTES / 1024**2:g} MB of text",
            "Save it as CSV",
        )


def _visible(workbook: Any) -> list[Any]:
    return [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]


def _titles(sheets: list[Any]) -> str:
    return ", ".join(f'"{sheet.title}"' for sheet in sheets[:5]) + (", …" if sheets[5:] else "")


def _named_sheet(workbook: Any, name: str) -> Any:
    """Case is ignored, as Excel ignores it, and so are stray spaces. A hidden sheet counts."""
    for spelling in (str, lambda title: title.strip().casefold()):
        for sheet in workbook.worksheets:
            if spelling(sheet.title) == spelling(name):
                return sheet
    raise Refusal(
        f'it has no sheet named "{name}"',
        f"Choose one of its sheets ({_titles(_visible(workbook))})",
        UnclearSheet,
    )


def _choose_sheet(workbook: Any) -> Any:
    """Hidden sheets, empty sheets and, beside a table, sheets of notes are passed over."""
    filled, tables = [], []
    for sheet in _visible(workbook):
        rows = [cells for _, cells in islice(_rows(sheet), SHEET_SAMPLE_ROWS)]
        if rows:
            filled.append(sheet)
        if len(rows) == SHEET_SAMPLE_ROWS or any(sum(map(bool, row)) > 1 for row in rows):
            tables.append(sheet)
    candidates = tables or filled
    if not candidates:
        raise Refusal("it is empty", "Give a workbook with a header row and records")
    if len(candidates) > 1:
        raise Refusal(
            f"{len(candidates)} of its sheets hold data ({_titles(candidates)})",
            "Choose the sheet to read",
            UnclearSheet,
        )
    return candidates[0]


def _look_through(sheet: Any, marks: Marks) -> None:
    """One pass over its XML, for all that openpyxl leaves out when it streams."""

    def pieces() -> Iterator[bytes]:
        for piece in pieces_of(xml):
            marks.look_in(piece)
            yield piece

    with _refusing_damage(), sheet._get_source() as xml:
        check_formulas(pieces(), _workbook_xml(sheet.parent._archive))


def _rows(sheet: Any) -> Iterator[tuple[int, list[str]]]:
    # Some programs record the wrong size for a sheet, and openpyxl would stop reading there.
    sheet.reset_dimensions()
    empty_rows = 0
    with _refusing_damage():
        for number, row in enumerate(sheet.iter_rows(), 1):
            cells = [cell_text(cell) for cell in row]
            text = "".join(cells)
            if len(text) > limits.RECORD_CHARACTERS:
                raise limits.record_too_long(f"row {number:,}")
            if text.strip():
                yield number, cells
            elif (empty_rows := empty_rows + 1) > limits.EMPTY_ROWS:
                raise limits.too_many_empty_rows()
