"""Tells the keeper that a run may have come due, so that it need not keep asking."""

from typing import Any

from django.db import connection

from runs.workers.pooler import is_behind_a_pooler

# A trigger on the runs' table notifies it, whoever writes the row.
CHANNEL = "checkpoints_due"


class Changes:
    """It may miss some, as behind PgBouncer, so the keeper still asks now and then."""

    def __init__(self) -> None:
        self._raw: Any = None
        self._heard = False
        self._version: int = -1

    def sockets(self) -> list[int]:
        """Those to wait on."""
        listening = connection.vendor == "postgresql" and self._raw is connection.connection
        return [self._raw.pgconn.socket] if listening and self._raw and not self._raw.closed else []

    def any(self) -> bool:
        """Whether there have been any since it was last asked."""
        if connection.vendor == "sqlite":
            with connection.cursor() as cursor:  # it is read from shared memory
                cursor.execute("PRAGMA data_version")
                before, self._version = self._version, int(cursor.fetchone()[0])
            return before != self._version
        if not self.sockets():
            self._listen()
        with connection.wrap_database_errors:
            self._raw.pgconn.consume_input()
            while self._raw.pgconn.notifies():
                self._heard = True
        heard, self._heard = self._heard, False
        return heard

    def _listen(self) -> None:
        # A pooler would be left with the subscription, and log a warning for each run.
        if not is_behind_a_pooler(connection):
            with connection.cursor() as cursor:
                cursor.execute(f"LISTEN {CHANNEL}")
        self._raw, self._heard = connection.connection, True
        # For one that arrives during a query.
        self._raw.add_notify_handler(lambda _: setattr(self, "_heard", True))
