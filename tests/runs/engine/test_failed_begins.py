"""A BEGIN that found SQLite locked leaves nothing for the collector to wait on."""

import gc
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from django.db import OperationalError, connection

from runs.engine import claims
from runs.workers.claiming import claim_promptly
from tests.runs.engine.test_pooling import begin, pooled  # noqa: F401


@pytest.fixture(autouse=True)
def collector_is_off():
    gc.disable()
    yield
    gc.enable()


def collect_and_let_it_write(writer, waiter):
    """Collects on the thread that has the write lock, while `waiter` waits for that lock."""
    waiting = threading.Event()
    waiter.execute("PRAGMA busy_timeout = 20000").close()
    waiter.set_trace_callback(lambda _: waiting.set())
    with ThreadPoolExecutor(1) as thread:
        asked = thread.submit(waiter.execute, "BEGIN IMMEDIATE")
        assert waiting.wait(20)
        gc.collect()
        writer.rollback()
        asked.result()
    return waiter.in_transaction


def test_a_claim_that_missed_the_lock_cannot_stall_the_next_writer(database):
    if connection.vendor != "sqlite":
        return
    with closing(sqlite3.connect(connection.settings_dict["NAME"])) as writer, closing(connection):
        writer.execute("BEGIN IMMEDIATE")
        connection.cursor().execute("PRAGMA busy_timeout = 10").close()
        with suppress(OperationalError):
            claim_promptly(claims.Takes("default"), "worker", 1)

        assert collect_and_let_it_write(writer, connection.connection)


def test_a_pooled_begin_that_timed_out_cannot_stall_the_next_writer(pooled):  # noqa: F811
    with pooled.cursor():
        raw = pooled.connection
    with closing(sqlite3.connect(pooled.settings_dict["NAME"])) as writer, closing(raw):
        writer.execute("BEGIN IMMEDIATE")
        with suppress(OperationalError):
            begin(pooled)

        assert collect_and_let_it_write(writer, raw)
