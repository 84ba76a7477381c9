"""Lets a process's many threads share a few connections, each held only while it is in use.

Django's own pool keeps a connection for a thread until that closes it, so a run would hold one
all through its wait for a provider. Here a thread borrows one for a cursor or a transaction.
"""

import os
import select
import socket
import sqlite3
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any

from django.db import DEFAULT_DB_ALIAS, OperationalError, connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.utils import CursorWrapper

STUCK_SECONDS = 0.1
# Told of each wait for a connection. A step's own threads inherit it with their context.
waited = ContextVar[Callable[[float], None]]("waited", default=lambda seconds: None)


def has_ended(raw: Any) -> bool:
    """Whether PostgreSQL has closed an idle connection. It takes no round trip to tell."""
    import psycopg

    try:
        waiting = select.poll()
        waiting.register(raw.pgconn.socket, select.POLLIN)
        while waiting.poll(0):
            raw.pgconn.consume_input()
    except psycopg.OperationalError:
        return True
    return False


def free_its_cursor(error: BaseException) -> None:
    """For a failed BEGIN on SQLite, whose cursor Django leaves open in the error's frames.

    The collector may free it on any thread, and on Python 3.11 that waits for the connection. If
    that thread has the write lock, and the connection is waiting for it, every writer stalls.
    """
    traceback.clear_frames(error.__traceback__)


@dataclass
class _Place:
    raw: Any = None  # opened when it is first needed
    broken: bool = False


class ConnectionPool:
    def __init__(self, size: int, extra: int = 0) -> None:
        """While none comes back, up to `extra` more are opened, so a few hogs hold nobody up."""
        self.waiters: set[object] = set()
        self._size, self._most = size, size + extra
        self._free = SimpleQueue[_Place]()
        # A forked child opens its own, and keeps its parent's from being closed.
        self._inherited = list[object]()
        os.register_at_fork(after_in_child=self._start_anew)
        self._start_anew()

    def _start_anew(self) -> None:
        self._inherited.append(self._free)
        self._free, self._lock = SimpleQueue(), threading.Lock()
        self._places, self._moved_at = self._size, 0.0
        for _ in range(self._size):
            self._free.put(_Place())

    def take(self, waited: Callable[[float], None]) -> _Place:
        self.waiters.add(waiter := object())
        try:
            while True:
                with suppress(Empty):
                    return self._free.get(timeout=STUCK_SECONDS)
                waited(STUCK_SECONDS)
                with self._lock:
                    now = time.monotonic()
                    if self._places < self._most and now - self._moved_at >= STUCK_SECONDS:
                        self._places, self._moved_at = self._places + 1, now
                        return _Place()
        finally:
            self.waiters.remove(waiter)

    def give(self, place: _Place) -> None:
        with self._lock:
            self._moved_at = time.monotonic()
            spare = self._places > self._size and not self._free.empty()
            self._places -= spare
        if not spare:
            self._free.put(place)
        elif place.raw is not None:
            place.raw.close()

    def close_idle(self) -> None:
        with suppress(Empty):
            for _ in range(self._free.qsize()):
                place = self._free.get_nowait()
                if place.raw is not None:
                    place.raw.close()
                self._free.put(_Place())


