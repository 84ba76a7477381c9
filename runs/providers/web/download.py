"""Follows a URL's redirects to a body of bounded size."""

import gzip
import io
import zlib
from collections.abc import Sequence
from email.message import Message
from http import HTTPStatus
from urllib.parse import quote, urljoin

from urllib3 import BaseHTTPResponse
from urllib3.util import Url, parse_url

from runs.providers.waits import retry_after
from runs.providers.web.deadline import Deadline
from runs.providers.web.documents import Download, check_readable
from runs.providers.web.errors import Busy, Down, Gone
from runs.providers.web.request import get

MAX_BYTES = 20_000_000
MAX_REDIRECTS = 10
# Any site can ask for a wait, and one source must not hold a run for days.
LONGEST_WAIT_SECONDS = 3600

_REDIRECTS = {301, 302, 303, 307, 308}
_WORTH_A_RETRY = {408, 425, 429, *range(500, 600)}


def download(url: str, allow: Sequence[str], deadline: Deadline) -> Download:
    target = _parse(url.strip(), "the URL")
    visited = {target}
    while True:
        with get(target, allow, deadline) as response:
            if response.status not in _REDIRECTS:
                return _read(target, response)
            target = _redirect_target(target, response)
        if target in visited:
            raise Gone("the page redirects in a loop")
        if len(visited) > MAX_REDIRECTS:
            raise Gone(f"the page redirects more than {MAX_REDIRECTS} times")
        visited.add(target)


def _parse(text: str, subject: str, base: str = "") -> Url:
    try:
        url = parse_url(urljoin(base, text))
    except ValueError:
        raise Gone(f"{subject} is not valid") from None
    if url.scheme not in ("http", "https"):
        raise Gone(f"{subject} does not start with http:// or https://")
    if not url.host or url.port == 0 or not url.host.isprintable() or " " in url.host:
        raise Gone(f"{subject} is not valid")
    if url.auth:
        raise Gone(f"{subject} holds a user name or password, which is not supported")
    return url._replace(path=url.path or "/", fragment=None)


def _redirect_target(url: Url, response: BaseHTTPResponse) -> Url:
    if not (location := response.headers.get("Location", "").strip(" \t")):
        raise Gone("the page redirects without saying where")
    # Headers are read as Latin-1; this sends the server's own bytes back to it.
    location = quote(location, safe="%/:?#[]@!$&'()*+,;=", encoding="latin-1")
    return _parse(location, "the URL it redirects to", base=url.url)


def _read(url: Url, response: BaseHTTPResponse) -> Download:
    if not 200 <= response.status < 300:
        raise _failure(response)
    content_type = response.headers.get("Content-Type") or "application/octet-stream"
    header = Message()
    header["Content-Type"] = content_type
    check_readable(header.get_content_type())
    _check_size(response.length_remaining or 0)
    body = bytearray()
    for chunk in response.stream(65536, decode_content=False):
        body += chunk
        _check_size(len(body))
    unpacked = bytes(body)
    for coding in reversed(response.headers.get("Content-Encoding", "").lower().split(",", 2)):
        unpacked = _unpack(unpacked, coding.strip())
        _check_size(len(unpacked))
    return Download(url.url, header.get_content_type(), content_type, unpacked)


def _failure(response: BaseHTTPResponse) -> Exception:
    # The standard phrase, not the server's: this message is shown to people.
    phrase = next((known.phrase for known in HTTPStatus if known == response.status), "")
    why = f"the server answered {response.status} {phrase}".rstrip()
    seconds = retry_after(response.headers)
    # Some sites, GitHub among them, say that a limit was reached with a 403.
    if response.status not in _WORTH_A_RETRY and (response.status != 403 or seconds is None):
        return Gone(why)
    if seconds is None:
        return Down(why)
    if seconds > LONGEST_WAIT_SECONDS:
        return Gone(f"{why}, and asked for a wait of more than an hour")
    return Busy(why, retry_after=seconds)


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise Gone(f"the page is larger than {MAX_BYTES / 1_000_000:g} MB")


def _unpack(body: bytes, coding: str) -> bytes:
    """At most one byte over the limit. Unlike urllib3's decoders, notices a missing end."""
    try:
        if coding in ("gzip", "x-gzip"):
            return gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_BYTES + 1)
        if coding == "deflate":
            return _inflate(body)
    except EOFError as error:
        raise Down("the server's answer was cut off") from error
    except (gzip.BadGzipFile, zlib.error) as error:
        raise Gone("the page's compression is damaged") from error
    if coding in ("", "identity", "none", "utf-8"):
        return body
    raise Gone("the page is compressed in a way that is not supported")


def _inflate(body: bytes) -> bytes:
    # Servers send deflate both with and without zlib's header.
    has_header = int.from_bytes(body[:2]) % 31 == 0 and body[:1] and body[0] & 0x0F == 8
    stream = zlib.decompressobj(zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS)
    unpacked = stream.decompress(body, MAX_BYTES + 1)
    if not stream.eof and len(unpacked) <= MAX_BYTES:
        raise EOFError
    return unpacked
