"""Choosing a range of past nights to run. The scheduler then starts them, one after another."""

import os
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

from django import forms
from django.conf import settings
from django.db import transaction

from ledger.base import clock, values
from ledger.models import AuditEvent
from ledger.pages.forms import Form
from runs.engine.errors import AlreadyDone
from runs.models import BackfillNight, Night, Run, Schedule, State
from runs.schedules import calendar, keys, scheduler
from runs.status.nights import PENDING, day_of, with_runs
from runs.status.words import capitalised

MOST_NIGHTS = 366


@dataclass(frozen=True)
class Verdict:
    night: Night
    why_not: str  # empty if it will run


def _date_field(label: str) -> forms.DateField:
    """In one format, since 03/04 is March to some and April to others."""
    return forms.DateField(
        label=label,
        input_formats=["%Y-%m-%d"],
        widget=forms.DateInput({"type": "date"}),
        error_messages=dict.fromkeys(["required", "invalid"], "Give a date, such as 2030-01-02."),
    )


class RangeForm(Form):
    first = _date_field("First night")
    last = _date_field("Last night")

    def __init__(self, data: object, schedule: Schedule) -> None:
        super().__init__(data)
        self.schedule = schedule
        self.firings: list[datetime] = []

    def clean(self) -> None:
        if self.errors:
            return
        schedule, first, last = self.schedule, self.cleaned_data["first"], self.cleaned_data["last"]
        if schedule.file and not calendar.has_a_date(schedule.file + schedule.input_json):
            self.refuse(None, "Its file's name has no {date}, so every night would read the same.")
        elif first.year < 1970:
            self.refuse("first", "Give a date in 1970 or later.")
        elif last < first:
            self.refuse("last", "This is before the first night.")
        elif last > calendar.local(schedule, clock.now()).date():
            self.refuse("last", "This is still to come. A backfill runs past nights.")
        elif not (firings := _firings(schedule, first, last)):
            self.refuse(None, f"{schedule} doesn't fire on those dates.")
        elif len(firings) > MOST_NIGHTS:
            self.refuse(
                "last", f"A backfill covers at most {MOST_NIGHTS} firings. Take fewer days."
            )
        else:
            self.firings = firings


def _firings(schedule: Schedule, first: date, last: date) -> list[datetime]:
    midnight = datetime.combine(first, time(), ZoneInfo(schedule.time_zone)).astimezone(UTC)
    firings = calendar.firings_after(schedule, midnight - timedelta(seconds=1))
    within = takewhile(lambda at: calendar.local(schedule, at).date() <= last, firings)
    return list(islice(within, MOST_NIGHTS + 1))


def preview(schedule: Schedule, firings: list[datetime]) -> list[Verdict]:
    if not firings:
        return []
    now, near = clock.now(), timedelta(days=3)
    known = with_runs(schedule.nights.filter(at__range=(firings[0] - near, firings[-1] + near)))
    by_slot, by_moment = {each.slot: each for each in known}, {each.at: each for each in known}
    nights = []
    for at in firings:
        slot = calendar.slot_of(schedule, at)
        found = by_slot.get(slot) or by_moment.get(at)
        nights.append(found or Night(schedule=schedule, slot=slot, at=at))
    queued = set(schedule.backfill.values_list("slot", flat=True))
    # A schedule that was removed and made again has lost its nights, but not their runs.
    runs = Run.objects.filter(agent=schedule.agent, key__in=[keys.key_of(each) for each in nights])
    taken = set(runs.exclude(state=State.CANCELLED).values_list("key", flat=True))
    return [Verdict(night, _why_not(night, now, queued, taken)) for night in nights]


def _why_not(night: Night, now: datetime, queued: set[str], taken: set[str]) -> str:
    schedule, run, kept = night.schedule, night.run, settings.CHECKPOINTS_KEEP_DAYS
    if run and run.state != State.CANCELLED:
        return "Already run" if run.is_final else f"Already started, and now {run.state}"
    if night.state == Night.State.SKIPPED:
        return capitalised(night.reason)
    if keys.key_of(night) in taken:
        return "Already run, under an earlier schedule of this name"
    if night.slot in queued:
        return "Already in the backfill"
    if night.at > now:
        return "Not due yet"
    if night.state in PENDING or (schedule.next_at and night.at >= schedule.next_at):
        return "Due, and left to the schedule"
    if not night.pk and kept and now - night.at > timedelta(days=kept):
        return f"It may have run: runs are kept for only {kept:g} days"
    if not night.pk and schedule.pruned_through and night.at <= schedule.pruned_through:
        return "It may have run: the runs of nights this old have been pruned"
    file = calendar.dated(schedule.file, day_of(night))
    return f"Its file is missing: {file}" if file and not os.path.isfile(file) else ""


def to_run(verdicts: list[Verdict]) -> list[Night]:
    return [each.night for each in verdicts if not each.why_not]


def begin(schedule: Schedule, nights: list[Night], by: str) -> str:
    """Says what it did. The caller has held the schedule's lock since the preview."""
    if not nights:
        raise AlreadyDone("None of those nights is left to run, so nothing was done.")
    BackfillNight.objects.bulk_create(
        BackfillNight(schedule=schedule, slot=each.slot, at=each.at, by=values.storable(by)[:200])
        for each in nights
    )
    what = f"{counted(len(nights))} of {schedule}, from {nights[0].slot} to {nights[-1].slot}"
    AuditEvent.record(by, f"Began a backfill of {what}", schedule.get_absolute_url())
    return f"Began a backfill of {what}."


@transaction.atomic
def stop(schedule_id: int, by: str) -> str:
    """Says what it did."""
    schedule = scheduler.lock(schedule_id)
    if not (count := schedule.backfill.all().delete()[0]):
        raise AlreadyDone(f"No night of {schedule} is waiting in a backfill.")
    what = f"Stopped the backfill of {schedule}, with {counted(count)} not started"
    AuditEvent.record(by, what, schedule.get_absolute_url())
    return f"{what}. Any night that has started goes on."


def counted(nights: int) -> str:
    return f"{nights} night{'' if nights == 1 else 's'}"
