"""Making and changing schedules. The page and the command both come through this form."""

import re
from datetime import datetime, timedelta
from functools import cache
from itertools import islice
from typing import Any
from zoneinfo import available_timezones

from django import forms
from django.conf import settings
from django.db import IntegrityError, transaction
from django.utils import timezone

from ledger.base import clock, values
from ledger.models import AuditEvent
from ledger.pages.forms import Form
from runs.engine.agents import agents_with_files, find_agent, public_agents
from runs.engine.batches.paths import named_file
from runs.engine.batches.uploads import named_encoding
from runs.engine.creation import parsed_input, stored_input
from runs.engine.errors import InvalidInput
from runs.models import Night, Run, Schedule
from runs.models.states import STOPPED
from runs.schedules import calendar, scheduler

SECOND = timedelta(seconds=1)


@cache
def _zones() -> list[tuple[str, str]]:
    return [(name, name) for name in sorted(available_timezones())]


def percent_field() -> forms.FloatField:
    return forms.FloatField(
        label="Stop if more than this percentage is rejected (optional)",
        required=False,
        min_value=0,
        max_value=100,
    )


class EncodingField(forms.CharField):
    def __init__(self) -> None:
        super().__init__(
            label="Encoding (optional)",
            required=False,
            help_text="Only if accents come out wrong: such as windows-1252 or mac-roman.",
        )

    def clean(self, value: Any) -> str:
        try:
            return named_encoding(super().clean(value), with_a_file=True)
        except InvalidInput as error:
            raise forms.ValidationError(str(error)) from None


class ScheduleForm(Form):
    name = forms.RegexField(
        r"\A[^\x00-\x1f]+\Z", max_length=100, strip=True, help_text="Such as Customers."
    )
    agent = forms.CharField()
    file = forms.CharField(label="File, if the agent reads one", required=False, max_length=2000)
    encoding = EncodingField()
    input = forms.CharField(
        label="Input (optional)",
        required=False,
        widget=forms.Textarea({"rows": 2}),
        help_text="As JSON. {date} is filled in here too.",
    )
    cron = forms.CharField(
        label="Cron line",
        max_length=200,
        help_text="Minute, hour, day, month and weekday: 0 2 * * * is every night at 02:00.",
    )
    time_zone = forms.ChoiceField(
        choices=_zones, error_messages={"invalid_choice": "%(value)s is not one like Europe/Paris."}
    )
    due_by = forms.TimeField(
        label="Due by (optional)",
        required=False,
        widget=forms.TimeInput({"type": "time"}, "%H:%M"),
        help_text="A night that will not be done by then raises an alert.",
    )
    missed = forms.ChoiceField(
        label="If nothing was running when it was due",
        choices=[("run", "Run it late, once"), ("skip", "Skip it")],
    )
    max_rejected_percent = percent_field()

    def __init__(self, data: Any, schedule: Schedule, *, any_path: bool = False) -> None:
        super().__init__(data, initial=initial_values(schedule))
        self.schedule, self.any_path = schedule, any_path
        self.fields["agent"].widget = forms.Select(choices=[(n, n) for n in public_agents()])
        self.fields["file"].help_text = (
            f"Where the workers find it, in {settings.CHECKPOINTS_FILES[0]}: "
            "customers-{date}.csv, or {yesterday:%Y%m%d}.xlsx."
        )

    def clean_cron(self) -> str:
        try:
            return calendar.check_cron(self.cleaned_data["cron"])
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None

    def clean_file(self) -> str:
        pattern: str = self.cleaned_data["file"]
        if not pattern or pattern == self.schedule.file:
            return pattern
        if unknown := re.search(r"\{[^{}]*\}", calendar.dated(pattern, timezone.localdate())):
            raise forms.ValidationError(f"{unknown[0]} is not {{date}} or {{yesterday}}.")
        try:
            named_file(calendar.dated(pattern, timezone.localdate()), anywhere=self.any_path)
            return str(named_file(pattern, anywhere=self.any_path))
        except InvalidInput as error:
            raise forms.ValidationError(str(error)) from None

    def clean(self) -> None:
        if self.errors:
            return
        given = self.cleaned_data
        try:
            agent, input = find_agent(given["agent"]), parsed_input(given["input"] or "{}")
            agent.parameters.arguments(calendar.dated(input, timezone.localdate()))
            agent.parameters.check_file(given=bool(given["file"]))
            given.update(queue=agent.queue, input_json=stored_input(None, input))
        except InvalidInput as error:
            raise forms.ValidationError(str(error)) from None
        given["skip_missed"] = given.pop("missed") == "skip"
        del given["input"]

    def next_firings(self) -> list[datetime]:
        """In the schedule's own zone. They show as soon as those two fields are right."""
        given = getattr(self, "cleaned_data", self.initial)
        if not given.get("cron") or not given.get("time_zone"):
            return []
        draft = Schedule(cron=given["cron"], time_zone=given["time_zone"])
        coming = islice(calendar.firings_after(draft, clock.now()), 5)
        return [calendar.local(draft, at) for at in coming]

    def save(self, by: str) -> Schedule | None:
        """None if the name is taken, which is then among the form's errors."""
        try:
            with transaction.atomic():
                schedule, now = (
                    _locked(self.schedule.pk) if self.schedule.pk else (self.schedule, clock.now())
                )
                is_on = not schedule.pk or schedule.next_at is not None
                verb = "Changed" if schedule.pk else "Made"
                for name, value in self.cleaned_data.items():
                    setattr(schedule, name, value)
                _save(schedule, now, by, verb, on=is_on)
                _repoint_waiting_nights(schedule)
        except IntegrityError:
            self.add_error("name", "Another schedule has that name.")
            return None
        return schedule


