import pytest

from .reading import CUSTOMERS, as_csv, read, refusal


@pytest.mark.parametrize(
    "encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_an_encoding_reads_like_utf8(encoding):
    assert read(as_csv().encode(encoding)) == CUSTOMERS


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1252", ["Muñoz"]),
        ("cp1252", ["Søren Kjær", "O’Neil", "João", "€ 5"]),
        ("cp1250", ["Łukasz Wałęsa", "Małgorzata Dąbrowska"]),
        ("cp1250", ["Jiří Dvořák", "Tomáš Černý"]),
        ("cp1251", ["Иван Петров", "Мария Смирнова"]),
        ("cp1253", ["Γιώργος Παπαδόπουλος", "Μαρία Νικολάου"]),
        ("cp1254", ["Ayşe Yılmaz", "Çağrı Öztürk"]),
        ("cp932", ["山田太郎", "さとう はなこ"]),
        ("gbk", ["北京市人民医院", "上海国际贸易有限公司", "张建国"]),
    ],
)
def test_legacy_encodings(encoding, names):
    content = "\n".join(["name", *names]).encode(encoding)
    assert [record["name"] for record in read(content)] == names


def test_the_encoding_is_judged_on_the_whole_file():
    content = "name\n" + ("x" * 999 + "\n") * 600 + "Muñoz\n"
    assert read(content.encode("cp1252"))[-1] == {"name": "Muñoz"}


def test_mixed_encodings_are_refused_rather_than_garbled():
    content = as_csv().encode() + "René,,,FR\r\n".encode("cp1252")
    assert "line 5 is not UTF-8 text" in refusal(content)


def test_utf16_cut_in_half_a_character():
    assert "line 4 is not UTF-16-LE text" in refusal(as_csv().encode("utf-16")[:-5])


def test_a_zero_byte_is_located():
    assert "line 3 holds binary data" in refusal("name\nAda\nB\0b\n")
