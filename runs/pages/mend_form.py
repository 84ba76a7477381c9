"""What a person asks of a mending: the fields that they changed, a step, and why."""

from typing import Any

from django import forms
from django.core.exceptions import ImproperlyConfigured
from django.http import QueryDict
from django.utils.text import Truncator

from ledger.base import values
from ledger.pages.forms import Form
from runs.engine.agents import find_agent
from runs.engine.errors import InvalidInput, Problem
from runs.models import Run, Step
from runs.operations.control import NOTE_CHARACTERS
from runs.pages.filled_fields import Paragraphs, filled_fields, with_stored_parts
from runs.pages.input_fields import Lines
from runs.pages.numbers import whole_number
from runs.pages.start import INPUT
from runs.schedules.fields import Place, show_problems

STEPS_LISTED = 100
# The largest ID that either database can be asked for.
LAST_ID = 2**63 - 1


class MendForm(Form):
    """`stored` is the input that it was filled in with. A field that was not sent is unchanged."""

    attempt = forms.IntegerField(widget=forms.HiddenInput, required=False)
    mendings = forms.IntegerField(widget=forms.HiddenInput, required=False, min_value=0)
    step = forms.IntegerField(
        label="Redo from",
        required=False,
        min_value=0,
        max_value=LAST_ID,
        help_text="That step, and those begun after it, are set aside and done again.",
    )
    step_name = forms.CharField(
        label="Or another step, by its name",
        required=False,
        strip=False,
        max_length=500,
        help_text=f"Only the last {STEPS_LISTED} are listed. Each step's own page leads here too.",
    )
    why = forms.CharField(
        label="Why",
        required=False,
        max_length=NOTE_CHARACTERS,
        widget=forms.Textarea({"rows": 2}),
        help_text="It stays in the run's history, with your name.",
    )

    def __init__(self, run: Run, stored: dict[str, Any], data: QueryDict) -> None:
        super().__init__(data.copy())
        self.run, self.stored = run, stored
        self.left_out: list[str] = []
        self.no_fields_because = ""
        self.has_unknown_fields = False
        self._add_input()
        self._list_steps()

    def _add_input(self) -> None:
        try:
            parameters = find_agent(self.run.agent).parameters
        except (InvalidInput, ImproperlyConfigured) as fault:
            self.no_fields_because = str(fault)
            return
        filled = filled_fields(parameters, self.stored)
        self.left_out = filled.left_out
        unknown = self.stored.keys() - parameters.checkers.keys()
        self.has_unknown_fields = bool(unknown) and not parameters.takes_any
        for name, field in filled.fields.items():
            self.fields[INPUT + name] = field
            self._send(INPUT + name, self.data.get(INPUT + name, field.initial or ""))

    def _list_steps(self) -> None:
        steps = self.run.steps.order_by("-pk").values_list("pk", "name")
        latest = list(steps[: STEPS_LISTED + 1])
        listed = dict(latest[:STEPS_LISTED])
        if chosen := whole_number(self.data.get("step", "")):
            listed |= dict(steps.filter(pk=chosen))
        choices = [(pk, Truncator(name).chars(120)) for pk, name in sorted(listed.items())]
        self.fields["step"].widget = forms.Select(choices=[("", "No step"), *choices])
        self.has_steps = bool(latest)
        self.has_more_steps = len(latest) > STEPS_LISTED

    def _send(self, name: str, value: object) -> None:
        assert isinstance(self.data, QueryDict)
        self.data[name] = str(value)

    def stands_on(self, attempt: int, mendings: int) -> None:
        """Says which state of the run it now shows."""
        self._send("attempt", attempt)
        self._send("mendings", mendings)

    @property
    def input_fields(self) -> list[forms.BoundField]:
        return [field for field in self if field.name.startswith(INPUT)]

    def clean(self) -> None:
        given = self.cleaned_data
        self.from_step: str | None = given.get("step_name") or None
        self.corrected: dict[str, Any] = {}
        self.emptied: list[str] = []
        for field in self.input_fields:
            if field.name in given:
                self._compare(field, given[field.name])
        if given.get("step") is None:
            return
        step: Step | None = self.run.steps.filter(pk=given["step"]).first()
        if step is None:
            self.refuse("step", "That is not one of this run's steps, or it has been set aside.")
        elif self.from_step not in (None, step.name):
            self.refuse("step_name", "Choose a step in the list or name one here, but not both.")
        else:
            self.from_step = step.name

    def _compare(self, field: forms.BoundField, typed: Any) -> None:
        name, text = field.name.removeprefix(INPUT), field.data
        if not (text if isinstance(field.field, Paragraphs) else text.strip()):
            self.emptied += [name] if field.field.initial else []
        elif name not in self.stored:
            self.corrected[name] = typed
        else:
            try:
                value = with_stored_parts(self.stored[name], typed)
                same = values.same(values.encode(value), values.encode(self.stored[name]))
            except (values.Unstorable, RecursionError):  # the plan refuses it, and says why
                value, same = typed, False
            if not same:
                self.corrected[name] = value

    @property
    def asked(self) -> dict[str, Any]:
        """The keywords for `plan_mending` and `mend`."""
        corrects = self.corrected or self.emptied or self.has_unknown_fields
        return {
            "from_step": self.from_step,
            "input": self.corrected if corrects else None,
            "without": self.emptied,
        }

    def typed(self) -> QueryDict:
        """Only what the person changed, so that it undoes no correction made since."""
        self.is_valid()
        assert isinstance(self.data, QueryDict)
        data = self.data.copy()
        for field in self.input_fields:
            name = field.name.removeprefix(INPUT)
            if not (field.errors or name in self.corrected or name in self.emptied):
                del data[field.name]
        return data

    def show(self, refusal: InvalidInput) -> None:
        show_problems(self, refusal, self._place)

    def _place(self, problem: Problem) -> Place:
        if problem.field == "from":
            return "step_name" if self.data.get("step_name") else "step", ()
        name = f"{INPUT}{problem.path[0]}" if problem.path else ""
        if name not in self.fields:
            return "", problem.path
        within = problem.path[1:]
        lines = self.cleaned_data.get(name) if isinstance(self.fields[name], Lines) else None
        # A line is quoted, since blank ones are not counted.
        return name, (lines[within[0]],) if lines and within else within
