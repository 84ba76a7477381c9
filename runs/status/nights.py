"""A schedule's nights as people see them. A night with no run is derived, so it needs no worker."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from cronsim import CronSimError
from django.db.models import QuerySet

from runs.models import Night, Run, Schedule, State
from runs.models.run import BULKY
from runs.models.states import TROUBLED
from runs.schedules import calendar
from runs.status.batch import BatchProgress

# Schedules are looked at every second, so this is more than any running host needs.
PROMPT = timedelta(seconds=10)
NOT_STARTED = "unstarted"


@dataclass(frozen=True)
class NightRow:
    night: Night
    now: datetime

    @property
    def run(self) -> Run | None:
        return self.night.run

    @property
    def state(self) -> str:
        if self.run:
            return "stalled" if self.run.is_stalled(self.now) else self.run.state
        return self.night.state

    @property
    def label(self) -> str:
        return {NOT_STARTED: "Never started", "held": "Held back"}.get(self.state, self.state)

    @property
    def is_amiss(self) -> bool:
        return self.state in (NOT_STARTED, Night.State.MISSED, Night.State.HELD, *TROUBLED)

    @property
    def sentence(self) -> str:
        if self.state == NOT_STARTED:
            return "It was due, and has no run: nothing is running to start it."
        reason = self.night.reason
        return f"{reason[:1].upper()}{reason[1:]}." if reason else ""

    @property
    def stamp(self) -> int:
        return int(self.night.at.timestamp())

    @property
    def seconds(self) -> float | None:
        """The time that it has spent working."""
        return self.run.work_seconds if self.run else None

    @property
    def done(self) -> int:
        return self.run.records_done - self.run.records_rejected if self.run else 0

    @property
    def was_late(self) -> bool:
        due, run = self.night.due_at, self.run
        if not due or not run or run.state == State.CANCELLED:
            return False
        return (run.changed_at if run.is_final else self.now) > due


def with_runs(nights: QuerySet[Night]) -> QuerySet[Night]:
    return nights.select_related("run", "schedule").defer(*(f"run__{name}" for name in BULKY))


def never_started(schedule: Schedule, now: datetime, most: int) -> list[Night]:
    """Unsaved rows for the firings that no host has come to."""
    try:
        firings = calendar.unfired(schedule, now - PROMPT, most)
        due = {calendar.slot_of(schedule, at): at for at in firings}
    except (KeyError, ValueError, CronSimError):  # this host can't read its zone or its cron line
        due = {f"{schedule.next_at:%F}": schedule.next_at or now}
    known = set(schedule.nights.filter(slot__in=due).values_list("slot", flat=True)) if due else ()
    return [
        Night(schedule=schedule, slot=slot, at=at, state=NOT_STARTED)
        for slot, at in due.items()
        if slot not in known
    ]


def recent_nights(schedule: Schedule, now: datetime, most: int) -> list[NightRow]:
    nights = [
        *with_runs(schedule.nights.order_by("-at"))[:most],
        *never_started(schedule, now, most),
    ]
    nights.sort(key=lambda night: night.at, reverse=True)
    return [NightRow(night, now) for night in nights[:most]]


def next_night(schedule: Schedule, now: datetime) -> NightRow | None:
    """The first firing to come that has not been run or skipped by hand."""
    taken = set(
        schedule.nights.filter(at__gt=now - timedelta(days=1)).values_list("slot", flat=True)
    )
    for at in calendar.firings_after(schedule, now):
        if (slot := calendar.slot_of(schedule, at)) not in taken:
            return NightRow(Night(schedule=schedule, slot=slot, at=at, state="coming"), now)
    return None


def nights_amiss(now: datetime, most: int) -> list[NightRow]:
    """Those that stay on the home page until someone runs or skips them."""
    overdue = Schedule.objects.filter(next_at__lt=now - PROMPT)[:most]
    stored = Night.objects.filter(state__in=[Night.State.MISSED, Night.State.HELD])
    recent = stored.filter(changed_at__gt=now - timedelta(days=7)).order_by("-at")
    nights = [night for schedule in overdue for night in never_started(schedule, now, 1)]
    return [NightRow(night, now) for night in [*nights, *with_runs(recent)[:most]][:most]]


def lateness(night: Night, now: datetime) -> str:
    """Why an unfinished night won't be done in time, as a clause; or "" if it may be."""
    if not night.due_at or not night.run or night.run.is_final:
        return ""
    due = f"{calendar.local(night.schedule, night.due_at):%H:%M %Z}"
    if now > night.due_at:
        return f"was due by {due}, and has not finished"
    batch = BatchProgress.of(night.run, now)
    if batch and len(batch.recent) > 2 and (finish := batch.finish_at) and finish > night.due_at:
        expected = f"{calendar.local(night.schedule, finish):%a %H:%M}"
        return f"is due by {due}, and at this rate will finish at about {expected}"
    return ""
