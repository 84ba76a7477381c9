"""PostgreSQL's row locks: limits for the transaction in hand, and the way out of a deadlock."""

from collections.abc import Callable
from functools import partial, wraps
from typing import ParamSpec, TypeVar

from django.conf import settings
from django.db import OperationalError, connection, transaction

P = ParamSpec("P")
T = TypeVar("T")

DEADLOCK_RETRIES = 4


def idle_limit() -> str:
    return f"{max(settings.CHECKPOINTS_LEASE_SECONDS, 2) * 1000:.0f}ms"


def expire_if_idle() -> None:
    """So that its locks don't outlast the lease of a host that freezes or vanishes in it."""
    _set("idle_in_transaction_session_timeout", idle_limit())


def wait_briefly() -> None:
    """So that one row held by a frozen host can't stop the care of the rest."""
    expire_if_idle()
    _set("lock_timeout", "250ms")


def is_timeout(error: Exception) -> bool:
    return _code(error) == "55P03"


def atomic_with_retries(write: Callable[P, T]) -> Callable[P, T]:
    """`transaction.atomic`, begun again if it was rolled back to end a deadlock.

    No order of ours rules one out where several runs are locked, since a project's own transaction
    may signal them in any order. Inside another transaction, that one has to begin again.
    """
    once = transaction.atomic(write)

    @wraps(write)
    def retrying(*args: P.args, **kwargs: P.kwargs) -> T:
        for _ in range(0 if connection.in_atomic_block else DEADLOCK_RETRIES):
            committed: list[bool] = []
            try:
                with transaction.atomic():
                    transaction.on_commit(partial(committed.append, True))
                    return write(*args, **kwargs)
            except OperationalError as error:
                if committed or not is_deadlock(error):  # a hook's error comes after the commit
                    raise
        return once(*args, **kwargs)

    return retrying


def is_deadlock(error: OperationalError) -> bool:
    return _code(error) == "40P01"


def _code(error: Exception) -> str | None:
    return getattr(error.__cause__, "sqlstate", None)


def _set(name: str, value: str) -> None:
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT set_config(%s, %s, true)", [name, value])
