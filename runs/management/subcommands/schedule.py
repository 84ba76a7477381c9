from argparse import ArgumentParser
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from django.core.management.base import CommandError
from django.db import transaction

from ledger.base import clock
from runs.conf import command_line
from runs.management import base
from runs.models import Schedule
from runs.schedules import backfill, calendar, editing, scheduler
from runs.status.nights import backfills, recent_nights

FIELDS = {
    "agent": ("--agent", "AGENT", "the agent to run"),
    "cron": ("--cron", "LINE", "such as '0 2 * * *'"),
    "time_zone": ("--time-zone", "ZONE", "such as Europe/Paris"),
    "file": ("--file", "PATH", "may hold {date} or {yesterday}"),
    "encoding": ("--encoding", "NAME", "the file's, such as windows-1252 (default: a guess)"),
    "sheet": ("--sheet", "NAME", "the workbook's sheet"),
    "header_row": ("--header-row", "N", "the row that names the columns, or 0 if none does"),
    "columns": ("--column", "NAME=MEANING", "what a column means; repeat it for each"),
    "input": ("--input", "JSON", "the agent's input"),
    "workers": ("--workers", "N", "sets the agent's input of that name"),
    "result": ("--result", "PATH", "where each night's result is written; may hold {date}"),
    "due_by": ("--due-by", "HH:MM", "alert if it won't be done by then"),
    "missed": ("--missed", "run|skip", "what becomes of a missed night (default: run)"),
    "max_rejected_percent": ("--max-rejected", "PERCENT", "stop a night that rejects more"),
    "token_budget": ("--token-budget", "N", "stop a night once it has used this many tokens"),
}
VERBS = {
    "add": "makes one",
    "edit": "changes the options that are given",
    "run": "runs a night now, in its own slot",
    "skip": "skips a night",
    "backfill": "shows which past nights would run, and with --yes runs them",
    "off": "stops it firing",
    "on": "lets it fire again",
    "remove": "removes it, and keeps its runs",
}


