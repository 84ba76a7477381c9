"""Finds the title and text in a downloaded body."""

import io
import re
from typing import NamedTuple
from urllib.parse import unquote

from w3lib.encoding import html_to_unicode

from runs.providers.web.deadline import Deadline
from runs.providers.web.errors import Down, Gone

MAX_TEXT = 1_000_000
MAX_TITLE = 200

_HTML = {"text/html", "application/xhtml+xml"}
_PDF = {"application/pdf", "application/x-pdf"}
_TEXT = {"text/plain", "text/markdown", "text/x-markdown", "text/x-rst", "text/csv"}
_UNLABELLED = {"application/octet-stream", "binary/octet-stream"}

_STARTS_AS_HTML = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body|title|p>)", re.I)
# PostgreSQL stores neither NUL nor half a surrogate pair, and terminals obey control codes.
_UNSTORABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class Download(NamedTuple):
    url: str
    media_type: str
    content_type: str
    body: bytes


def check_readable(media_type: str) -> None:
    if media_type not in _HTML | _PDF | _TEXT | _UNLABELLED:
        name = re.sub(r"[^a-z0-9/.+-]", "", media_type)[:80]
        raise Gone(f"the page is {name}, not HTML, PDF or plain text")


def read_document(download: Download, deadline: Deadline) -> tuple[str, str]:
    """The title and text. A document with no title is named after its file, or its host."""
    title, text = _read(download, deadline)
    if not (text := _clean(text).strip()[:MAX_TEXT]):
        raise Gone("the page has no readable text")
    file_name = unquote(download.url.partition("?")[0].rstrip("/").rpartition("/")[2])
    return " ".join((_clean(title).strip() or _clean(file_name)).split())[:MAX_TITLE], text


def _read(download: Download, deadline: Deadline) -> tuple[str, str]:
    media_type, body = download.media_type, download.body
    if media_type in _PDF or body.startswith(b"%PDF-"):
        return _read_pdf(body, deadline)
    is_unlabelled = media_type in _UNLABELLED
    if media_type in _HTML or (is_unlabelled and _STARTS_AS_HTML.match(body)):
        from runs.providers.web.pages import read_html

        return read_html(_clean(_decode(download)))
    if is_unlabelled and re.search(rb"[\x00-\x08]", body[:4096]):
        raise Gone("the page is binary data, not HTML, PDF or plain text")
    return "", _decode(download)


def _decode(download: Download) -> str:
    """The text as a browser would show it, so a wrong header is believed."""
    return html_to_unicode(download.content_type, download.body, url=download.url)[1]


def _read_pdf(body: bytes, deadline: Deadline) -> tuple[str, str]:
    from pypdf import PdfReader
    from pypdf.errors import DependencyError, FileNotDecryptedError

    pages, length = [], 0
    try:
        reader = PdfReader(io.BytesIO(body))
        for page in reader.pages:
            deadline.remaining()
            pages.append(page.extract_text())
            if (length := length + len(pages[-1])) >= MAX_TEXT:
                break
        title = reader.metadata.title if reader.metadata else None
    except Down:
        raise
    except (FileNotDecryptedError, DependencyError) as error:
        raise Gone("the PDF is encrypted") from error
    except Exception as error:  # pypdf meets a damaged file with errors of every kind
        raise Gone("the PDF is damaged") from error
    return title if isinstance(title, str) else "", "\n\n".join(pages)


def _clean(text: str) -> str:
    return _UNSTORABLE.sub("", re.sub(r"\r\n?|[\x0b\x0c\x85]", "\n", text))
