from argparse import ArgumentParser
from typing import Any

from runs.engine.creation import parsed_input
from runs.management import base
from runs.operations import answers


class Command(base.RunCommand):
    help = "Approves or declines what a run has asked."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("name", metavar="NAME", help="the question's name, as `show` gives it")
        verdict = parser.add_mutually_exclusive_group(required=True)
        verdict.add_argument("--approve", action="store_true")
        verdict.add_argument("--decline", action="store_true")
        parser.add_argument("--note", default="", metavar="TEXT")
        parser.add_argument(
            "--values", default="{}", metavar="JSON", help="its fields, or - for standard input"
        )
        parser.add_argument(
            "--question", type=int, metavar="ID", help="refuse if it has asked another since"
        )

    def handle(self, *args: Any, **options: Any) -> None:
        run = base.find_run(options["run"])
        question = answers.answer(
            run.pk,
            options["name"],
            base.whoever_typed(),
            approved=options["approve"],
            note=options["note"],
            values=parsed_input(base.typed_or_piped(options["values"]), "--values"),
            question_id=options["question"],
        )
        self.say(f"{question.get_outcome_display()} for {run}: {question.text}")
        if question.run.is_paused:
            self.say("The run is paused, and reads this once it is resumed.")
