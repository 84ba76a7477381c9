from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from runs.engine.creation import parsed_input
from runs.engine.usage import LARGEST_BUDGET
from runs.management import base
from runs.models import Run
from runs.operations import budgets, control
from runs.operations.mend import mend, refusal
from runs.status.mend import plan_mending
from runs.status.run import run_status

HEADINGS = {"changes": "Changes", "kept": "Keeps", "redone": "Redoes", "sent": "Sends"}


class Command(base.RunCommand):
    help = "Resumes a failed, blocked or paused run from its last checkpoint."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        way = parser.add_mutually_exclusive_group()
        way.add_argument(
            "--set-aside", type=int, metavar="N", help="reject the record it stopped at"
        )
        way.add_argument("--allow-rejects", action="store_true", help="lift its limit on rejects")
        way.add_argument(
            "--token-budget",
            metavar="N",
            type=base.number_between(1, LARGEST_BUDGET),
            help="raise its budget to this many tokens in all",
        )
        parser.add_argument("--input", metavar="JSON", help="correct these fields; - reads stdin")
        parser.add_argument(
            "--from", metavar="STEP", help="set aside this step and those after it, and redo them"
        )
        parser.add_argument("--reason", default="", metavar="TEXT", help="why it is mended")
        parser.add_argument(
            "--dry-run", action="store_true", help="say what a mending would do, and change nothing"
        )

    def handle(self, *args: Any, **options: Any) -> None:
        before = run_status(base.find_run(options["run"]))
        run_id, by = before.run.pk, base.whoever_typed()
        if options["input"] is not None or options["from"] is not None:
            self._mend(before.run, by, options)
            return
        if options["reason"] or options["dry_run"]:
            raise CommandError("--reason and --dry-run go with --input or --from.")
        if options["set_aside"] is not None:
            run = control.set_aside(run_id, options["set_aside"], by)
        elif options["allow_rejects"]:
            run = control.allow_rejects(run_id, by)
        elif options["token_budget"]:
            run = budgets.raise_budget(run_id, options["token_budget"], by)
        else:
            budgets.check_resume_can_help(before.run, "with --token-budget")
            run = control.resume(run_id, by)
        self.say(f"Resumed {run}. {run_status(run).sentence}")
        if before.needs_review:
            self.say(f"The {before.entry} has not been amended, so it will probably block again.")

    def _mend(self, run: Run, by: str, options: dict[str, Any]) -> None:
        if options["set_aside"] is not None or options["allow_rejects"] or options["token_budget"]:
            raise CommandError("--input and --from can't go with another way to resume.")
        asked: dict[str, Any] = {"from_step": options["from"]}
        if options["input"] is not None:
            asked["input"] = parsed_input(base.typed_or_piped(options["input"]))
        plan = plan_mending(run, **asked)
        if plan.obstacles:
            raise CommandError(base.printable(refusal(plan)))
        said = plan.lines if options["dry_run"] else {}
        if not options["dry_run"]:
            asked |= {"why": options["reason"], "attempt": run.attempt}
            run = mend(run.pk, by, review=lambda final: said.update(final.lines), **asked)
        for part, lines in said.items():
            if lines:
                self.say("\n  ".join([f"{HEADINGS[part]}:", *lines]))
        if options["dry_run"]:
            self.say("Nothing was changed. Leave out --dry-run to do it.")
        else:
            self.say(f"Mended and resumed {run}. {run_status(run).sentence}")
