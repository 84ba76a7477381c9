"""Recognises a pooler such as PgBouncer, behind which a session keeps nothing.

The standalone site imports this before the models are loaded, so it must import none.
"""

from django.db.backends.base.base import BaseDatabaseWrapper


def is_behind_a_pooler(connection: BaseDatabaseWrapper) -> bool:
    """A pooler makes up the process ID that it gives a client, so it isn't the server's own."""
    connection.ensure_connection()
    session = connection.connection
    with connection.wrap_database_errors:
        (pid,) = session.execute("SELECT pg_backend_pid()", prepare=False).fetchone()
    return bool(pid != session.info.backend_pid)
