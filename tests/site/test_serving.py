"""`serve` behind a pooler or a proxy, and under uploads that are many or too large."""

import http.client
import os
import re
import secrets
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from types import SimpleNamespace

import psycopg
import pytest
from django.conf import settings
from django.db import OperationalError, connection

from runs.engine import InvalidInput
from runs.engine.batches import spool
from runs.engine.batches.uploads import take_snapshot
from runs.models import Snapshot, Token
from tests.support.inline import order
from tests.support.postgres import free_port
from tests.support.waiting import reaches, until

STUCK_UPLOADS = """
from checkpoints_site.settings import *
MIDDLEWARE = ["stuck.middleware", *MIDDLEWARE]

def middleware(respond):
    def stuck(request):
        if request.method == "POST":
            print("Reading a file", flush=True)
            open("gate").close()
        return respond(request)
    return stuck
"""


def serve(processes, workers=0, **env):
    host = processes.spawn("serve", "--port", 0, "--workers", workers, **env)
    said = until(lambda: re.search(r"is at \S+:(\d+)/", host.log.read_text()), host.log.read_text)
    host.port = int(said[1])
    return host


def ask(host, path, body=None, source="127.0.0.1", headers={}):  # noqa: B006
    with closing(http.client.HTTPConnection("127.0.0.1", host.port, 20, (source, 0))) as server:
        server.request("POST" if body else "GET", path, body, headers)
        return server.getresponse().status


@pytest.fixture
def pgbouncer(only_postgres):
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        pytest.skip("PgBouncer is not installed")
    port, config = free_port(), Path(only_postgres.folder, "pgbouncer.ini")
    config.write_text(
        f"[databases]\ncheckpoints = host=127.0.0.1 port={only_postgres.port} user=postgres\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = any\npool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n"
    )

    def listens():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen([program, "-q", config], user=only_postgres.user) as pooler:
        try:
            until(listens)
            yield f"postgres://postgres@127.0.0.1:{port}/checkpoints"
        finally:
            pooler.kill()


@pytest.mark.thorough
def test_serve_starts_twice_behind_pgbouncer_with_no_setting(pgbouncer, processes):
    hosts = [serve(processes, workers, DATABASE_URL=pgbouncer) for workers in (0, 1)]
    for run in [order(order_id=str(number)) for number in range(8)]:
        assert reaches(run, "succeeded").attempt == 1
    assert not any("prepared statement" in host.log.read_text() for host in hosts)
    with connection.cursor() as cursor:
        cursor.execute("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'")
        assert cursor.fetchone() == (0,)
    with psycopg.connect(pgbouncer, autocommit=True, prepare_threshold=None) as pooled:
        for _ in range(30):  # it goes round its three connections
            assert not pooled.execute("SELECT pg_listening_channels()").fetchall()


def test_the_proxy_may_be_a_network_and_anything_else_is_refused_by_name(processes):
    host = serve(processes, CHECKPOINTS_URL="https://localhost", CHECKPOINTS_PROXY="127.0.0.0/30")
    forwarded = {"X-Forwarded-Proto": "https"}
    assert ask(host, "/", source="127.0.0.2", headers=forwarded) == 302  # to sign in
    assert ask(host, "/", source="127.0.0.9", headers=forwarded) == 301  # to HTTPS
    assert "CHECKPOINTS_PROXY must be" in processes.run("list", CHECKPOINTS_PROXY="nginx").stderr


def test_six_uploads_leave_the_pages_answering(processes, tmp_path):
    (tmp_path / "stuck.py").write_text(STUCK_UPLOADS)
    os.mkfifo(tmp_path / "gate")
    path = f"{tmp_path}:{processes.env['PYTHONPATH']}"
    host = serve(processes, DJANGO_SETTINGS_MODULE="stuck", PYTHONPATH=path)
    with ThreadPoolExecutor(6) as senders:
        sent = [senders.submit(ask, host, "/start/x/", b"a" * 100_000) for _ in range(6)]
        until(lambda: host.log.read_text().count("Reading a file") >= 2)
        assert [ask(host, path) for path in ("/health", "/") * 3] == [503, 302] * 3
        with open(tmp_path / "gate", "w"):
            assert [each.result() for each in sent] == [302] * 6


@pytest.mark.usefixtures("database")
def test_a_file_that_does_not_fit_takes_no_space(tmp_path, monkeypatch):
    if connection.vendor != "sqlite":
        return
    file = tmp_path / "large.csv"
    file.write_text("name\n" + "".join(f"{secrets.token_hex(200)}\n" for _ in range(5000)))
    stored = Path(settings.DATABASES["default"]["NAME"])

    def size():
        return sum(each.stat().st_size for each in stored.parent.glob(f"{stored.name}*"))

    before, disk = size(), SimpleNamespace(total=5_000_000, free=1_200_000)
    monkeypatch.setattr(spool.shutil, "disk_usage", lambda _: disk)

    def fills():
        disk.free -= 110_000  # about a chunk

    with pytest.raises(InvalidInput, match="no room for this file"):
        take_snapshot(file, on_progress=fills)
    assert (Snapshot.objects.count(), size() - before < 100_000) == (0, True)


def test_metrics_answer_when_nothing_can_be_written(operator):
    bearer = {"Authorization": f"Bearer {Token.issue('monitor', ['metrics'], [], 'ada')}"}

    def full(execute, statement, *rest):
        if not statement.startswith("SELECT"):
            raise OperationalError("database or disk is full")
        return execute(statement, *rest)

    with connection.execute_wrapper(full):
        assert operator.get("/metrics", headers=bearer).status_code == 200
