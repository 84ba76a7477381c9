"""Behind a pooler such as PgBouncer, a session keeps nothing from one transaction to the next."""

from django.db.backends.base.base import BaseDatabaseWrapper

# By alias. It is asked once, and a forked process inherits the answer.
_is_pooled: dict[str, bool] = {}


def allow_for_a_pooler(connection: BaseDatabaseWrapper, **_: object) -> None:
    """A pooler makes up the process ID that it gives a client, so it isn't the server's own."""
    if connection.vendor != "postgresql":
        return
    session = connection.connection
    if connection.alias not in _is_pooled:
        with connection.wrap_database_errors:
            (pid,) = session.execute("SELECT pg_backend_pid()", prepare=False).fetchone()
        _is_pooled[connection.alias] = pid != session.info.backend_pid
    if _is_pooled[connection.alias]:
        session.prepare_threshold = connection.settings_dict["OPTIONS"]["prepare_threshold"] = None
        connection.settings_dict["DISABLE_SERVER_SIDE_CURSORS"] = True
