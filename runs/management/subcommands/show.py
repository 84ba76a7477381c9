from argparse import ArgumentParser
from typing import Any

from ledger.base import values
from ledger.models import Entry
from runs.management import base
from runs.status.facts import run_facts
from runs.status.run import run_status


class Command(base.RunCommand):
    help = "Says where a run stands."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--json", action="store_true", help="for programs")

    def handle(self, *args: Any, **options: Any) -> None:
        now = run_status(base.find_run(options["run"]))
        run = now.run
        entries = list(Entry.objects.filter(steps__run=run).order_by("steps__pk"))
        if options["json"]:
            self.stdout.write(values.as_json(run_facts(now), indent=2))
            return
        self.say(f"{run} ({now.state})\n{now.sentence}\n")
        rows = [("ID", run.pk), ("Agent", run.agent), ("Key", run.key), ("Progress", now.progress)]
        rows += [("Attempts", run.attempt), ("Started", f"{run.created_at:%Y-%m-%d %H:%M:%S} UTC")]
        for entry in entries:
            rows.append((entry.action.capitalize(), f"{entry.state} {entry.confirmation_id}"))
        if now.preview:
            rows.append(("Resume", now.preview.sentence))
        if run.result is not None:
            rows.append(("Result", _readable(run.result)))
        for label, value in rows:
            if value != "":
                self.say(f"{label:<13} {value}".rstrip())


def _readable(result: Any) -> str:
    if isinstance(result, dict) and list(result) == ["report"]:
        return f"\n\n{result['report']}"
    return values.as_json(result)
