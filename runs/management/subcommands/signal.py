import json
from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from runs.engine.creation import parsed_input
from runs.engine.waits.signals import send_signal_for
from runs.management import base


class Command(base.RunCommand):
    help = "Sends a run a signal, for its run.wait to read."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("topic", metavar="TOPIC")
        parser.add_argument(
            "--value", default="null", metavar="JSON", help="or - for standard input"
        )
        parser.add_argument("--key", help="makes this safe to repeat: one key, one signal")

    def handle(self, *args: Any, **options: Any) -> None:
        run, topic, key = base.find_run(options["run"]), options["topic"], options["key"]
        value = _parsed(base.typed_or_piped(options["value"]))
        if send_signal_for(base.whoever_typed(), run, topic, value, key=key):
            self.say(f"Sent the signal “{topic}” to {run}.")
        else:
            self.say(f"{run} already has a signal with the key {key!r}, so nothing was sent.")


def _parsed(text: str | bytes) -> Any:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise CommandError(
            f"The value is not valid JSON: {error}. Text needs quotes, as in '\"1Z99\"'."
        ) from None
    # An object may not give a name twice.
    return parsed_input(text, "The value") if isinstance(value, dict) else value
