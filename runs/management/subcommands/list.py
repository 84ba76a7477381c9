from argparse import ArgumentParser
from typing import Any

from runs.management import base
from runs.models import Run, State
from runs.status.run import run_statuses


class Command(base.Command):
    help = "Lists runs, the newest first."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--agent")
        parser.add_argument("--state", choices=State.values)
        parser.add_argument("--limit", type=base.number_between(1, 10_000), default=50)

    def handle(self, *args: Any, **options: Any) -> None:
        wanted = {name: options[name] for name in ("agent", "state") if options[name]}
        runs = Run.objects.filter(**wanted).listed()
        found = run_statuses(runs[: options["limit"] + 1])
        if not found:
            self.stderr.write("No runs.", style_func=str)
            return
        rows = [("ID", "STATE", "AGENT", "PROGRESS", "RUN")] + [
            (str(each.run.pk), each.state, each.run.agent, each.progress, each.run.title)
            for each in found[: options["limit"]]
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            self.say("  ".join(map(str.ljust, row, widths)).rstrip())
        if len(found) > options["limit"]:
            self.stderr.write("There are more: raise --limit.", style_func=str)
