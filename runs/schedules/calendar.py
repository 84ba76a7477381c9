"""When a schedule fires, what each firing is called, and what its date puts into its input."""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from itertools import dropwhile
from typing import Any
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from runs.models import Schedule

_DATE = re.compile(r"\{(date|yesterday)(?::([^{}]*))?\}")

_UNLIKE_DAYS = (date(1999, 2, 3), date(2030, 11, 25))


def check_cron(line: str) -> str:
    line = " ".join(line.split())
    try:
        if line.count(" ") != 4:
            raise CronSimError("it needs five fields: minute, hour, day, month and weekday")
        next(CronSim(line, datetime.now(UTC)))
    except (CronSimError, ValueError) as error:
        raise ValueError(
            f"{line!r} is not a cron line that can fire, such as 0 2 * * * ({error})."
        ) from None
    except StopIteration:
        raise ValueError(f"{line!r} never fires.") from None
    return line


def in_words(schedule: Schedule) -> str:
    return f"{CronSim(schedule.cron, datetime.now(UTC)).explain()}, {schedule.time_zone}"


def local(schedule: Schedule, moment: datetime) -> datetime:
    return moment.astimezone(ZoneInfo(schedule.time_zone))


def firings_after(schedule: Schedule, moment: datetime) -> Iterator[datetime]:
    """In UTC. A time that a clock change skips fires as the change ends; a doubled one, once."""
    found = (at.astimezone(UTC) for at in CronSim(schedule.cron, local(schedule, moment)))
    return dropwhile(lambda at: at <= moment, found)  # from the second 01:10, 01:30 has been


def unfired(schedule: Schedule, now: datetime, most: int) -> list[datetime]:
    """The latest firings that are due and have not been dealt with, the oldest first."""
    if schedule.next_at is None or schedule.next_at > now:
        return []
    # Looks back further only while too few are found, so a long outage costs no more than a short.
    span = timedelta(minutes=most)
    while True:
        since, due = max(now - span, schedule.next_at - timedelta(seconds=1)), []
        for at in firings_after(schedule, since):
            if at > now:
                break
            due.append(at)
        if len(due) >= most or since < schedule.next_at:
            return due[-most:]
        span *= 8


def slot_of(schedule: Schedule, at: datetime) -> str:
    """A schedule with one time of day has a slot a date, so editing that time can't double one."""
    minute, hour, *_ = schedule.cron.split()
    daily = minute.isdigit() and hour.isdigit()
    return f"{local(schedule, at):{'%Y-%m-%d' if daily else '%Y-%m-%d %H:%M %z'}}"


def day_of_slot(slot: str) -> date:
    return date.fromisoformat(slot[: len("2030-01-02")])


def due_at(schedule: Schedule, at: datetime) -> datetime | None:
    """The first time after the firing that the clock shows `due_by`."""
    if schedule.due_by is None:
        return None
    fired = local(schedule, at)
    day = fired.date() + timedelta(days=schedule.due_by <= fired.time())
    return datetime.combine(day, schedule.due_by, fired.tzinfo).astimezone(UTC)


def check_placeholders(path: str) -> None:
    """Refuses a brace that `dated` would leave in a path, and a format that gives no date."""
    if left := re.search(r"\{[^{}/]*\}?|\}", _DATE.sub("", path)):
        raise ValueError(
            f"{left[0][:40]} is not {{date}} or {{yesterday}}. Write one, with both braces."
        )
    for found in _DATE.finditer(path):
        one, other = (dated(found[0].replace("%%", "_"), day) for day in _UNLIKE_DAYS)
        if one == other or "%" in one:
            raise ValueError(f"{found[0]} gives no date. Write its format like {{date:%Y%m%d}}.")


def has_a_date(text: str) -> bool:
    return bool(_DATE.search(text))


def dated(value: Any, day: date) -> Any:
    """`value` with {date}, {yesterday} and the likes of {date:%Y%m%d} filled in."""

    def fill(found: re.Match[str]) -> str:
        return (day - timedelta(days=found[1] == "yesterday")).strftime(found[2] or "%Y-%m-%d")

    if isinstance(value, dict):
        return {name: dated(item, day) for name, item in value.items()}
    if isinstance(value, list):
        return [dated(item, day) for item in value]
    return _DATE.sub(fill, value) if isinstance(value, str) else value
