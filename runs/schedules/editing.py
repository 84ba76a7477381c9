"""Making and changing schedules. The page and the command both come through this form."""

from collections.abc import Iterator
from contextlib import contextmanager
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
from runs.engine.batches.choosing import checked_choices
from runs.engine.batches.paths import named_file, result_file
from runs.engine.batches.results import path_for
from runs.engine.creation import parsed_input, stored_input
from runs.engine.errors import InvalidInput, Problem
from runs.files import Choices
from runs.models import Night, Schedule
from runs.schedules import calendar, scheduler
from runs.schedules.correction import correct_nights
from runs.schedules.fields import (
    EncodingField,
    MeaningsField,
    Place,
    budget_field,
    percent_field,
    show_problems,
)
from runs.status.nights import PENDING, PROMPT, coming_nights, never_started

SECOND = timedelta(seconds=1)


@cache
def _zones() -> list[tuple[str, str]]:
    return [(name, name) for name in sorted(available_timezones())]


class ScheduleForm(Form):
    field_order = ["name", "agent", "file", "cron", "time_zone", "due_by", "missed", "result"]

    name = forms.RegexField(
        r"\A[^\x00-\x1f]+\Z",
        max_length=100,
        strip=True,
        help_text="Such as Customers.",
        error_messages={"invalid": "A name can't hold tabs or other control characters."},
    )
    agent = forms.CharField()
    file = forms.CharField(label="File, if the agent reads one", required=False, max_length=2000)
    encoding = EncodingField()
    sheet = forms.CharField(
        label="Sheet (optional)", required=False, strip=False, help_text="Its name, in a workbook."
    )
    header_row = forms.IntegerField(
        label="Header row (optional)",
        required=False,
        min_value=0,
        help_text="The row that names the columns, counted from 1; or 0 if none does.",
    )
    columns = MeaningsField()
    input = forms.CharField(
        label="Input (optional)",
        required=False,
        widget=forms.Textarea({"rows": 2}),
        help_text="As JSON. {date} is filled in here too.",
    )
    workers = forms.IntegerField(
        label="Workers (optional)",
        required=False,
        min_value=1,
        help_text="How many may share a night, if the agent has an input of this name.",
    )
    result = forms.CharField(
        label="Write each result to (optional)", required=False, max_length=2000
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
    token_budget = budget_field("Token budget for each night (optional)")

    def __init__(self, data: Any, schedule: Schedule, *, any_path: bool = False) -> None:
        super().__init__(data, initial=initial_values(schedule))
        self.schedule, self.any_path = schedule, any_path
        # The first error as a command gives it, if it came from the agent and not from one field.
        self.refusal: InvalidInput | None = None
        self.corrected: list[Night] = []
        self.fields["agent"].widget = forms.Select(choices=[(n, n) for n in public_agents()])
        self.fields["file"].help_text = (
            f"Where the workers find it, in {settings.CHECKPOINTS_FILES[0]}: "
            "customers-{date}.csv, or {yesterday:%Y%m%d}.xlsx."
        )
        self.fields["result"].help_text = (
            f"In {settings.CHECKPOINTS_FILES[0]}, ending in .csv, .xlsx or .jsonl: "
            "results/customers-{date}.csv."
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
        try:
            calendar.check_placeholders(pattern)
            named_file(calendar.dated(pattern, timezone.localdate()), anywhere=self.any_path)
            return str(named_file(pattern, anywhere=self.any_path))
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None

    def clean_result(self) -> str:
        pattern: str = self.cleaned_data["result"]
        if not pattern:
            return ""
        try:
            calendar.check_placeholders(pattern)
            path_for(pattern, self.cleaned_data.get("file", ""), timezone.localdate())
            return str(result_file(pattern))
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None

    def clean(self) -> None:
        given, agent, input = self.cleaned_data, None, None
        with self._at_its_fields():
            agent = find_agent(given["agent"]) if "agent" in given else None
        with self._at_its_fields():
            input = parsed_input(given["input"] or "{}") if "input" in given else None
        workers = given.pop("workers", None)
        if workers and input is not None and input.setdefault("workers", workers) != workers:
            self.refuse("workers", "The input gives another number. Keep one of the two.")
        with self._at_its_fields():
            if agent and input is not None:
                given.update(queue=agent.queue, input_json=stored_input(None, input))
                agent.parameters.arguments(calendar.dated(input, timezone.localdate()))
        with self._at_its_fields():
            if agent and "file" in given:
                agent.parameters.check_file(given=bool(given["file"]))
        with self._at_its_fields():
            if agent and {"file", "sheet", "header_row", "columns"} <= given.keys():
                chosen = given.pop("sheet"), given.pop("header_row"), given.pop("columns")
                choices = checked_choices(agent.meanings, *chosen, with_a_file=bool(given["file"]))
                given["choices_json"] = choices.stored()
        if not self.errors:
            given["skip_missed"] = given.pop("missed") == "skip"
            del given["input"]

    @contextmanager
    def _at_its_fields(self) -> Iterator[None]:
        try:
            yield
        except InvalidInput as refusal:
            if not self.errors:
                self.refusal = refusal
            show_problems(self, refusal, self._place_of)

    def _place_of(self, problem: Problem) -> Place:
        if problem.path == ("workers",) and self.data.get("workers"):
            return "workers", ()
        return problem.field, problem.path

    def next_firings(self) -> list[datetime]:
        """In the schedule's own zone. They show as soon as those two fields are right."""
        given, now = getattr(self, "cleaned_data", self.initial), clock.now()
        if not given.get("cron") or not given.get("time_zone"):
            return []
        draft = Schedule(pk=self.schedule.pk, cron=given["cron"], time_zone=given["time_zone"])
        # A firing that is overdue takes its slot as the schedule is saved.
        overdue = {night.slot for night in never_started(self.schedule, now + PROMPT, 1)}
        coming = (night for night in coming_nights(draft, now) if night.slot not in overdue)
        return [calendar.local(draft, night.at) for night in islice(coming, 5)]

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
                self.corrected = correct_nights(schedule, by)
                scheduler.start_pending(schedule, now)
        except IntegrityError:
            self.refuse("name", "Another schedule has that name.")
            return None
        self.schedule = schedule
        return schedule


def facts(schedule: Schedule) -> object:
    """What a form that edits, switches or removes it has shown."""
    return [initial_values(schedule), schedule.next_at is not None]


def initial_values(schedule: Schedule) -> dict[str, Any]:
    given, choices = values.decode(schedule.input_json), Choices.from_stored(schedule.choices_json)
    has_workers = type(given.get("workers")) is int and given["workers"] > 0
    workers = given.pop("workers") if has_workers else None
    return {
        "name": schedule.name,
        "agent": schedule.agent or agents_with_files()[0],
        "file": schedule.file,
        "encoding": schedule.encoding,
        "sheet": choices.sheet,
        "header_row": choices.header_row,
        "columns": MeaningsField.as_typed(choices.columns),
        "input": values.as_json(given) if given else "",
        "workers": workers,
        "result": schedule.result,
        "cron": schedule.cron or "0 2 * * *",
        "time_zone": schedule.time_zone or settings.TIME_ZONE,
        "due_by": schedule.due_by,
        "missed": "skip" if schedule.skip_missed else "run",
        "max_rejected_percent": schedule.max_rejected_percent,
        "token_budget": schedule.token_budget,
    }


@transaction.atomic
def switch(schedule_id: int, by: str, *, on: bool) -> tuple[Schedule, list[Night]]:
    """With the nights that were due, and are skipped instead.

    The nights that pass while it is off are not missed, and are not made up. A backfill stops.
    """
    schedule, now = _locked(schedule_id)
    skipped = [] if on else list(schedule.nights.filter(state__in=PENDING))
    for night in skipped:
        scheduler.mark(night, Night.State.SKIPPED, "skipped as its schedule was switched off")
    if not on:
        schedule.backfill.all().delete()
    _save(schedule, now, by, "Switched on" if on else "Switched off", on=on)
    return schedule, skipped


@transaction.atomic
def remove(schedule: Schedule, by: str) -> None:
    """Its runs stay."""
    scheduler.lock(schedule.pk).delete()
    AuditEvent.record(by, f"Removed the schedule {schedule}")


def _locked(schedule_id: int) -> tuple[Schedule, datetime]:
    """With what was due by the moment returned noted, so an edit never swallows a firing."""
    schedule, now = scheduler.lock(schedule_id), clock.now()
    scheduler.note_firings(schedule, now)
    return schedule, now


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
