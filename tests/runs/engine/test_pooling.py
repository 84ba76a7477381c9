"""A pooled connection always goes back, and one that is broken off writes nothing more."""

import gc
import sqlite3

import pytest
from django.db import OperationalError, connection
from django.db.backends.sqlite3.base import DatabaseWrapper

from runs.engine.pooling import ConnectionPool, Pooled
from tests.support.threads import at_once


@pytest.fixture
def pooled(tmp_path, django_db_blocker):
    options = {"transaction_mode": "IMMEDIATE", "timeout": 0.05}
    config = connection.settings_dict | {"NAME": str(tmp_path / "db"), "OPTIONS": options}
    kind = type("Wrapper", (Pooled, DatabaseWrapper), {"source": ConnectionPool(1)})
    with django_db_blocker.unblock():
        yield kind(config, "pooled")


def begin(database):
    database.set_autocommit(False, force_begin_transaction_with_broken_autocommit=True)


def test_a_begin_that_times_out_gives_it_back(pooled):
    writer = sqlite3.connect(pooled.settings_dict["NAME"])
    writer.execute("BEGIN IMMEDIATE")
    with pytest.raises(OperationalError, match="locked") as kept:
        begin(pooled)
    assert (kept.traceback is not None, pooled.is_idle) == (True, True)


def test_a_cursor_that_is_collected_on_another_thread_does_not_keep_it(pooled):
    held = [pooled.cursor()]
    assert not pooled.is_idle
    at_once(1, lambda: (held.clear(), gc.collect()))
    pooled.use(pooled.source)
    assert pooled.is_idle


def test_one_that_is_broken_off_is_rolled_back_and_refuses_more(pooled):
    pooled.cursor().execute("CREATE TABLE notes (n)")
    begin(pooled)
    pooled.cursor().execute("INSERT INTO notes VALUES (1)")

    at_once(1, pooled.break_off)

    with pytest.raises(OperationalError, match="broken off"):
        pooled.cursor().execute("INSERT INTO notes VALUES (2)")
    other = sqlite3.connect(pooled.settings_dict["NAME"], timeout=0)
    other.execute("BEGIN IMMEDIATE")
    assert other.execute("SELECT * FROM notes").fetchall() == []
