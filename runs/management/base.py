"""What the commands share."""

import getpass
import os
import shlex
import sys
from argparse import ArgumentParser, ArgumentTypeError
from datetime import date
from typing import Any
from uuid import UUID

from django.core.management.base import BaseCommand, CommandError

from runs.conf import command_line
from runs.engine.agents import loaded_agents
from runs.engine.errors import AlreadyDone, InvalidInput, NotPossible
from runs.management.schema import require_schema
from runs.models import Question, Run


class Command(BaseCommand):
    requires_system_checks: list[str] = []
    suppressed_base_arguments = {
        *("--version", "--verbosity", "--settings", "--pythonpath"),
        *("--traceback", "--no-color", "--force-color"),
    }

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> Any:
        parser = super().create_parser(prog_name, subcommand, **kwargs)
        parser.called_from_command_line = False  # a mistake is one line, without the whole usage
        return parser

    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            self.prepare()
            return super().execute(*args, **options)
        except AlreadyDone as done:
            self.say(str(done))
        except (InvalidInput, NotPossible) as error:
            raise CommandError(str(error)) from None

    def prepare(self) -> None:
        require_schema()
        loaded_agents()  # which say what their runs and effects are called

    def say(self, text: str) -> None:
        self.stdout.write(printable(text))
        self.stdout.flush()


class RunCommand(Command):
    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("run", metavar="RUN", help="the run's ID, or its key")


def find_run(reference: str) -> Run:
    try:
        found = list(Run.objects.filter(pk=UUID(reference), range_of=None))
    except ValueError:
        found = []
    if not found and reference and reference.isprintable():
        by_key = Run.objects.filter(key=reference).exclude(key="")
        found = list(by_key.exclude(state="cancelled")[:2]) or list(by_key.order_by("-pk")[:1])
        for_subject = Run.objects.listed().filter(steps__entry__subject=reference).distinct()
        found = found or list(for_subject.exclude(state="cancelled")[:2])
    if not found:
        raise CommandError(f"No run has the ID or key {reference!r}. See `{command_line('list')}`.")
    if len(found) > 1:
        raise CommandError(f"Several runs are known as {reference!r}. Give the ID of one.")
    return found[0]


def typed_or_piped(option: str) -> str | bytes:
    return sys.stdin.buffer.read() if option == "-" else option


def how_to_answer(question: Question) -> str:
    command = f"answer {question.run_id} {shlex.quote(question.name)} --question {question.pk}"
    given = " --values JSON" if question.schema_json else ""
    return f"`{command_line(command)} --approve{given}`, or --decline"


def printable(text: str) -> str:
    """Users' text can't move the cursor or recolour a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def whoever_typed() -> str:
    try:
        name = getpass.getuser()
    except (KeyError, OSError):
        name = f"user {os.getuid()}"
    return f"{name} (command line)"


def number_between(least: int, most: int) -> Any:
    def number(text: str) -> int:
        if not (text.isascii() and text.isdigit() and least <= int(text) <= most):
            raise ArgumentTypeError(f"{text!r} is not a whole number from {least} to {most}")
        return int(text)

    return number


def percentage(text: str) -> float:
    if not 0 <= (share := float(text.removesuffix("%"))) <= 100:
        raise ArgumentTypeError(f"{text!r} is not a percentage from 0 to 100")
    return share


def day(text: str) -> date:
    return date.fromisoformat(text)
