import sys
import time
from argparse import ArgumentParser
from datetime import timedelta
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError
from django.db import InterfaceError, OperationalError, connection

from ledger.base.reasons import Reason
from runs.conf import command_line
from runs.engine.batches.uploads import warnings_about
from runs.engine.creation import parsed_input, start_for
from runs.engine.times import parsed_time
from runs.engine.usage import LARGEST_BUDGET
from runs.files import LAST_HEADER_ROW
from runs.management import base
from runs.models import Run, State
from runs.status.run import RunStatus, run_status

# Workers that were started a moment ago get this long to show themselves.
PATIENCE_SECONDS = 1
OUTAGE_SECONDS = 60
# A run that waits for longer is at rest, and is looked at less often.
SOON = timedelta(seconds=5)


class Command(base.Command):
    help = "Starts a run, and prints its ID."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("agent", metavar="AGENT")
        parser.add_argument("--key", help="makes this safe to repeat: one key, one run")
        parser.add_argument("--input", default="{}", metavar="JSON", help="or - for standard input")
        parser.add_argument("--file", metavar="PATH", type=Path, help="the records, for a batch")
        parser.add_argument(
            "--encoding", metavar="NAME", help="the file's, such as windows-1252 (default: a guess)"
        )
        parser.add_argument("--sheet", metavar="NAME", help="the workbook's sheet to read")
        parser.add_argument(
            "--header-row",
            metavar="NUMBER",
            type=base.number_between(0, LAST_HEADER_ROW),
            help="the row that names the columns, or 0 if none does",
        )
        parser.add_argument(
            "--column",
            metavar="NAME=MEANING",
            action="append",
            default=[],
            help="what a column holds, or none to have it left alone; once for each column",
        )
        parser.add_argument(
            "--max-rejected",
            metavar="PERCENT",
            type=base.percentage,
            help="stop a batch that rejects more than this",
        )
        parser.add_argument(
            "--token-budget",
            metavar="N",
            type=base.number_between(1, LARGEST_BUDGET),
            help="stop for a person once it has used this many of a model's tokens",
        )
        parser.add_argument("--at", metavar="TIME", help="begin then, such as 2030-01-31T09:00Z")
        parser.add_argument("--wait", action="store_true", help="show progress until it stops")

    def handle(self, *args: Any, **options: Any) -> None:
        run = start_for(
            base.whoever_typed(),
            options["agent"],
            key=options["key"],
            input=parsed_input(base.typed_or_piped(options["input"])),
            file=options["file"],
            encoding=options["encoding"],
            sheet=options["sheet"],
            header_row=options["header_row"],
            columns=_meanings(options["column"]),
            at=parsed_time(options["at"]),
            max_rejected_percent=options["max_rejected"],
            token_budget=options["token_budget"],
        )
        self.say(str(run.pk))
        for notice in warnings_about(run.snapshot, has_a_key=bool(run.key)) if run.snapshot else ():
            self.stderr.write(base.printable(notice), style_func=str)
        if options["wait"]:
            try:
                ended = _follow(run)
            except KeyboardInterrupt:
                raise CommandError("Stopped waiting. The run goes on.", returncode=130) from None
            if ended.run.state != State.SUCCEEDED:
                raise CommandError(f"{run} ({ended.state}): {ended.sentence}")
            if ended.run.records_rejected:  # or a full bar would pass for every record done
                self.stderr.write(base.printable(ended.sentence), style_func=str)


def _meanings(pairs: list[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for pair in pairs:
        name, equals, meaning = (part.strip() for part in pair.rpartition("="))
        if not (name and equals):
            raise CommandError(f"--column takes NAME=MEANING, such as Notes=none, not {pair!r}.")
        if found.setdefault(name, meaning) != meaning:
            raise CommandError(f"--column gives {name!r} two meanings.")
    return found


def _follow(run: Run) -> RunStatus:
    from tqdm import tqdm

    now, began = _look(run), time.monotonic()
    told: object = None
    interval = 0.1 if sys.stderr.isatty() else 2
    with tqdm(
        desc=base.printable(run.title[:40]),
        total=now.total,
        initial=now.done,
        unit=f" {now.unit}s",
        mininterval=interval,
        miniters=0,
    ) as bar:
        while True:
            at_rest = (
                now.run.state == State.WAITING and (now.run.due_at or now.now) > now.now + SOON
            )
            bar.total, bar.unit = now.total, f" {now.unit}s"
            if now.done != bar.n or not at_rest:  # or a month's sleep would fill a log
                bar.update(now.done - bar.n)
            if not now.run.is_moving:
                return now
            no_worker = now.unattended and time.monotonic() - began > PATIENCE_SECONDS
            # Not the sentence itself, which may count the time that has passed.
            about = [now.state, now.run.reason, now.run.step_name, now.run.error, no_worker]
            about += [now.lacks_its_agent, now.run.reason == Reason.QUESTION and now.run.attempt]
            if about != told and (news := _news(now, at_rest, no_worker)):
                bar.write(base.printable(news), file=sys.stderr)
                told = about
            time.sleep(1 if at_rest else 0.1)
            now = _look(run)


def _news(now: RunStatus, at_rest: bool, no_worker: bool) -> str:
    if now.lacks_its_agent:
        return now.sentence
    if no_worker:
        return (
            f"No worker is running for the {now.run.queue} queue. "
            f"Still waiting: start one with `{command_line('work')}`."
        )
    if now.state not in (State.WAITING, "stalled"):
        return ""
    lines = [now.sentence]
    lines += [f"Answer with {base.how_to_answer(each)}." for each in now.run.questions.open()]
    if at_rest:
        lines.append("Ctrl-C ends this command, and the run goes on.")
    return "\n".join(lines)


def _look(run: Run) -> RunStatus:
    """The run outlives a database restart, and so does the wait for it."""
    give_up = time.monotonic() + OUTAGE_SECONDS
    while True:
        try:
            return run_status(Run.objects.defer("input_json", "result_json").get(pk=run.pk))
        except (InterfaceError, OperationalError):
            if time.monotonic() > give_up:
                raise
            connection.close()
            time.sleep(0.5)
