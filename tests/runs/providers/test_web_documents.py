import io

import pytest
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from runs.providers.web import Gone
from tests.runs.providers.test_web_server import answer, fetch_answer, serving

RUSSIAN = "Контрольная точка сохраняет результат шага, чтобы работа продолжилась после сбоя."


def read(body, content_type="text/html", path="/"):
    page = fetch_answer(answer(body, Content_Type=content_type), path)
    return page["title"], page["text"]


def pdf(*pages, password=None, algorithm=None):
    def names(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    writer = PdfWriter()
    font = names(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for text in pages:
        page = writer.add_blank_page(300, 100)
        page[NameObject("/Resources")] = names(Font=names(F1=font))
        content = DecodedStreamObject()
        content.set_data(f"BT /F1 12 Tf 10 50 Td ({text}) Tj ET".encode())
        page.replace_contents(content)
    writer.add_metadata({"/Title": "Recovery"})
    if password is not None:
        writer.encrypt(password, "the owner's", algorithm=algorithm)
    writer.write(file := io.BytesIO())
    return file.getvalue()


def test_an_article_is_read_without_its_surroundings():
    paragraphs = [
        f"Step {n} is saved before the next begins, so a crash costs little." for n in range(8)
    ]
    page = f"""<html><head><title>Steps &amp;\n crashes</title></head><body>
        <div class="sidebar"><a href="/">Subscribe</a></div>
        <article><p>{"</p><p>".join(paragraphs)}</p></article></body></html>"""
    assert read(page.encode()) == ("Steps & crashes", "\n".join(paragraphs))


def test_inline_code_does_not_split_a_sentence():
    paragraph = "<p>To wait for row {0}, use\n  <code>LOCK</code>\n  before reading it.</p>"
    body = "".join(map(paragraph.format, range(8)))
    _, text = read(f"<div class='content'><div>{body}</div></div>".encode())
    assert text.splitlines()[0] == "To wait for row 0, use LOCK before reading it."


def test_text_after_many_unclosed_tags_is_kept():
    assert read(b"<div>" * 300 + b"The end.")[1] == "The end."


def test_a_short_page_is_read_plainly():
    page = b"<nav>Home</nav><h1>Hours</h1><p>Open <b>all</b>\nday.<script>x()</script></p>Closed."
    assert read(page) == ("Hours", "Hours\nOpen all day.\nClosed.")


@pytest.mark.parametrize(
    ("body", "content_type", "text"),
    [
        (RUSSIAN.encode("koi8-r"), "text/html; charset=KOI8-R", RUSSIAN),
        (b'<meta charset="windows-1251">' + RUSSIAN.encode("cp1251"), "text/html", RUSSIAN),
        (RUSSIAN.encode("cp1251"), "text/plain", RUSSIAN),
        (RUSSIAN.encode("utf-16"), "text/html", RUSSIAN),
        (RUSSIAN.encode() + b"\xff", "text/plain; charset=utf-8", RUSSIAN + "\ufffd"),
        ("“café”".encode("cp1252"), "text/html; charset=iso-8859-1", "“café”"),
        ("café".encode(), "text/html; charset=iso-8859-1", "cafÃ©"),
        ("café".encode(), "text/html", "café"),
        ("髙橋".encode("cp932"), "text/html; charset=windows-31j", "髙橋"),
        (b'<meta charset="windows-31j">' + "①髙橋".encode("cp932"), "text/html", "①髙橋"),
        ("髙橋".encode("cp932") + b"\xff", "text/html; charset=x-sjis", "髙橋\ufffd"),
        ("Łódź".encode("cp1250") + b"\x81.", "text/html; charset=windows-1250", "Łódź."),
        (b"<meta charset=windows-1250>\x98" + "Łódź".encode("cp1250"), "text/html", "Łódź"),
        (b"plain", "text/plain; charset=nonsense", "plain"),
        (b"one\x00\r\ntwo\x1b", "text/plain", "one\ntwo"),
        (b"\x1b[1;32mPassed\x1b[0m [2m]", "text/plain", "Passed [2m]"),
        (b"<html><p>unlabelled</p>", None, "unlabelled"),
    ],
    ids=range(17),
)
def test_bytes_become_the_right_text(body, content_type, text):
    assert read(body, content_type)[1] == text


@pytest.mark.parametrize("content_type", ["application/pdf", "application/octet-stream"])
def test_a_pdf_is_read(content_type):
    assert read(pdf("The log is replayed."), content_type) == ("Recovery", "The log is replayed.")


@pytest.mark.parametrize("algorithm", ["RC4-128", "AES-128", "AES-256"])
def test_a_protected_pdf_is_read_unless_it_needs_a_password(algorithm):
    assert read(pdf("Open.", password="", algorithm=algorithm)) == ("Recovery", "Open.")
    with pytest.raises(Gone, match="needs a password"):
        read(pdf("Hidden.", password="secret", algorithm=algorithm))


def test_an_outline_is_given_only_when_asked_for_and_is_cut_with_the_text():
    page = b"<h1>Log</h1>" + (b"<p>" + b"a" * 9999) * 101
    with serving({"/": answer(page, Content_Type="text/html")}) as site:
        assert set(site.fetch()) == {"url", "title", "text"}
        assert site.fetch(outline=True)["outline"] == "h0" + "p1" * 100


def test_long_text_is_cut_and_named_after_its_file():
    assert read(b"a" * 1_000_001, "text/plain", "/my%20notes") == ("my notes", "a" * 1_000_000)


@pytest.mark.parametrize(
    ("message", "body", "content_type"),
    [
        ("the page is image/png, not HTML", b"\x89PNG", "image/png"),
        ("binary data", b"PK\x03\x04\x00", "application/octet-stream"),
        ("no readable text", b"", "text/html"),
        ("no readable text", b"<title>App</title><script>start()</script>", "text/html"),
        ("no readable text", pdf(""), "application/pdf"),
        ("the PDF is damaged", b"%PDF-1.7 and no more", "application/pdf"),
        ("the PDF is encrypted", pdf("Hidden", password="secret"), "application/pdf"),
    ],
    ids=range(7),
)
def test_what_cannot_be_read_is_gone(message, body, content_type):
    with pytest.raises(Gone, match=message):
        read(body, content_type)
