import socket
import threading
from ipaddress import ip_address

import pytest

from runs.providers.web import Down, NotAllowed, fetch
from runs.providers.web.addresses import is_allowed, is_public
from tests.runs.providers.test_web_server import answer, serving


@pytest.mark.parametrize(
    "address",
    [
        "127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1",
        "100.64.0.1", "192.0.0.100", "224.0.0.1", "::", "::1", "fe80::1", "fd00::1", "fec0::1",
        "ff0e::1", "::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::10.0.0.1", "2002:a00:1::",
    ],
)  # fmt: skip
def test_addresses_that_are_not_public(address):
    assert not is_public(ip_address(address))


@pytest.mark.parametrize("address", ["172.32.0.1", "2600::1", "64:ff9b::172.32.0.1"])
def test_public_addresses(address):
    assert is_public(ip_address(address))


@pytest.mark.parametrize(
    ("entry", "address", "allowed"),
    [
        ("Wiki.internal", "10.1.2.3", True),
        ("wiki.internal:8080", "10.1.2.3", True),
        ("10.1.2.3", "10.1.2.3", True),
        ("10.1.2.3:8080", "10.1.2.3", True),
        (" 10.0.0.0/8", "10.1.2.3", True),
        ("fd00::/8", "fd00::1", True),
        ("[::1]:8080", "::1", True),
        ("[::1]:80", "::1", False),
        ("10.1.2.3:80", "10.1.2.3", False),
        ("10.0.0.0/16", "10.1.2.3", False),
        ("internal", "10.1.2.3", False),
        ("", "10.1.2.3", False),
    ],
)
def test_allow_entries(entry, address, allowed):
    assert is_allowed("wiki.internal", ip_address(address), 8080, [entry]) is allowed


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_loopback_is_refused_until_it_is_allowed(host):
    with serving({"/": answer(b"private")}) as site:
        url = f"http://{host}:{site.server_port}/"
        with pytest.raises(NotAllowed, match="CHECKPOINTS_FETCH_ALLOW"):
            fetch(url)
        assert site.requests == []
        assert fetch(url, allow=[host])["text"] == "private"


def test_a_redirect_is_checked_like_the_first_url():
    with (
        serving({"/": answer(b"private")}) as private,
        serving({"/": answer(status=302, Location=private.url)}) as allowed,
        pytest.raises(NotAllowed),
    ):
        allowed.fetch()
    assert (len(allowed.requests), private.requests) == (1, [])


def test_the_name_is_resolved_once_and_still_sent_as_the_host(monkeypatch):
    resolve, asked = socket.getaddrinfo, []

    def resolve_to_loopback(host, *args, **kwargs):
        asked.append(host)
        return resolve("127.0.0.1", *args, **kwargs)

    with serving({"/": answer(b"pinned")}) as site:
        monkeypatch.setattr(socket, "getaddrinfo", resolve_to_loopback)
        fetch(f"http://wiki.test:{site.server_port}", allow=["127.0.0.1"])
    assert asked == [b"wiki.test", "127.0.0.1"]
    assert site.requests[0][1]["Host"] == f"wiki.test:{site.server_port}"


def test_a_resolver_that_hangs_or_fails_is_down(monkeypatch):
    may_answer = threading.Event()

    def fail(*args, **kwargs):
        may_answer.wait(10)
        raise socket.gaierror

    monkeypatch.setattr(socket, "getaddrinfo", fail)
    with pytest.raises(Down, match="timed out"):
        fetch("http://wiki.test", seconds=0.05)
    may_answer.set()
    with pytest.raises(Down, match=r"wiki\.test could not be resolved"):
        fetch("http://wiki.test")