def initial_values(schedule: Schedule) -> dict[str, Any]:
    given = values.decode(schedule.input_json)
    return {
        "name": schedule.name,
        "agent": schedule.agent or agents_with_files()[0],
        "file": schedule.file,
        "encoding": schedule.encoding,
        "input": values.as_json(given) if given else "",
        "cron": schedule.cron or "0 2 * * *",
        "time_zone": schedule.time_zone or settings.TIME_ZONE,
        "due_by": schedule.due_by,
        "missed": "skip" if schedule.skip_missed else "run",
        "max_rejected_percent": schedule.max_rejected_percent,
    }


@transaction.atomic
def switch(schedule_id: int, by: str, *, on: bool) -> Schedule:
    """The nights that pass while it is off are not missed, and are not made up."""
    schedule, now = _locked(schedule_id)
    for held in () if on else schedule.nights.filter(state=Night.State.HELD):
        scheduler.mark(held, Night.State.SKIPPED, "its schedule was switched off")
    _save(schedule, now, by, "Switched on" if on else "Switched off", on=on)
    return schedule


@transaction.atomic
def remove(schedule: Schedule, by: str) -> None:
    """Its runs stay."""
    AuditEvent.record(by, f"Removed the schedule {schedule}")
    for locked in scheduler.lockable().filter(pk=schedule.pk):
        locked.delete()


def _locked(schedule_id: int) -> tuple[Schedule, datetime]:
    """With what was due by the moment returned dealt with, so an edit never swallows a firing."""
    schedule, now = scheduler.lockable().get(pk=schedule_id), clock.now()
    scheduler.catch_up(schedule, now)
    return schedule, now


def _repoint_waiting_nights(schedule: Schedule) -> None:
    """A night that has not yet read its file takes the corrected path and encoding."""
    unread = Run.objects.filter(state__in=STOPPED, snapshot=None).exclude(file_path="")
    for night in schedule.nights.filter(run__in=unread) if schedule.file else ():
        path = calendar.dated(schedule.file, calendar.local(schedule, night.at).date())
        unread.filter(night=night).update(file_path=path, file_encoding=schedule.encoding)


def _note_a_date_passed_over(schedule: Schedule, now: datetime) -> None:
    """Its firing was still to come today, and has been moved to a time that has passed."""
    today = calendar.local(schedule, now).replace(hour=0, minute=0, second=0, microsecond=0)
    first, coming = (
        next(calendar.firings_after(schedule, at), now) for at in (today - SECOND, now)
    )
    dates = [
        calendar.local(schedule, at).date() for at in (schedule.next_at or coming, first, coming)
    ]
    if dates[0] == dates[1] == today.date() != dates[2]:
        night = scheduler.night_at(schedule, first, now)
        if not night.pk:
            scheduler.mark(night, Night.State.MISSED, "its time was moved to one that had passed")


def _save(schedule: Schedule, now: datetime, by: str, verb: str, *, on: bool) -> None:
    if on and schedule.pk:
        _note_a_date_passed_over(schedule, now)
    schedule.next_at = next(calendar.firings_after(schedule, now), None) if on else None
    schedule.save()
    what = f"{verb} the schedule {schedule} ({schedule.cron}, {schedule.time_zone})"
    AuditEvent.record(by, what, schedule.get_absolute_url())
