import gzip
import io
import zipfile
from datetime import date, datetime

import openpyxl
import pytest

from runs.files import formulas, limits
from runs.files.records import Refusal
from runs.files.workbook import UnclearSheet, open_sheet, sheet_names

from .reading import CUSTOMERS, HEADER, ROWS, read, read_through, read_with_columns, refusal

TABLE = [HEADER, *ROWS]
US_PHONE = r"[<=9999999]###\-####;\(###\)\ ###\-####"


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


def saved(book):
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def rewritten(content, old, new):
    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(copy, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    assert new in copy.getvalue()
    return copy.getvalue()


def test_titles_margins_and_notes_are_passed_over():
    rows = [["Customers"], [], *([None, *row] for row in TABLE)]
    content = saved(workbook(notes=[["Ask Ada first"]], customers=rows))
    assert read_with_columns(content) == (CUSTOMERS, HEADER)
    assert read(gzip.compress(content)) == CUSTOMERS


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (4155550100, "General", "4155550100"),
        (1e20, "General", "100000000000000000000"),
        (0.1 + 0.7, "General", "0.8"),
        (501, "00000", "00501"),
        (12345678, "000\\-00\\-0000", "012-34-5678"),
        (612345678, '0#" "##" "##" "##" "##', "06 12 34 56 78"),
        (612345678, r"0#\.##\.##\.##\.##", "06.12.34.56.78"),
        (33612345678, "+0", "+33612345678"),
        (33612345678, r"\+General", "+33612345678"),
        (1067, '"D-"00000', "D-01067"),
        (1067, r"[$-407][Blue]\D\-00000_)", "D-01067"),
        (501, "00000;@", "00501"),
        (0, "00000", "00000"),
        (1234567, "000-00", "12345-67"),
        (7, '"{;0}"00', "{;0}07"),
        (5550123, US_PHONE, "555-0123"),
        (2025550123, US_PHONE, "(202) 555-0123"),
        (0, '000;-000;"none"', "0"),
        (-5, "000", "-5"),
        (12.5, '0" kg"', "12.5"),
        (1234, "#,##0", "1234"),
        (1234, "0.00", "1234"),
        (1234, '"$"0', "1234"),
        (1234, "0 [$EUR]", "1234"),
        (2, "0%", "2"),
        (2, "# ?/?", "2"),
        (4915123456789, "0E+00", "4915123456789"),
        ("007", "@", "007"),
        ("one_x000D_\ntwo", "@", "one\r\ntwo"),
        (True, "General", "TRUE"),
        (date(2024, 3, 1), "dd/mm/yyyy", "2024-03-01"),
        (datetime.fromisoformat("2024-03-01T09:30"), "d/m/yy h:mm", "2024-03-01 09:30:00"),
        (1.5, "[h]:mm:ss", "36:00:00"),
    ],
)
def test_cells_are_text(value, number_format, text):
    book = workbook(data=[["value"], [value]])
    book["data"]["A2"].number_format = number_format
    assert read(saved(book)) == [{"value": text}]


def test_a_workbook_ignores_a_named_encoding():
    rows, records = read_through(saved(workbook(data=TABLE)), encoding="cp1251")
    assert (rows, records.encoding, records.accented) == (CUSTOMERS, "", [])


def test_a_column_without_a_heading_is_kept():
    content = saved(workbook(data=[["name", "city"], ["Ada", "London", "call back"]]))
    assert read(content) == [{"name": "Ada", "city": "London", "column 3": "call back"}]


def test_two_tables_are_refused_unless_one_is_hidden():
    book = workbook(march=TABLE[:2], april=TABLE)
    assert '2 of its sheets hold data ("march", "april")' in refusal(saved(book))
    book["march"].sheet_state = "hidden"
    assert read(saved(book)) == CUSTOMERS


def test_a_sheet_is_chosen_by_name_from_those_listed():
    book = workbook(march=TABLE[:2], April=TABLE, old=TABLE)
    book["old"].sheet_state = "hidden"
    source = io.BytesIO(saved(book))
    assert sheet_names(source) == ["march", "April"]
    with open_sheet(source, "april ") as (name, rows):
        assert (name, len(list(rows))) == ("April", 4)
    with pytest.raises(Refusal, match='no sheet named "May"') as raised, open_sheet(source, "May"):
        pass
    assert raised.value.kind is UnclearSheet


def test_a_wrongly_recorded_size_loses_no_rows():
    assert read(rewritten(saved(workbook(data=TABLE)), b"A1:D4", b"A1:B2")) == CUSTOMERS


