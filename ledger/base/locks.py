"""Limits on PostgreSQL's row locks, for the transaction in hand."""

from django.conf import settings
from django.db import connection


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
    return getattr(error.__cause__, "sqlstate", None) == "55P03"


def _set(name: str, value: str) -> None:
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT set_config(%s, %s, true)", [name, value])
