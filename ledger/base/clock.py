"""The database's clock: the only one that every host shares."""

from datetime import datetime, timedelta

from django.db import connection
from django.utils import timezone

Duration = timedelta | float


def now() -> datetime:
    if connection.vendor == "sqlite":  # embedded, so its clock is this host's
        return timezone.now()
    with connection.cursor() as cursor:
        cursor.execute("SELECT clock_timestamp()")
        moment: datetime = cursor.fetchone()[0]
    return moment


def span(name: str, value: Duration) -> timedelta:
    """An option given in seconds or as a timedelta."""
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 <= seconds < 1e10:
        raise ValueError(f"{name} must be a timedelta or a number of seconds, not {value!r}")
    return timedelta(seconds=seconds)
