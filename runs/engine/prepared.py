"""Executes a hot statement. On PostgreSQL it is planned once, and keeps a cursor of its own."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper

from runs.engine.pooling import Pooled, has_ended


def execute(statement: str, parameters: dict[str, Any]) -> Sequence[Any]:
    database = connections[DEFAULT_DB_ALIAS]
    watched = database.queries_logged or database.execute_wrappers
    on_sqlite = database.vendor == "sqlite"
    if on_sqlite and not watched and database.in_atomic_block and not isinstance(database, Pooled):
        database.validate_no_broken_transaction()
        with database.wrap_database_errors:  # Django's cursor costs more than the statement
            return list(database.connection.execute(_for_sqlite(statement), parameters))
    if on_sqlite or watched:
        with database.cursor() as cursor:
            cursor.execute(statement, parameters)
            return list(cursor.fetchall())
    if not isinstance(database, Pooled):
        idle = database.connection is not None and database.autocommit
        if idle and has_ended(database.connection):  # as it may have during a long step
            database.close()
        return _prepared(database, statement, parameters)
    database.hold()
    try:
        return _prepared(database, statement, parameters)
    finally:
        database.let_go()


@cache
def _for_sqlite(statement: str) -> str:
    return statement % {name: f":{name}" for name in re.findall(r"%\((\w+)\)s", statement)}


def _prepared(
    database: BaseDatabaseWrapper, statement: str, parameters: dict[str, Any]
) -> Sequence[Any]:
    if database.connection is None:
        database.ensure_connection()
    database.validate_no_broken_transaction()
    # psycopg looks its adapters up again whenever a cursor's statement changes.
    cursors = vars(database.connection).setdefault("checkpoints_cursors", {})
    with database.wrap_database_errors:
        if statement not in cursors:
            from django.db.backends.postgresql.base import ServerBindingCursor

            cursors[statement] = ServerBindingCursor(database.connection)  # type: ignore[call-arg]
        rows: Sequence[Any] = cursors[statement].execute(statement, parameters).fetchall()
    if len(rows) > 100:  # a cursor holds on to its last result, which may be large
        cursors.pop(statement).close()
    return rows


@contextmanager
def turn_to_write() -> Iterator[None]:
    """Waits for SQLite's write lock, or for a pooled connection, and keeps it meanwhile."""
    database = connections[DEFAULT_DB_ALIAS]
    if database.vendor == "sqlite":
        with transaction.atomic(savepoint=False):
            yield
    elif isinstance(database, Pooled):
        database.hold()
        try:
            database.ensure_connection()
            yield
        finally:
            database.let_go()
    else:
        yield
