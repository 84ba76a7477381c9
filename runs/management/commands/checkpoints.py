"""`manage.py checkpoints COMMAND`: one name, so that none of a project's own is taken."""

import argparse
from importlib import import_module
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from runs.management import base, subcommands
from runs.management.refusals import plain_refusals


class Command(BaseCommand):
    help = "Runs Checkpoints' workers, and starts, shows and resumes its runs."
    requires_system_checks = ["checkpoints"]

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        listed = "\n".join(f"  {name:<11}{_load(name).help}" for name in subcommands.NAMES)
        return super().create_parser(
            prog_name,
            subcommand,
            epilog=f"commands:\n{listed}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            **kwargs,
        )

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("command", metavar="COMMAND", choices=subcommands.NAMES)
        parser.add_argument(
            "rest", metavar="...", nargs=argparse.REMAINDER, help="see COMMAND --help"
        )

    def handle(self, *args: Any, **options: Any) -> None:
        command = _load(options["command"])
        streams = {name: options[name] for name in ("stdout", "stderr") if name in options}
        with plain_refusals():
            parser = command.create_parser("manage.py checkpoints", options["command"])
            command.execute(**vars(parser.parse_args(options["rest"])), **streams)


def _load(name: str) -> base.Command:
    command: base.Command = import_module(f"{subcommands.__name__}.{name}").Command()
    return command
