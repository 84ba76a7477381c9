"""A connection is used again only where its loss could do no harm."""

import os
import select
import socket
from datetime import UTC, datetime, timedelta

import pytest

from ledger.actions import Call
from runs.providers import http, idle
from runs.providers.stripe.api import connected
from tests.support.provider import DROP, Handler, Provider
from tests.support.threads import at_once


class KeepAlive(Handler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.server.accepted.append(self.connection)

    def serve(self, name, act):
        self.close_connection = DROP in self.server.faults[name]
        super().serve(name, act)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(idle, "KEPT_SECONDS", 60)
    with Provider() as server:
        server.RequestHandlerClass, server.accepted = KeepAlive, []
        yield server
        while kept := http._idle.take(address(server)):
            kept.close()


def address(server):
    return "http", server.url.removeprefix("http://")


def send(server, key, dedupes=True):
    call = Call(key, "1042", {}, datetime.now(UTC) + timedelta(seconds=10))
    return http.HttpProvider("payment", f"{server.url}/payment", "", dedupes).send(call)


@pytest.mark.parametrize(("dedupes", "connections"), [(True, 1), (False, 2)])
def test_only_a_send_with_a_key_uses_a_kept_connection(server, dedupes, connections):
    assert [send(server, "a"), send(server, "b", dedupes)] == ["id-1", "id-2"]
    assert len(server.accepted) == connections


def test_a_connection_that_was_closed_while_idle_leaves_no_doubt(server):
    send(server, "a")
    server.accepted[0].shutdown(socket.SHUT_RDWR)
    kept = http._idle.take(address(server))
    assert select.select([kept.sock], [], [], 10)[0]
    http._idle.keep(address(server), kept)

    assert send(server, "b") == "id-2"


def test_a_connection_is_kept_only_briefly(server, monkeypatch):
    send(server, "a")
    monkeypatch.setattr(idle, "KEPT_SECONDS", 0)
    send(server, "b")

    assert len(server.accepted) == 2


def test_a_kept_connection_that_drops_leaves_doubt_and_nothing_is_resent(server):
    send(server, "a")
    server.fail("payment", DROP)

    with pytest.raises(ConnectionError):
        send(server, "b")
    assert (server.keys("payment"), len(server.accepted)) == (["a", "b"], 1)


def test_each_thread_gets_its_own_answers(server, database):
    def sends():
        return {key: send(server, key) for key in (os.urandom(8).hex() for _ in range(10))}

    answers = {key: said for each in at_once(8, sends) for key, said in each.items()}

    assert answers == {each["key"]: each["id"] for each in server.effects}
    assert len(server.accepted) <= 8


def test_a_child_process_inherits_no_connection(server):
    send(server, "a")
    if not (child := os.fork()):
        os._exit(http._idle.take(address(server)) is not None)

    assert os.waitpid(child, 0)[1] == 0


def test_stripes_session_is_kept_but_never_shared(server):
    given = "sk_test", server.url, datetime.now(UTC)
    with connected(*given) as first:
        pass
    with connected(*given) as second, connected(*given) as beside:
        assert first.session is second.session is not beside.session
