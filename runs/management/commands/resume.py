from typing import Any

from runs.engine import control
from runs.management import base
from runs.standing import standing


class Command(base.RunCommand):
    help = "Resumes a failed, blocked or paused run from its last checkpoint."

    def handle(self, *args: Any, **options: Any) -> None:
        before = standing(base.find_run(options["run"]))
        run = control.resume(before.run.pk, base.whoever_typed())
        self.say(f"Resumed {run}. {standing(run).sentence}")
        if before.needs_review:
            self.say(f"The {before.entry} has not been amended, so it will probably block again.")
