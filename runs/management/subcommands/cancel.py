from typing import Any

from runs.management import base
from runs.operations import control
from runs.status.run import run_status


class Command(base.RunCommand):
    help = "Cancels a run for good. What it has already done is not undone."

    def handle(self, *args: Any, **options: Any) -> None:
        run = control.cancel(base.find_run(options["run"]).pk, base.whoever_typed())
        self.say(f"{run}: {run_status(run).sentence}")
