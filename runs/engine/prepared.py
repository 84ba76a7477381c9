"""Executes a hot statement. On PostgreSQL it is planned once, and keeps a cursor of its own."""

import threading
from collections.abc import Sequence
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.utils import CursorWrapper


class _Kept(threading.local):
    connection: object = None
    cursors: dict[str, CursorWrapper]


_kept = _Kept()


def execute(statement: str, parameters: dict[str, Any]) -> Sequence[Any]:
    database = connections[DEFAULT_DB_ALIAS]
    if database.vendor == "sqlite" or database.queries_logged:
        with database.cursor() as cursor:
            cursor.execute(statement, parameters)
            return list(cursor.fetchall())
    cursor = _cursor_for(statement, database)
    cursor.execute(statement, parameters)
    rows: Sequence[Any] = cursor.fetchall()
    if len(rows) > 1:  # a cursor holds on to its last result, which may be large
        _kept.cursors.pop(statement).close()
    return rows


def _cursor_for(statement: str, database: BaseDatabaseWrapper) -> CursorWrapper:
    """psycopg looks its adapters up again whenever a cursor's statement changes."""
    database.close_if_health_check_failed()
    if database.connection is None:
        database.ensure_connection()
    if _kept.connection is not database.connection:
        _kept.connection, _kept.cursors = database.connection, {}
    if statement not in _kept.cursors:
        from django.db.backends.postgresql.base import ServerBindingCursor

        with database.wrap_database_errors:
            bound = ServerBindingCursor(database.connection)  # type: ignore[call-arg]
        _kept.cursors[statement] = database.make_cursor(bound)  # type: ignore[arg-type]
    return _kept.cursors[statement]