class Pooled(BaseDatabaseWrapper):
    """Goes in front of the backend's own class. Between uses, `connection` is None."""

    source: ConnectionPool  # what it borrows from next

    _borrowed: tuple[ConnectionPool, _Place] | None = None
    _users = 0

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.cursors: set[object] = set()  # a mark for each that is open
        self.get_connection_params()  # in which SQLite's backend reads its options

    def hold(self) -> None:
        self._users += 1

    def let_go(self) -> None:
        self._users -= 1
        self._give_back_if_idle()

    def ensure_connection(self) -> None:
        if self.connection is not None or self.in_atomic_block:
            super().ensure_connection()
            return
        place = self.source.take(waited.get())
        self._borrowed = self.source, place
        if place.raw is not None and not (self.vendor == "postgresql" and has_ended(place.raw)):
            self.connection, self.autocommit = place.raw, True
            self.closed_in_transaction = self.needs_rollback = False
            return
        self._users += 1
        try:
            super().ensure_connection()
        except BaseException:
            self._close()
            self.connection = None
            raise
        finally:
            self._users -= 1
        place.raw, self.health_check_enabled = self.connection, False

    def get_autocommit(self) -> bool:
        return self.connection is None or self.autocommit

    def set_autocommit(self, autocommit: bool, *args: Any, **kwargs: Any) -> None:
        self.hold()
        before = set(self.cursors)
        try:
            super().set_autocommit(autocommit, *args, **kwargs)
        except OperationalError as error:
            free_its_cursor(error)
            raise
        finally:
            self.cursors &= before  # Django never closes the one for SQLite's BEGIN
            self.let_go()

    def run_and_clear_commit_hooks(self) -> None:
        """`set_autocommit` calls this. A hook may be slow, so the connection goes back first."""
        self.let_go()
        try:
            super().run_and_clear_commit_hooks()
        finally:
            self.hold()

    def _cursor(self, name: str | None = None) -> Any:
        self.hold()
        try:
            return _Held(super()._cursor(name), self)  # type: ignore[misc]
        finally:
            self.let_go()

    def check_not_broken(self) -> None:
        if self._borrowed and self._borrowed[1].broken:
            raise OperationalError("The connection was broken off, since its step had overrun.")

    def _close(self) -> None:
        try:
            super()._close()  # type: ignore[misc]
        finally:
            self.cursors.clear()
            if self._borrowed:
                (pool, _), self._borrowed = self._borrowed, None
                pool.give(_Place())

    def _give_back_if_idle(self) -> None:
        in_use = self._users or self.cursors
        if not self._borrowed or in_use or self.in_atomic_block or not self.autocommit:
            return
        (pool, place), self._borrowed, self.connection = self._borrowed, None, None
        # Raw SQL may have begun a transaction that Django knows nothing of.
        raw, on_sqlite = place.raw, self.vendor == "sqlite"
        if place.broken or (raw.in_transaction if on_sqlite else raw.pgconn.transaction_status):
            raw.close()
            place = _Place()
        pool.give(place)

    def use(self, source: ConnectionPool) -> None:
        self._give_back_if_idle()
        self.source = source

    @property
    def is_idle(self) -> bool:
        return self._borrowed is None and not self._users and not self.in_atomic_block

    def __del__(self) -> None:
        with suppress(Exception):  # its thread has ended in the middle of a use
            self._close()

    def break_off(self) -> None:
        """From another thread: frees the locks of this one, which has overrun."""
        if (borrowed := self._borrowed) is None:
            return
        # Marked before the second look, so it can't pass to another thread and then be broken.
        borrowed[1].broken, raw = True, borrowed[1].raw
        if self._borrowed is not borrowed:
            return
        with suppress(Exception):  # it may be closing just now
            if isinstance(raw, sqlite3.Connection):
                raw.interrupt()
                raw.rollback()
            else:
                with socket.socket(fileno=os.dup(raw.pgconn.socket)) as duplicate:
                    duplicate.shutdown(socket.SHUT_RDWR)


class _Held(CursorWrapper):
    """A cursor, whose connection is kept until it is closed or dropped."""

    def __init__(self, inner: CursorWrapper, database: Pooled) -> None:
        self.cursor, self.db, self._holder = inner, database, database
        self._mark, self._thread = object(), threading.get_ident()
        database.cursors.add(self._mark)

    def execute(self, sql: Any, params: Any = None) -> Any:
        self._holder.check_not_broken()
        return self.cursor.execute(sql, params)

    def executemany(self, sql: Any, param_list: Any) -> Any:
        self._holder.check_not_broken()
        return self.cursor.executemany(sql, param_list)

    def close(self) -> None:
        if self._mark in self._holder.cursors:
            self._holder.hold()
            try:
                self._holder.cursors.discard(self._mark)
                self.cursor.close()
            finally:
                self._holder.let_go()

    def __del__(self) -> None:
        if threading.get_ident() == self._thread:
            with suppress(Exception):
                self.close()
        else:  # the collector may run on any, and the connection then goes back at its next use
            self._holder.cursors.discard(self._mark)


def share_connections(pool: ConnectionPool) -> None:
    """From now on, each thread of this process borrows its default connection from `pool`."""
    usual, create = connections[DEFAULT_DB_ALIAS], connections.create_connection
    usual.close()
    pooled = type("DatabaseWrapper", (Pooled, type(usual)), {"source": pool})
    connections.create_connection = (  # type: ignore[method-assign]
        lambda alias: (
            pooled(usual.settings_dict, alias) if alias == DEFAULT_DB_ALIAS else create(alias)
        )
    )
    del connections[DEFAULT_DB_ALIAS]
