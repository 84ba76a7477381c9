"""What the schedule form and the start form share: fields, and the placing of problems."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from django import forms

from ledger.pages.forms import Form
from runs.engine.batches.uploads import named_encoding
from runs.engine.errors import InvalidInput, Problem
from runs.engine.usage import LARGEST_BUDGET
from runs.status.words import capitalised

MOST_AT_A_FIELD = 5

# A problem's field on a form, or None for the form as a whole, and the way to it inside that field.
Place = tuple[str | None, tuple[int | str, ...]]


def show_problems(form: Form, refusal: InvalidInput, place: Callable[[Problem], Place]) -> None:
    """Each on a line of its own at its field, unless that field has been refused already."""
    lines: dict[str | None, dict[str, None]] = defaultdict(dict)
    for problem in refusal.problems:
        field, path = place(problem)
        where = ", ".join(
            f"item {part + 1:,}" if isinstance(part, int) else f"“{part[:60]}”" for part in path
        )
        line = f"{capitalised(where)}: {problem.sentence}" if where else problem.sentence
        if field not in form.errors:
            lines[field][line] = None
    for field, found in lines.items():
        for line in list(found)[:MOST_AT_A_FIELD]:
            form.refuse(field, line)
        if len(found) > MOST_AT_A_FIELD:
            form.refuse(field, f"And {len(found) - MOST_AT_A_FIELD:,} more.")


def percent_field() -> forms.FloatField:
    return forms.FloatField(
        label="Stop if more than this percentage is rejected (optional)",
        required=False,
        min_value=0,
        max_value=100,
    )


def budget_field(label: str) -> forms.IntegerField:
    return forms.IntegerField(
        label=label,
        required=False,
        min_value=1,
        max_value=LARGEST_BUDGET,
        help_text="If the agent uses a language model: it stops for a person after this many.",
    )


class EncodingField(forms.CharField):
    def __init__(self) -> None:
        super().__init__(
            label="Encoding (optional)",
            required=False,
            help_text="Only if accents come out wrong: such as windows-1252 or mac-roman.",
        )

    def clean(self, value: Any) -> str:
        try:
            return named_encoding(super().clean(value), with_a_file=True)
        except InvalidInput as error:
            raise forms.ValidationError(str(error)) from None


class MeaningsField(forms.CharField):
    """A column's name and its meaning on each line."""

    def __init__(self) -> None:
        super().__init__(
            label="What columns mean (optional)",
            required=False,
            widget=forms.Textarea({"rows": 2}),
            help_text="One on each line, such as Courriel=email, or Notes=none to leave it alone.",
        )

    @staticmethod
    def as_typed(meanings: Mapping[str, str]) -> str:
        return "\n".join(f"{name}={meaning}" for name, meaning in meanings.items())

    def clean(self, value: Any) -> dict[str, str]:
        meanings: dict[str, str] = {}
        for line in filter(str.strip, super().clean(value).splitlines()):
            name, _, meaning = map(str.strip, line.rpartition("="))
            if not name or not meaning:
                raise forms.ValidationError(f"Write “{line[:60]}” as a column's name=its meaning.")
            if meanings.setdefault(name, meaning) != meaning:
                raise forms.ValidationError(f"The column “{name[:60]}” is given two meanings.")
        return meanings

    def has_changed(self, initial: Any, data: Any) -> bool:
        return str(initial or "").splitlines() != str(data or "").splitlines()
