import sys
from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from runs.engine.batches.choosing import for_the_mended_file
from runs.engine.batches.mending import RecordsToMend
from runs.engine.batches.outputs import FORMATS, Export
from runs.files import Choices
from runs.management import base
from runs.models import State
from runs.status.run import run_status


class Command(base.RunCommand):
    help = "Prints a batch's outputs, in source order."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--rejected", action="store_true", help="the rejects, with reasons")
        parser.add_argument(
            "--to-mend", action="store_true", help="a file's rejected records alone, to start again"
        )
        parser.add_argument(
            "--format", choices=list(FORMATS), help="default: csv, or jsonl to mend that"
        )
        parser.add_argument("--step", metavar="NAME", help="one batch of a run that has several")

    def handle(self, *args: Any, **options: Any) -> None:
        run = base.find_run(options["run"])
        export = Export(run, rejected=options["rejected"], step=options["step"])
        form = options["format"] or "csv"
        if options["to_mend"]:
            if not run.snapshot:
                raise CommandError(f"{run} read no file. Mend its source, and use `rerun`.")
            export = RecordsToMend(run, options["step"])
            form = options["format"] or ("jsonl" if export.best_format() == "jsonl" else "csv")
            if advice := for_the_mended_file(Choices.from_stored(run.snapshot.choices_json)):
                self.stderr.write(advice, style_func=str)
        if options["step"] and not export.steps:
            raise CommandError(f"{run} has no batch named {options['step']!r}.")
        if form == "xlsx" and sys.stdout.isatty():
            raise CommandError("A workbook is not text. Send it to a file: ... > outputs.xlsx")
        if not export.steps and run.records_total is None:
            raise CommandError(f"{run} has no batch outputs. For its result, use `show`.")
        if run.state != State.SUCCEEDED:
            progress = run_status(run).progress
            self.stderr.write(f"Not complete: it is {run.state}, at {progress}.", style_func=str)
        # UTF-8 whatever the locale, and with line ends left as they are.
        sys.stdout.buffer.writelines(export.written_as(form))
