"""Finds the title and text in a downloaded body."""

import io
import re
from typing import NamedTuple
from urllib.parse import unquote

from w3lib.encoding import html_to_unicode

from runs.providers.web.deadline import Deadline
from runs.providers.web.errors import Down, Gone
from runs.providers.web.plain import outline_of_csv, outline_of_markdown
from runs.providers.web.text import MAX_TEXT, clean

MAX_TITLE = 200

_HTML = {"text/html", "application/xhtml+xml"}
_PDF = {"application/pdf", "application/x-pdf"}
_MARKDOWN = {"text/markdown", "text/x-markdown"}
_TEXT = {*_MARKDOWN, "text/plain", "text/x-rst", "text/csv"}
_UNLABELLED = {"application/octet-stream", "binary/octet-stream"}

_STARTS_AS_HTML = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body|title|p>)", re.I)


class Download(NamedTuple):
    url: str
    media_type: str
    content_type: str
    body: bytes


class Document(NamedTuple):
    title: str
    text: str
    outline: str = ""
    pages: str = ""  # where in the text each page of a PDF begins


def check_readable(media_type: str) -> None:
    if media_type not in _HTML | _PDF | _TEXT | _UNLABELLED:
        name = re.sub(r"[^a-z0-9/.+-]", "", media_type)[:80]
        raise Gone(f"the page is {name}, not HTML, PDF or plain text")


def read_document(download: Download, deadline: Deadline) -> Document:
    """A document with no title is named after its file, or its host."""
    document = _read(download, deadline)
    if not (text := document.text[:MAX_TEXT]).strip():
        raise Gone("the page has no readable text")
    file_name = unquote(download.url.partition("?")[0].rstrip("/").rpartition("/")[2])
    title = " ".join((clean(document.title).strip() or clean(file_name)).split())[:MAX_TITLE]
    outline = document.outline[: 2 * (text.count("\n") + 1)]
    return document._replace(title=title, text=text, outline=outline)


def _read(download: Download, deadline: Deadline) -> Document:
    media_type, body = download.media_type, download.body
    if media_type in _PDF or body.startswith(b"%PDF-"):
        return _read_pdf(body, deadline)
    is_unlabelled = media_type in _UNLABELLED
    if media_type in _HTML or (is_unlabelled and _STARTS_AS_HTML.match(body)):
        from runs.providers.web.pages import read_html

        return Document(*read_html(_decode(download)))
    if is_unlabelled and re.search(rb"[\x00-\x08]", body[:4096]):
        raise Gone("the page is binary data, not HTML, PDF or plain text")
    text = _decode(download).strip()[:MAX_TEXT]
    # Code hosts serve these files as plain text, so the name counts too.
    path = download.url.partition("?")[0].lower()
    if media_type in _MARKDOWN or path.endswith(".md"):
        return Document("", text, outline_of_markdown(text))
    if media_type == "text/csv" or path.endswith(".csv"):
        return Document("", text, outline_of_csv(text))
    return Document("", text)


def _decode(download: Download) -> str:
    """The text as a browser would show it, so a wrong header is believed."""
    return clean(html_to_unicode(download.content_type, download.body, url=download.url)[1])


def _read_pdf(body: bytes, deadline: Deadline) -> Document:
    from pypdf import PdfReader
    from pypdf.errors import DependencyError, FileNotDecryptedError

    pages, starts, length = [], [], 0
    try:
        reader = PdfReader(io.BytesIO(body))
        for page in reader.pages:
            deadline.remaining()
            starts.append(str(length))
            if text := clean(page.extract_text()).strip():
                pages.append(text)
                if (length := length + len(text) + 2) >= MAX_TEXT:
                    break
        title = reader.metadata.title if reader.metadata else None
    except Down:
        raise
    except FileNotDecryptedError as error:
        raise Gone("the PDF is encrypted, and needs a password") from error
    except DependencyError as error:
        raise Gone(f"the PDF needs a library that is not installed ({error})") from error
    except Exception as error:  # pypdf meets a damaged file with errors of every kind
        raise Gone("the PDF is damaged") from error
    title = title if isinstance(title, str) else ""
    return Document(title, "\n\n".join(pages), pages=" ".join(starts))
