"""Streams a table as a workbook.

XlsxWriter (constant_memory) and openpyxl (write_only) send nothing until the last row is on disk.
On 100,000 rows of six cells their first byte took 4.5 to 5.6 s of processor time, and the whole
5 to 6 s. This sends its first byte at once and is done in 1.6 s, in no more memory.
"""

import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any
from xml.sax.saxutils import escape
from zipfile import ZIP_DEFLATED, ZipFile

from ledger.base.spreadsheets import cell_text

# Excel's limits.
SHEET_ROWS = 1_048_576
CELL_CHARACTERS = 32_767

_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN = f'xmlns="{_SCHEMAS}/spreadsheetml/2006/main"'
_RELATION = f"{_SCHEMAS}/officeDocument/2006/relationships"
_TYPE = "application/vnd.openxmlformats-"
# What XML can't hold or would change, and text that already looks like the escape for it.
_ESCAPED = re.compile("[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=[xX][0-9A-Fa-f]{4})")


class _Spout(io.RawIOBase):
    def __init__(self) -> None:
        self.written = bytearray()

    def write(self, data: Any) -> int:
        self.written += data
        return len(data)

    def drain(self) -> bytes:
        data, self.written = bytes(self.written), bytearray()
        return data


def xlsx_parts(table: Iterable[list[Any]]) -> Iterator[bytes]:
    """The first row is the header. Rows past a sheet's limit go on under it in the next sheet."""
    rows, spout, sheets = iter(table), _Spout(), 0
    header = next(rows, [])
    with ZipFile(spout, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        while (first := list(islice(rows, 1))) or not sheets:
            sheets += 1
            with archive.open(f"xl/worksheets/sheet{sheets}.xml", "w") as sheet:
                sheet.write(f"<worksheet {_MAIN}><sheetData>".encode())
                size = 0
                for row in chain([header], first, islice(rows, SHEET_ROWS - 2)):
                    size += sheet.write(f"<row>{''.join(map(_cell, row))}</row>".encode())
                    if spout.written:
                        yield spout.drain()
                    if size > 2**30:  # Excel takes a larger part for a damaged one
                        break
                sheet.write(b"</sheetData></worksheet>")
        for name, content in _index(range(1, sheets + 1)).items():
            archive.writestr(name, content)
    yield spout.drain()


def _cell(value: Any) -> str:
    """Text is an inline string, which is never a formula."""
    if value is None:
        return "<c/>"
    if isinstance(value, bool):
        return f'<c t="b"><v>{value:d}</v></c>'
    if isinstance(value, float) or (isinstance(value, int) and abs(value) < 10**15):
        return f"<c><v>{value!r}</v></c>"
    text = cell_text(value)
    if len(text) > CELL_CHARACTERS // 2 and len(text.encode("utf-16-le")) > CELL_CHARACTERS * 2:
        kept = text.encode("utf-16-le")[: CELL_CHARACTERS * 2 - 2]
        text = kept.decode("utf-16-le", "ignore") + "…"
    text = _ESCAPED.sub(lambda found: f"_x{ord(found[0]):04X}_", escape(text))
    return f'<c t="inlineStr"><is><t xml:space="preserve">{text}</t></is></c>'


def _index(sheets: range) -> dict[str, str]:
    def each(template: str) -> str:
        return "".join(template.replace("#", str(number)) for number in sheets)

    def relations(inside: str) -> str:
        return (
            f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{inside}</Relationships>'
        )

    def part(name: str, kind: str) -> str:
        kind = f"{_TYPE}officedocument.spreadsheetml.{kind}+xml"
        return f'<Override PartName="/xl/{name}.xml" ContentType="{kind}"/>'

    names = each('<sheet name="Records #" sheetId="#" r:id="s#"/>')
    link = f'<Relationship Id="s#" Type="{_RELATION}/worksheet" Target="worksheets/sheet#.xml"/>'
    return {
        "[Content_Types].xml": f'<Types xmlns="{_SCHEMAS}/package/2006/content-types">'
        f'<Default Extension="rels" ContentType="{_TYPE}package.relationships+xml"/>'
        f"{part('workbook', 'sheet.main')}{each(part('worksheets/sheet#', 'worksheet'))}</Types>",
        "_rels/.rels": relations(
            f'<Relationship Id="w" Type="{_RELATION}/officeDocument" Target="xl/workbook.xml"/>'
        ),
        "xl/_rels/workbook.xml.rels": relations(each(link)),
        "xl/workbook.xml": f'<workbook {_MAIN} xmlns:r="{_RELATION}">'
        f"<sheets>{names}</sheets></workbook>",
    }