class Command(base.Command):
    help = "Lists, makes and changes schedules, and runs or skips their nights."

    def add_arguments(self, parser: ArgumentParser) -> None:
        verbs = parser.add_subparsers(dest="verb")
        verbs.add_parser("list", help="each schedule with its last nights")
        for verb, about in VERBS.items():
            sub = verbs.add_parser(verb, help=about)
            sub.called_from_command_line = False  # type: ignore[attr-defined]
            sub.add_argument("name", metavar="NAME")
            for field, (flag, metavar, text) in FIELDS.items() if verb in ("add", "edit") else ():
                required = verb == "add" and field in ("agent", "cron")
                action = "append" if field == "columns" else "store"
                sub.add_argument(
                    flag, dest=field, metavar=metavar, help=text, required=required, action=action
                )
            if verb == "backfill":
                sub.add_argument("--from", dest="first", metavar="YYYY-MM-DD")
                sub.add_argument("--to", dest="last", metavar="YYYY-MM-DD")
                either = sub.add_mutually_exclusive_group()
                either.add_argument("--yes", action="store_true", help="run them, one by one")
                either.add_argument("--stop", action="store_true", help="start no more of them")
            if verb in ("run", "skip"):
                sub.add_argument("--date", metavar="'YYYY-MM-DD[ HH:MM]'", help="default: the next")

    def handle(self, *args: Any, **options: Any) -> None:
        verb, by = options["verb"] or "list", base.whoever_typed()
        if verb == "list":
            return self._list()
        schedule = Schedule(name=options["name"]) if verb == "add" else _find(options["name"])
        if verb in ("add", "edit"):
            self._save(schedule, options, by)
        elif verb == "run":
            self.say(
                str(scheduler.run_by_hand(schedule.pk, _firing(schedule, options["date"]), by).pk)
            )
        elif verb == "skip":
            self.say(
                f"Skipped {scheduler.skip(schedule.pk, _firing(schedule, options['date']), by)}."
            )
        elif verb == "backfill":
            self._backfill(schedule, options, by)
        elif verb == "remove":
            editing.remove(schedule, by)
            self.say(f"Removed {schedule}.")
        else:
            if verb == "off" and schedule.backfill.exists():
                self.say("Its backfill is stopped.")
            schedule, skipped = editing.switch(schedule.pk, by, on=verb == "on")
            self.say(f"{schedule} is {verb}.")
            for night in skipped:
                self.say(f"Skipped {night}.")

    def _save(self, schedule: Schedule, options: dict[str, Any], by: str) -> None:
        given = {field: options[field] for field in FIELDS if options[field] is not None}
        if "columns" in given:
            given["columns"] = "\n".join(given["columns"])
        if "input" in given:  # which is the whole of it
            given.setdefault("workers", None)
        form = editing.ScheduleForm(
            editing.initial_values(schedule) | given, schedule, any_path=True
        )
        if not (form.is_valid() and form.save(by)):
            if form.refusal:
                raise CommandError(str(form.refusal))
            field, problems = next(iter(form.errors.items()))
            flag = f"{FIELDS[field][0]}: " if field in FIELDS else ""
            raise CommandError(f"{flag}{problems[0]}")
        once_on = "" if form.schedule.next_at else ", once it is switched on"
        self.say(f"Saved {schedule}. Its next firings{once_on}:")
        for at in form.next_firings():
            self.say(f"  {at:%a %Y-%m-%d %H:%M %Z}")
        for night in form.corrected:
            self.say(f"Corrected {night}, which had not begun.")

    def _backfill(self, schedule: Schedule, options: dict[str, Any], by: str) -> None:
        if options["stop"]:
            return self.say(backfill.stop(schedule.pk, by))
        with transaction.atomic() if options["yes"] else nullcontext():
            schedule = scheduler.lock(schedule.pk) if options["yes"] else schedule
            form = backfill.RangeForm(options, schedule)
            if not form.is_valid():
                field, problems = next(iter(form.errors.items()))
                flag = {"first": "--from: ", "last": "--to: "}.get(field, "")
                raise CommandError(f"{flag}{problems[0]}")
            verdicts = backfill.preview(schedule, form.firings)
            if not (nights := backfill.to_run(verdicts)):
                account = "None of those nights is left to run."
            elif options["yes"]:
                account = backfill.begin(schedule, nights, by)
            else:
                account = f"Nothing was started. Add --yes to run {backfill.counted(len(nights))}."
        for each in verdicts:
            verdict = f"won't run  {each.why_not}." if each.why_not else "will run"
            self.say(f"{each.night.slot}  {verdict}")
        self.say(account)

    def _list(self) -> None:
        now, schedules = clock.now(), Schedule.objects.order_by("name")
        under_way = backfills(now)
        if not schedules:
            self.stderr.write("No schedules.", style_func=str)
        for schedule in schedules:
            off = "" if schedule.next_at else " (off)"
            self.say(f"{schedule}: {schedule.agent}. {calendar.in_words(schedule)}{off}")
            if sentence := under_way.get(schedule.pk):
                self.say(f"  {sentence}")
            for row in recent_nights(schedule, now, 5):
                detail = row.run.pk if row.run else row.sentence
                self.say(f"  {row.night.slot}  {row.label.lower():<13}  {detail}")


def _find(name: str) -> Schedule:
    if schedule := name.isprintable() and Schedule.objects.filter(name=name).first():
        return schedule
    raise CommandError(f"No schedule is named {name!r}. See `{command_line('schedule list')}`.")


def _firing(schedule: Schedule, text: str | None) -> datetime:
    """The same one if the command is repeated, so that a retry can't run tomorrow's as well."""
    if not text:
        return next(calendar.firings_after(schedule, clock.now()))
    try:
        asked = datetime.fromisoformat(text)
        asked = asked if asked.tzinfo else asked.replace(tzinfo=ZoneInfo(schedule.time_zone))
        if len(text) > len("2030-01-02"):
            return asked.astimezone(UTC)
        at = next(calendar.firings_after(schedule, asked.astimezone(UTC) - timedelta(seconds=1)))
    except (ValueError, OverflowError, StopIteration):
        raise CommandError(
            f"--date must be like 2030-01-02 or '2030-01-02 14:30', not {text!r}."
        ) from None
    if calendar.local(schedule, at).date() != asked.date():
        raise CommandError(f"{schedule} doesn't fire on {text}.")
    return at
