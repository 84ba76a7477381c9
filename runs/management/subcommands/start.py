import sys
import time
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError
from django.db import InterfaceError, OperationalError, connection

from runs.conf import command_line
from runs.engine.batches.uploads import encoding_notice
from runs.engine.creation import parsed_input, start_for
from runs.management import base
from runs.models import Run, State
from runs.status.run import RunStatus, run_status

# Workers that were started a moment ago get this long to show themselves.
PATIENCE_SECONDS = 1
OUTAGE_SECONDS = 60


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
        parser.add_argument(
            "--max-rejected",
            metavar="PERCENT",
            type=base.percentage,
            help="stop a batch that rejects more than this",
        )
        parser.add_argument("--wait", action="store_true", help="show progress until it stops")

    def handle(self, *args: Any, **options: Any) -> None:
        text = sys.stdin.buffer.read() if options["input"] == "-" else options["input"]
        run = start_for(
            base.whoever_typed(),
            options["agent"],
            key=options["key"],
            input=parsed_input(text),
            file=options["file"],
            encoding=options["encoding"],
            max_rejected_percent=options["max_rejected"],
        )
        self.say(str(run.pk))
        if run.snapshot and (notice := encoding_notice(run.snapshot, has_a_key=bool(run.key))):
            self.stderr.write(base.printable(notice), style_func=str)
        if options["wait"]:
            try:
                ended = _follow(run)
            except KeyboardInterrupt:
                raise CommandError("Stopped waiting. The run goes on.", returncode=130) from None
            if ended.run.state != State.SUCCEEDED:
                raise CommandError(f"{run} ({ended.state}): {ended.sentence}")


def _follow(run: Run) -> RunStatus:
    from tqdm import tqdm

    now, began, told = _look(run), time.monotonic(), ""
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
            bar.total, bar.unit = now.total, f" {now.unit}s"
            bar.update(now.done - bar.n)
            if not now.run.is_moving:
                return now
            news = now.sentence if now.state in (State.WAITING, "stalled") else ""
            if now.unattended and time.monotonic() - began > PATIENCE_SECONDS:
                news = (
                    f"No worker is running for the {run.queue} queue. "
                    f"Still waiting: start one with `{command_line('work')}`."
                )
            if now.lacks_its_agent:
                news = now.sentence
            if news and news != told:
                bar.write(base.printable(news), file=sys.stderr)
                told = news
            time.sleep(0.1)
            now = _look(run)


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
