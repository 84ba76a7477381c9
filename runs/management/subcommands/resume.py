from argparse import ArgumentParser
from typing import Any

from runs.management import base
from runs.operations import control
from runs.status.run import run_status


class Command(base.RunCommand):
    help = "Resumes a failed, blocked or paused run from its last checkpoint."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        way = parser.add_mutually_exclusive_group()
        way.add_argument(
            "--set-aside", type=int, metavar="N", help="reject the record it stopped at"
        )
        way.add_argument("--allow-rejects", action="store_true", help="lift its limit on rejects")

    def handle(self, *args: Any, **options: Any) -> None:
        before = run_status(base.find_run(options["run"]))
        run_id, by = before.run.pk, base.whoever_typed()
        if options["set_aside"] is not None:
            run = control.set_aside(run_id, options["set_aside"], by)
        elif options["allow_rejects"]:
            run = control.allow_rejects(run_id, by)
        else:
            run = control.resume(run_id, by)
        self.say(f"Resumed {run}. {run_status(run).sentence}")
        if before.needs_review:
            self.say(f"The {before.entry} has not been amended, so it will probably block again.")
