from typing import Any

from runs.engine import control
from runs.management import base
from runs.standing import standing


class Command(base.RunCommand):
    help = "Resumes a failed, blocked or paused run from its last checkpoint."

    def handle(self, *args: Any, **options: Any) -> None:
        run = control.resume(base.find_run(options["run"]).pk, base.whoever_typed())
        self.say(f"Resumed {run}. {standing(run).sentence}")
