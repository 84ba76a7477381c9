import gzip
import random
import tracemalloc

import pytest

from runs.files import Undecodable, check_encoding, open_records

from .reading import CUSTOMERS, as_csv, read, read_through, refusal

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"]
CZECH = ["Jiří Dvořák", "Tomáš Černý", "Kateřina Nováková", "Lukáš Procházka", "Petr Růžička"]


@pytest.mark.parametrize("encoding", UNICODE)
def test_unicode_reads_like_utf8_and_needs_no_notice(encoding):
    rows, records = read_through(as_csv().encode(encoding))
    assert (rows, records.encoding, records.accented) == (CUSTOMERS, "", [])


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(("column", "value"), [("id", "4155550100"), ("имя", "Иван Петров")])
def test_utf16_without_a_mark(encoding, column, value):
    assert read((f"{column}\n" + f"{value}\n" * 50).encode(encoding)) == [{column: value}] * 50


@pytest.mark.parametrize("named", ["", "cp1252"])
def test_ascii_needs_no_notice(named):
    assert read_through("name\nAda\n", encoding=named)[1].encoding == ""


def test_two_or_three_names_may_need_their_encoding_named():
    assert read(as_csv().encode("cp1252"), encoding="cp1252") == CUSTOMERS
    assert read("name\nMuñoz".encode("cp1252"), encoding="cp1252") == [{"name": "Muñoz"}]
    content = "\n".join(["name", *CZECH[:2]]).encode("cp1250")
    assert [record["name"] for record in read(content, encoding="cp1250")] == CZECH[:2]


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1252", ["Søren Kjær", "O’Neil", "João", "€ 5"]),
        ("cp1250", ["Łukasz Wałęsa", "Małgorzata Dąbrowska"]),
        ("cp1250", CZECH),
        ("cp1251", ["Иван Петров", "Мария Смирнова"]),
        ("cp1253", ["Γιώργος Παπαδόπουλος", "Μαρία Νικολάου"]),
        ("cp1254", ["Ayşe Yılmaz", "Çağrı Öztürk"]),
        ("cp932", ["山田太郎", "さとう はなこ"]),
        ("gbk", ["北京市人民医院", "上海国际贸易有限公司", "张建国"]),
    ],
)
def test_legacy_encodings(encoding, names):
    content = "\n".join(["name", *names]).encode(encoding)
    rows, records = read_through(content)
    assert [row["name"] for row in rows] == records.accented == names
    assert read(content, encoding=records.encoding) == rows


def test_text_that_starts_like_an_image_is_read():
    assert read("BMI;Größe\n22;180\n".encode("cp1252")) == [{"BMI": "22", "Größe": "180"}]


def test_the_encoding_is_judged_on_the_whole_file():
    content = "name\n" + ("x" * 999 + "\n") * 600 + "Muñoz\n"
    assert read(content.encode("cp1252"))[-1] == {"name": "Muñoz"}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_late_accents_are_read_without_holding_the_file(tmp_path, pack):
    path = tmp_path / "names.csv"
    content = "name\n" + ("x" * 999 + "\n") * 20_000 + "\n".join(CZECH)
    path.write_bytes(pack(content.encode("cp1250")))
    read(as_csv().encode("cp1252"))  # chardet loads its models once.
    tracemalloc.start()
    try:
        with open_records(path) as records:
            assert sum(1 for _ in records) == 20_005
        assert tracemalloc.get_traced_memory()[1] < len(content) / 5
    finally:
        tracemalloc.stop()
    assert (records.encoding, records.accented) == ("windows-1250", CZECH)


def test_mixed_encodings_show_in_the_notice_and_are_refused_as_utf8():
    content = as_csv().encode() + "René,,,FR\r\n".encode("cp1252")
    rows, records = read_through(content)
    assert records.encoding
    assert records.accented[0] == rows[0]["name"] != "José Muñoz"
    assert "line 5 is not UTF-8 text" in refusal(content, Undecodable, encoding="utf-8")


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_stray_byte_past_the_sample_is_refused_with_its_line(line_end):
    content = line_end.join(["name", "\ufffd", *["Zoë Müller"] * 30_000, ""]).encode() + b"Ren\xe9e"
    assert refusal(content, Undecodable) == (
        "Cannot read customers: line 30,003 is not UTF-8 text. "
        'Save it as UTF-8 ("CSV UTF-8" in Excel), or name its encoding.'
    )


@pytest.mark.parametrize(
    ("content", "named", "cause"),
    [
        (b"name\nAda\nB\x81b\n", "cp1252", "line 3 is not WINDOWS-1252 text"),
        (b"name\nAda\n", "utf-16", "line 1 is not UTF-16 text"),
        (b"\xef\xbb\xbfname\nRen\xe9e\n", "", "line 2 is not UTF-8 text"),
        ("name\n\ud83d\n".encode("utf-16", "surrogatepass"), "", "line 2 is not UTF-16-LE text"),
    ],
)
def test_bytes_that_do_not_decode_are_refused_with_their_line(content, named, cause):
    assert cause in refusal(content, Undecodable, encoding=named)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_a_byte_order_mark_outranks_a_named_encoding(encoding):
    rows, records = read_through(as_csv().encode(encoding), encoding="cp1252")
    assert (rows, records.encoding) == (CUSTOMERS, "")


def test_utf8_under_another_name_shows_in_the_notice():
    _, records = read_through(as_csv(), encoding="cp1252")
    assert records.encoding == "windows-1252"
    assert records.accented == ["JosÃ© MuÃ±oz", "ZoÃ« MÃ¼ller"]


def test_naming_an_encoding_does_not_let_binary_data_in():
    assert "it is a binary file" in refusal(random.Random(1).randbytes(2000), encoding="latin-1")


def test_accented_values_are_few_distinct_and_short():
    rows = [["prénom"], ["Zoë"], ["Zoë"], ["x" * 99 + "é" + "y" * 99], ["a", "è\nb"], ["à"], ["ù"]]
    read_rows, records = read_through(as_csv(rows).encode("cp1252"), encoding="cp1252")
    assert records.accented == ["prénom", "Zoë", f"…{'x' * 20}é{'y' * 17}…", "è b", "à"]
    assert len(read_rows) == 6


def test_accented_values_in_json_lines():
    content = '{"id": 1}\n{"prénom": ["Zoë"]}\n'.encode("cp1252")
    assert read_through(content, encoding="cp1252")[1].accented == ["prénom", '["Zoë"]']


@pytest.mark.parametrize(
    ("name", "canonical"),
    [("CP1252", "windows-1252"), (" utf8", "utf-8"), ("macintosh", "mac-roman"), ("gbk", "gbk")],
)
def test_an_encoding_has_one_name(name, canonical):
    assert check_encoding(name) == check_encoding(canonical) == canonical


@pytest.mark.parametrize(
    "name",
    ["", "klingon", "base64", "rot13", "idna", "unicode_escape", "utf-8\0", "a\nb", "\ud800"],
)
def test_other_names_are_refused_in_one_line(name):
    with pytest.raises(ValueError, match="is not an encoding that files are saved in") as raised:
        check_encoding(name)
    assert str(raised.value).isprintable()


def test_utf16_cut_in_half_a_character():
    assert "line 4 is not UTF-16-LE text" in refusal(as_csv().encode("utf-16")[:-5])


def test_a_zero_byte_is_located():
    assert "line 3 holds binary data" in refusal("name\nAda\nB\0b\n")
