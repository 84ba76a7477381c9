"""The `checkpoints` program. A refusal is a plain line on standard error, never a traceback."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version

import django
from django.core import management
from django.core.management import CommandError

from runs.management import subcommands
from runs.management.refusals import plain_refusals

OURS = ["serve", *subcommands.NAMES, "adduser"]


def main() -> None:
    try:
        with plain_refusals():
            _run(sys.argv[1:])
    except CommandError as refusal:
        print(refusal, file=sys.stderr)
        sys.exit(refusal.returncode)


def _run(arguments: list[str]) -> None:
    # `python manage.py` finds modules in the current folder, and so must the installed command.
    sys.path.append(os.getcwd())
    if "--demo" in arguments:
        from checkpoints_site.sandbox.isolation import enter_demo

        enter_demo()
        arguments = [argument for argument in arguments if argument != "--demo"]
    module = os.environ.setdefault("DJANGO_SETTINGS_MODULE", "checkpoints_site.settings")
    if arguments == ["--version"]:
        print(version("checkpoints"))
        return
    try:
        django.setup()
    except (ImportError, ValueError) as error:
        raise CommandError(f"Can't load the settings in {module}: {error}") from None
    name, *rest = arguments or ["--help"]
    with _tracing(name):
        _dispatch(name, rest)


@contextmanager
def _tracing(command: str) -> Iterator[None]:
    """Only a command that stays up warns, so that no script finds a new line in its output."""
    if not any(name.startswith("OTEL_") for name in os.environ):
        yield
        return
    from checkpoints_site import telemetry
    from runs.engine import tracing

    if command in ("serve", "work"):
        telemetry.set_up_or_warn()
    else:
        telemetry.set_up()
    try:
        yield
    finally:
        tracing.flush()


def _dispatch(name: str, rest: list[str]) -> None:
    if name in ("--help", "-h"):
        print(_overview())
    elif name in OURS:
        command = management.load_command_class(management.get_commands()[name], name)
        options = command.create_parser("checkpoints", name).parse_args(rest)
        command.execute(**vars(options))
    else:
        if name in ("createsuperuser", "changepassword"):
            from runs.management.schema import require_schema

            require_schema()
        management.execute_from_command_line(["checkpoints", name, *rest])


def _overview() -> str:
    apps = management.get_commands()
    lines = [f"  {name:<11}{management.load_command_class(apps[name], name).help}" for name in OURS]
    return "\n".join(
        [
            "usage: checkpoints COMMAND [--demo] [--help]\n",
            *lines,
            "\nDjango's own commands work too, such as migrate and createsuperuser: see `help`.",
        ]
    )
