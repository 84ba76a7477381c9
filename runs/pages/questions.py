"""The open questions, and the page on which one is answered. It needs no script."""

from typing import Any
from uuid import UUID

from django import forms
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from ledger.base import clock, values
from ledger.pages.access import VIEW, allow, author
from ledger.pages.forms import Form
from ledger.pages.paging import page_of
from ledger.pages.rendering import render
from ledger.pages.submissions import check_shown, refuse, tell
from runs.engine.errors import InvalidInput, NotPossible, Problem
from runs.models import Question
from runs.models.questions import PERMISSIONS
from runs.operations import answers
from runs.operations.control import NOTE_CHARACTERS
from runs.pages.input_fields import answer_fields
from runs.schedules.fields import Place, show_problems
from runs.status.questions import why_closed

VALUE = "value-"


class AnswerForm(Form):
    def __init__(self, question: Question, data: Any = None) -> None:
        super().__init__(data)
        self.verdict = data.get("answer") if data else None
        for name, field in answer_fields(question.schema or {}).items():
            self.fields[VALUE + name] = field
        self.fields["note"] = forms.CharField(
            label="Note (optional)",
            required=False,
            max_length=NOTE_CHARACTERS,
            widget=forms.Textarea({"rows": 2}),
        )

    def clean(self) -> None:
        if self.verdict not in ("approve", "decline"):
            self.refuse(None, "Press Approve or Decline.")
        elif self.verdict == "decline":  # which has no values, so none can be at fault
            for name in self.errors.keys() - {"note"}:
                del self.errors[name]

    @property
    def given(self) -> dict[str, Any]:
        return {
            name.removeprefix(VALUE): value
            for name, value in self.cleaned_data.items()
            if name.startswith(VALUE) and value not in (None, "")
        }

    def place(self, problem: Problem) -> Place:
        if not problem.path:
            return problem.field, ()
        return f"{VALUE}{problem.path[0]}", problem.path[1:]


def roles_of(request: HttpRequest) -> list[str]:
    return [role for role, needed in PERMISSIONS.items() if request.user.has_perm(needed)]


@allow(get=VIEW)
def question_list(request: HttpRequest) -> HttpResponse:
    role = request.GET.get("role", "")
    role = role if role in PERMISSIONS else ""
    asked = Question.objects.open().listed()
    page = page_of(request, asked.filter(role=role) if role else asked, newest_first=False)
    return render(request, "checkpoints/runs/questions.html", {"page": page, "role": role})


@allow(get=VIEW, post=VIEW)
def question_page(request: HttpRequest, run_id: UUID, question_id: int) -> HttpResponse:
    roles, posted = roles_of(request), request.method == "POST"
    if posted and not roles:
        raise PermissionDenied
    question = get_object_or_404(Question, run=run_id, pk=question_id)
    if posted and question.role not in roles:
        raise PermissionDenied
    # A database that is restored from a backup may give this address to another question.
    facts = (question.text, question.details_json, question.schema_json)
    form = AnswerForm(question, request.POST if posted else None)
    if posted:
        check_shown(request, facts, "The question")
        try:
            if form.is_valid():
                _answer(request, question, form)
                return redirect(question.run)
        except InvalidInput as refusal:
            show_problems(form, refusal, form.place)
        except NotPossible as refusal:
            refuse(request, refusal)
            return redirect(_latest(question))
    closed = why_closed(question)
    if posted and closed:
        refuse(request, f"{closed} This answer did not count.")
        return redirect(_latest(question))
    context = {
        "question": question,
        "run": question.run,
        "details": _rows(question.details),
        "given": _rows(question.given_values),
        "closed": closed,
        "is_late": question.until and question.until <= clock.now(),
        "latest": _latest(question) if question.superseded else None,
        "form": form if question.role in roles and not closed else None,
        "facts": facts,
    }
    status = 400 if form.errors else 200
    return render(request, "checkpoints/runs/question.html", context, status=status)


def _answer(request: HttpRequest, question: Question, form: AnswerForm) -> None:
    answered = answers.answer(
        question.run_id,
        question.name,
        author(request),
        approved=form.verdict == "approve",
        note=form.cleaned_data["note"],
        values=form.given,
        question_id=question.pk,
        roles=roles_of(request),
    )
    paused = " The run is paused, and reads this once it is resumed." * answered.run.is_paused
    tell(request, f"You {answered.outcome} it.{paused}")


def _latest(question: Question) -> Question:
    return Question.objects.filter(step=question.step_id).latest("pk")


def _rows(shown: dict[str, Any]) -> list[tuple[str, str, bool]]:
    """Each name, its value, and whether that is JSON. Nothing is cut, since it is answered for."""
    rows = []
    for name, value in shown.items():
        nested = isinstance(value, dict | list | bool | None)
        text = values.as_json(value, indent=2) if nested else values.storable(values.plain(value))
        rows.append((values.storable(name), text, isinstance(value, dict | list)))
    return rows
