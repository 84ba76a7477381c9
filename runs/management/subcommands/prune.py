from argparse import ArgumentParser
from typing import Any

from django.conf import settings

from runs.management import base
from runs.operations.retention import pruning


class Command(base.Command):
    help = "Removes old finished runs now. Workers also do this by themselves."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--days", type=base.number_between(1, 36_500), help="default: CHECKPOINTS_KEEP_DAYS"
        )

    def handle(self, *args: Any, **options: Any) -> None:
        self.say(
            f"Runs removed: {sum(pruning(options['days'] or settings.CHECKPOINTS_KEEP_DAYS)):,}."
        )
