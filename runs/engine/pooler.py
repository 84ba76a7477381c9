"""Recognises a pooler such as PgBouncer, behind which a session keeps nothing."""

from django.db.backends.base.base import BaseDatabaseWrapper


def is_behind_a_pooler(connection: BaseDatabaseWrapper) -> bool:
    """A pooler makes up the process ID that it gives a client, so it isn't the server's own."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()")
        return bool(cursor.fetchone()[0] != connection.connection.info.backend_pid)
