from typing import Any

from runs.management import base
from runs.operations import control


class Command(base.RunCommand):
    help = "Starts a run over only the records that a finished run rejected, and prints its ID."

    def handle(self, *args: Any, **options: Any) -> None:
        run = control.retry_rejects(base.find_run(options["run"]).pk, base.whoever_typed())
        self.say(str(run.pk))
