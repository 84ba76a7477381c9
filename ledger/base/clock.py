"""The database's clock: the only one that every host shares."""

from datetime import UTC, datetime, timedelta

from django.db import connection
from django.utils import timezone

Duration = timedelta | float


def now() -> datetime:
    if connection.vendor == "sqlite":  # embedded, so its clock is this host's
        return timezone.now()
    with connection.cursor() as cursor:
        cursor.execute("SELECT clock_timestamp()")
        read: datetime = cursor.fetchone()[0]
    return read


def moment(name: str, value: datetime) -> datetime:
    """An option given as a time, which must say its zone."""
    if not isinstance(value, datetime):
        raise ValueError(f"{name} must be a datetime with a time zone, not {value!r}")
    if timezone.is_naive(value):
        raise ValueError(f"{name} has no time zone, so {value} could be any of several moments")
    if not 1970 <= value.year < 3000:
        raise ValueError(f"{name} must lie between the years 1970 and 2999, not in {value.year}")
    return value.astimezone(UTC)


def span(name: str, value: Duration) -> timedelta:
    """An option given in seconds or as a timedelta."""
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 <= seconds < 1e10:
        why = ""
        if type(seconds) in (int, float) and (seconds < 0 or seconds >= 1e10):
            why = ", which is negative" if seconds < 0 else ", which is over 300 years"
        raise ValueError(f"{name} must be a timedelta or a number of seconds, not {value!r}{why}")
    return timedelta(seconds=seconds)
