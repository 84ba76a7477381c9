from argparse import ArgumentParser
from typing import Any

from ledger.base import values
from ledger.base.reasons import Reason
from runs.conf import command_line
from runs.engine.waits.question_fields import resolved
from runs.management import base
from runs.models import Question, Run
from runs.status.entries import as_used_by, with_their_histories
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
        if options["json"]:
            self.stdout.write(values.as_json(run_facts(now), indent=2))
            return
        self.say(f"{run} ({now.state})\n{now.sentence}\n")
        rows: list[tuple[str, object]] = [
            ("ID", run.pk),
            ("Agent", run.agent),
            ("Key", run.key),
            ("Progress", now.progress),
        ]
        rows += [("Attempts", run.attempt), ("Started", f"{run.created_at:%Y-%m-%d %H:%M:%S} UTC")]
        rows += _usage(run)
        for step in with_their_histories(run.steps.order_by("pk")):
            entry = as_used_by(run, step)
            rows.append((entry.action.capitalize(), f"{entry.state} {entry.confirmation_id}"))
        for question in run.questions.open():
            rows += _asked(question)
        if now.preview:
            rows.append(("Resume", now.preview.sentence))
        if run.reason == Reason.OVER_BUDGET:
            command = command_line(f"resume {run.pk} --token-budget N")
            rows.append(("Raise it with", f"`{command}`, where N is the whole budget"))
        if run.result is not None:
            rows.append(("Result", _readable(run.result)))
        for label, value in rows:
            if value != "":
                self.say(f"{label:<13} {value}".rstrip())


def _usage(run: Run) -> list[tuple[str, object]]:
    used = f"{run.tokens_in + run.tokens_out:,} ({run.tokens_in:,} in, {run.tokens_out:,} out)"
    return [
        ("Model turns", f"{run.turns:,}" if run.turns else ""),
        ("Tokens", used if run.turns else ""),
        ("Token budget", f"{run.token_budget:,}" if run.token_budget else ""),
    ]


def _asked(question: Question) -> list[tuple[str, object]]:
    schema = resolved(question.schema, question.schema or {})
    fields = [
        name if name in schema.get("required", ()) else f"{name} (optional)"
        for name in schema.get("properties", ())
    ]
    return [
        ("Question", f"{question.name}, for an {question.role}: {question.text}"),
        ("Asked again", question.why_again),
        ("Details", values.as_json(question.details) if question.details else ""),
        ("Fields", ", ".join(fields)),
        ("Times out", f"{question.until:%Y-%m-%d %H:%M:%S} UTC" if question.until else ""),
        ("Answer with", base.how_to_answer(question)),
    ]


def _readable(result: Any) -> str:
    if isinstance(result, dict) and list(result) == ["report"]:
        return f"\n\n{result['report']}"
    return values.as_json(result)
