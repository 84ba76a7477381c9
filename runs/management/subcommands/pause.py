from typing import Any

from runs.management import base
from runs.operations import control
from runs.status.run import run_status


class Command(base.RunCommand):
    help = "Pauses a run at its next checkpoint."

    def handle(self, *args: Any, **options: Any) -> None:
        run = control.pause(base.find_run(options["run"]).pk, base.whoever_typed())
        self.say(f"{run}: {run_status(run).sentence}")
