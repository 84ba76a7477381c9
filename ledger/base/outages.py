"""Work that is finished exists only in this process, so its commit waits out a lost connection."""

import time
from collections.abc import Callable
from typing import TypeVar

from django.db import (
    Error,
    InterfaceError,
    InternalError,
    OperationalError,
    connection,
    transaction,
)

T = TypeVar("T")

# For a database that answers, but with an error such as a full disk or a lock that timed out.
TRIES = 6
LONGEST_PAUSE_SECONDS = 1


def surely(write: Callable[[], T], alive: Callable[[], None]) -> T:
    """`write` must be safe to repeat, since a commit may stand although its answer was lost.

    `alive` is called before each pause, to tell the supervisor that this process is not stuck.
    """
    refusals, pause = 0, 0.0
    while True:
        try:
            return write()
        except Error as error:
            refusals += not is_lost(error)
            if not may_pass(error) or connection.in_atomic_block or refusals >= TRIES:
                raise
            connection.close()
        alive()
        time.sleep(pause)
        pause = min(pause * 2 + 0.05, LONGEST_PAUSE_SECONDS)


def after_commit(job: Callable[[], object]) -> None:
    """For work that a periodic job makes up for. It can't fail the caller, nor log an outage."""

    def unless_lost() -> None:
        try:
            job()
        except Error as error:
            if not is_lost(error):
                raise
            connection.close()

    transaction.on_commit(unless_lost, robust=True)


def may_pass(error: BaseException) -> bool:
    """Whether the database failed in a way that says nothing against trying again."""
    return isinstance(error, InterfaceError | OperationalError) or is_lost(error)


def is_lost(error: BaseException) -> bool:
    """Whether the connection failed, and not the statement. SQLite has none to lose."""
    code = getattr(error.__cause__, "sqlstate", None) or "08"
    if isinstance(error, InternalError):  # as the driver classes a session ended for being idle
        return code == "25P03"
    # Classes 08 and 57P are of connections and shutdowns, and 53300 refuses a session.
    return (
        isinstance(error, InterfaceError | OperationalError)
        and connection.vendor == "postgresql"
        and code.startswith(("08", "57P", "53300"))
    )
