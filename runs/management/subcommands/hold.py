from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from ledger import holds
from runs.engine.agents import all_agents
from runs.management import base
from runs.management.refusals import database_name


class Command(base.Command):
    help = "Stops the sending of one action, or of all. Runs wait meanwhile."
    act = staticmethod(holds.hold)

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("action", metavar="ACTION", nargs="?", help="default: every action")

    def handle(self, *args: Any, **options: Any) -> None:
        all_agents()  # which declare the actions
        try:
            self.act(options["action"] or holds.ALL, base.whoever_typed())
        except holds.UnknownAction as error:
            raise CommandError(str(error)) from None
        self.say(holds.summary() or "Nothing is on hold.")
        # From a shell without the settings, this would be some other database's hold.
        self.stderr.write(f"Database: {database_name()}", style_func=str)