def test_a_formula_without_a_result_is_not_read_as_blank():
    content = saved(workbook(data=[["item", "total"], ["nut", "=1+1"]]))
    assert "the formula in cell B2 has never been calculated" in refusal(content)


def with_formulas(*cells, on_load=True):
    """Column B holds these cells' XML, as other programs write it."""
    content = saved(workbook(data=[["item", "total"], *(["nut", n] for n in range(len(cells)))]))
    for at, cell in enumerate(cells):
        content = rewritten(content, f' t="n"><v>{at}</v>'.encode(), cell.encode())
    return content if on_load else rewritten(content, b' fullCalcOnLoad="1"', b" ")


ZERO = "><f>C2*10</f><v>0</v>"


def test_the_zeros_that_xlsxwriter_saves_are_not_results():
    assert "cell B2 has never been calculated" in refusal(with_formulas(ZERO, ZERO))


@pytest.mark.parametrize(
    ("cells", "on_load", "totals"),
    [
        ([ZERO, ZERO], False, ["0", "0"]),
        ([ZERO, '><f t="shared" si="0"/><v>20</v>'], True, ["0", "20"]),
        ([ZERO, ' t="str"><f>""</f><v></v>'], True, ["0", ""]),
        (["><v>0</v>"], True, ["0"]),
    ],
)
def test_true_zeros_are_read(cells, on_load, totals):
    assert [row["total"] for row in read(with_formulas(*cells, on_load=on_load))] == totals


def test_a_formula_without_a_result_is_found_anywhere_in_the_sheet(monkeypatch):
    monkeypatch.setattr(formulas, "CHUNK_BYTES", 7)
    content = with_formulas("><f>1+1</f><v>2</v>", '><f t="shared" si="0"/>')
    assert "cell B3 has never been calculated" in refusal(content)


def test_the_asian_built_in_formats_are_dates_and_times():
    book = workbook(data=[["day"], [45352], [45352.5], [0.5]])
    for cell in book["data"]["A"][1:]:
        cell.number_format = "0.00"
    content = saved(book)
    for number in (27, 31, 34, 36, 50, 58):
        rows = read(rewritten(content, b'numFmtId="2"', b'numFmtId="%d"' % number))
        assert [row["day"] for row in rows] == ["2024-03-01", "2024-03-01 12:00:00", "12:00:00"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"</fills>", b"<fill/></fills>"),
        (b"</fonts>", b'<font><family val="34"/><color rgb="red"/></font></fonts>'),
    ],
)
def test_styles_that_openpyxl_refuses_do_not_matter(old, new):
    assert read(rewritten(saved(workbook(data=TABLE)), old, new)) == CUSTOMERS


def test_strict_open_xml_is_refused_by_name():
    content = rewritten(
        saved(workbook(data=TABLE)),
        b"http://schemas.openxmlformats.org/spreadsheetml/2006/main",
        b"http://purl.oclc.org/ooxml/spreadsheetml/main",
    )
    assert "Strict Open XML Spreadsheet. Save it as an ordinary" in refusal(content)


def test_empty_and_damaged_workbooks():
    content = saved(workbook(data=TABLE))
    assert "it is empty" in refusal(saved(workbook()))
    assert "damaged or incomplete workbook" in refusal(content[:-100])
    assert "damaged or incomplete workbook" in refusal(rewritten(content, b"</row>", b"</wor>"))


def test_size_is_judged_unpacked(monkeypatch):
    content = saved(workbook(data=TABLE))
    monkeypatch.setattr(limits, "WORKBOOK_TEXT_BYTES", 100)
    assert "MB of text. Save it as CSV" in refusal(content)
    monkeypatch.setattr(limits, "UNPACKED_BYTES", len(content))
    assert "GB unpacked" in refusal(content)


@pytest.mark.parametrize(
    ("merged", "hidden", "said"),
    [
        ("A1:D1", 1, []),
        ("D3:D5", 1, ["merged cells, such as D3:D5"]),
        ("A1:D1", 4, ["hidden rows, such as row 4"]),
        ("A4:B4", 5, ["merged cells, such as A4:B4", "hidden rows, such as row 5"]),
        ("A1:D1", 9, []),
    ],
)
def test_merged_cells_and_hidden_rows_among_the_records_are_pointed_out(merged, hidden, said):
    book = workbook(data=[["Customers"], *TABLE])
    book["data"].merge_cells(merged)
    book["data"].row_dimensions[hidden].hidden = True

    records, read = read_through(saved(book))

    assert len(records) == len(ROWS)
    assert all(words in each for words, each in zip(said, read.layout.cautions, strict=True))
