import sys
from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from runs.engine.outputs import Export
from runs.management import base
from runs.models import State
from runs.standing import standing


class Command(base.RunCommand):
    help = "Prints a batch's outputs, in source order."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--rejected", action="store_true", help="the rejects, with reasons")
        parser.add_argument("--format", choices=["csv", "jsonl"], default="csv")

    def handle(self, *args: Any, **options: Any) -> None:
        run = base.find_run(options["run"])
        export = Export(run, rejected=options["rejected"])
        if not export.steps and run.records_total is None:
            raise CommandError(f"{run} has no batch outputs. For its result, use `show`.")
        if run.state != State.SUCCEEDED:
            progress = standing(run).progress
            self.stderr.write(f"Not complete: it is {run.state}, at {progress}.", style_func=str)
        # UTF-8 whatever the locale, and with line ends left as they are.
        for line in export.as_csv() if options["format"] == "csv" else export.as_jsonl():
            sys.stdout.buffer.write(line.encode())
