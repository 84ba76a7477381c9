import gzip
import shutil
import socket
import ssl
import subprocess
import sys
import time
import zlib

import pytest

from runs.providers.web import Down, Gone, download, fetch
from tests.runs.providers.test_web_server import answer, fetch_answer, serving

TEXT = b"A checkpoint is a saved step."
CHUNKED = {"Content_Length": None, "Transfer_Encoding": "chunked"}


def test_each_hop_gets_one_request_and_the_url_is_kept_as_given():
    answers = {
        "/a%20b": answer(status=301, Location="/voilà"),
        "/voil%C3%A0": answer(status=307, Location="notes.txt?v=2"),
        "/notes.txt?v=2": answer(TEXT),
    }
    with serving(answers) as site:
        page = site.fetch("/a b#top")
    assert page == {"url": f"{site.url}/a b#top", "title": "notes.txt", "text": TEXT.decode()}
    assert [path for path, _ in site.requests] == list(answers)
    assert site.requests[0][1]["User-Agent"].startswith("Checkpoints")


@pytest.mark.parametrize(
    ("raw", "failure", "message"),
    [
        (answer(status=404), Gone, "the server answered 404 Not Found"),
        (answer(status=410), Gone, "410 Gone"),
        (answer(status=403), Gone, "403 Forbidden"),
        (answer(status=408), Down, "408 Request Timeout"),
        (answer(status=429, Retry_After=0), Down, "429 Too Many Requests"),
        (answer(status=503), Down, "503 Service Unavailable"),
        (answer(status=503, Retry_After="soon"), Down, "503 Service Unavailable"),
        (answer(status=403, Retry_After=60), Down, "403 Forbidden"),
        (answer(status=429, Retry_After=3601), Gone, "asked for a wait of more than an hour"),
        (answer(status=522), Down, "answered 522$"),
        (answer(status=302, Location="/"), Gone, "redirects in a loop"),
        (answer(status=302), Gone, "without saying where"),
        (answer(status=302, Location="ftp://127.0.0.1/"), Gone, "does not start with http"),
        (b"", Down, "cut off"),
        (b"hello\r\n", Down, "not valid HTTP"),
        (answer(TEXT, Content_Length=500), Down, "cut off"),
        (answer(b"5\r\nhello\r\n", **CHUNKED), Down, "cut off"),
        (answer(gzip.compress(TEXT, mtime=0)[:-12], Content_Encoding="gzip"), Down, "cut off"),
        (answer(zlib.compress(TEXT)[:-8], Content_Encoding="deflate"), Down, "cut off"),
        (answer(TEXT, Content_Encoding="gzip"), Gone, "damaged"),
        (answer(TEXT, Content_Encoding="br"), Gone, "not supported"),
        (answer(Content_Length=10**9), Gone, "larger than 20 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_failure_is_named_and_not_retried(raw, failure, message):
    with serving({"/": raw}) as site, pytest.raises(failure, match=message):
        site.fetch()
    assert len(site.requests) == 1


def test_ten_redirects_are_followed_and_no_more():
    answers = {f"/{hop}": answer(status=302, Location=f"/{hop + 1}") for hop in range(11)}
    with serving({**answers, "/11": answer(TEXT)}) as site:
        assert site.fetch("/1")["text"] == TEXT.decode()
        with pytest.raises(Gone, match="more than 10 times"):
            site.fetch("/0")


@pytest.mark.parametrize(
    "url", ["", "notes.txt", "http://", "http://[::1", "http://a..b/", "http://u:p@127.0.0.1/"]
)
def test_a_bad_url_is_gone(url):
    with pytest.raises(Gone, match="the URL"):
        fetch(url)


def test_a_closed_port_is_down():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(Down, match="no connection could be made"):
            fetch(f"http://127.0.0.1:{unused.getsockname()[1]}", allow=["127.0.0.1"], seconds=2)


@pytest.mark.parametrize(
    ("coding", "pack"),
    [
        ("gzip", gzip.compress),
        ("deflate", zlib.compress),
        ("deflate", lambda body: zlib.compress(body, wbits=-15)),
        ("identity", bytes),
    ],
)
def test_the_size_limit_applies_to_the_unpacked_body(coding, pack, monkeypatch):
    monkeypatch.setattr(download, "MAX_BYTES", 1000)
    headers = {"Content_Encoding": coding, "Content_Length": None}
    assert fetch_answer(answer(pack(b"a" * 1000), **headers))["text"] == "a" * 1000
    with pytest.raises(Gone, match="larger than"):
        fetch_answer(answer(pack(b"a" * 1001), **headers))


@pytest.mark.parametrize(
    "start",
    [b"", b"HTTP/1.1 200 OK\r\nSlow: ", answer(Content_Length=9999), answer(Content_Length=None)],
    ids=["status", "headers", "body", "body of unknown length"],
)
def test_a_dripping_server_is_cut_off(start):
    with serving({"/": start}, drips=True) as site:
        began = time.monotonic()
        with pytest.raises(Down, match=r"timed out after 0\.2 seconds"):
            site.fetch(seconds=0.2)
        assert time.monotonic() - began < 3


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the certificate")
def test_https_checks_the_certificate_and_keeps_the_deadline(tmp_path, monkeypatch):
    command = (
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem"
        " -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    )
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    answers = {"/": answer(TEXT), "/slow": answer(Content_Length=None)}
    with serving(answers, tls=tls, drips=True) as site:
        url, allow = f"https://localhost:{site.server_port}", ["127.0.0.1"]
        with pytest.raises(Gone, match="certificate of localhost is not trusted"):
            fetch(url, allow=allow)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
        assert fetch(url, allow=allow)["text"] == TEXT.decode()
        with pytest.raises(Gone, match="mismatch"):
            fetch(url.replace("localhost", "127.0.0.1"), allow=allow)
        with pytest.raises(Down, match="timed out"):
            fetch(f"{url}/slow", allow=allow, seconds=0.2)


def test_importing_the_providers_loads_no_heavy_library():
    heavy = (
        "urllib3 trafilatura lxml pypdf chardet w3lib phonenumbers email_validator pycountry babel"
    )
    script = "import sys, django; django.setup(); import runs.agents; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert set(loaded.split()) & set(heavy.split()) == set()
