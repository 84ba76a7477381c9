"""Behind a pooler such as PgBouncer, a session keeps nothing from one transaction to the next."""

from django.db.backends.base.base import BaseDatabaseWrapper

from runs.workers.pooler import is_behind_a_pooler

# By alias. It is asked once, and a forked process inherits the answer.
_is_pooled: dict[str, bool] = {}


def allow_for_a_pooler(connection: BaseDatabaseWrapper, **_: object) -> None:
    if connection.vendor != "postgresql":
        return
    if connection.alias not in _is_pooled:
        _is_pooled[connection.alias] = is_behind_a_pooler(connection)
    if _is_pooled[connection.alias]:
        connection.connection.prepare_threshold = None
        connection.settings_dict["OPTIONS"]["prepare_threshold"] = None
        connection.settings_dict["DISABLE_SERVER_SIDE_CURSORS"] = True
