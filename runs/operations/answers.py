"""Answering a run's question. The pages, the command and the API all come through here."""

from collections.abc import Collection
from typing import Any
from uuid import UUID

from django.db import transaction

from ledger.base import clock
from ledger.base.redaction import typed_text
from ledger.base.values import Unstorable, encode, same, storable
from ledger.models import AuditEvent
from runs.engine.errors import AlreadyDone, InvalidInput, NotPossible, UnknownRun
from runs.engine.waits.conditions import locked_or_none, wake_if_over
from runs.engine.waits.question_fields import check_answer
from runs.models import Event, Question, Run
from runs.models.questions import PERMISSIONS
from runs.operations.control import NOTE_CHARACTERS
from runs.status.questions import why_closed

MAX_VALUES_CHARACTERS = 100_000


class UnknownQuestion(InvalidInput):
    pass


class WrongRole(NotPossible):
    pass


def answer(
    run_id: UUID,
    name: str,
    by: str,
    *,
    approved: bool,
    note: str = "",
    values: dict[str, Any] | None = None,
    question_id: int | None = None,
    roles: Collection[str] = tuple(PERMISSIONS),
) -> Question:
    """Pass the `question_id` that was shown, so that the answer can't go to a later question.

    `roles` are those that `by` holds. A repeat of the answer that counted raises AlreadyDone,
    and any other that comes too late raises NotPossible, which says whose counted.
    """
    question = find_question(run_id, name, question_id)
    if question.role not in roles:
        raise WrongRole(f"Only an {question.role} can answer that question.")
    if len(note := note.strip()) > NOTE_CHARACTERS:
        raise InvalidInput(f"A note may have up to {NOTE_CHARACTERS:,} characters.", "note")
    given = {
        "outcome": Question.Outcome.APPROVED if approved else Question.Outcome.DECLINED,
        "by": storable(by)[:200],
        "note": typed_text(note, NOTE_CHARACTERS),
        "values_json": _stored(values if approved and values is not None else {}),
    }
    _check_is_open(question, given)  # first, so that nobody mends an answer that can't count
    if approved:  # A validator is the author's code, so it runs outside the lock.
        check_answer(question, values or {})
    with transaction.atomic():
        if (run := locked_or_none(run_id)) is None:
            raise UnknownRun(f"There is no run with the ID {run_id}.", "run")
        question = run.questions.get(pk=question.pk)
        _check_is_open(question, given)
        now = clock.now()
        run.questions.filter(pk=question.pk).update(answered_at=now, **given)
        question.refresh_from_db(fields=["answered_at", *given])
        _log(run, question)
        wake_if_over(run)
    return question


def find_question(run_id: UUID, name: str, question_id: int | None = None) -> Question:
    """With no ID, the last that its step has asked."""
    if (run := Run.objects.only("title", "state").filter(pk=run_id).first()) is None:
        raise UnknownRun(f"There is no run with the ID {run_id}.", "run")
    named = Question.objects.filter(run=run_id, name=storable(name)).order_by("pk")
    if (found := named.last()) is None:
        names = " and ".join(
            f"“{each}”" for each in run.questions.open().values_list("name", flat=True)
        )
        now = f"It is asking {names}." if names else "It has no open question."
        raise UnknownQuestion(f"{run} has not asked “{storable(name):.100}”. {now}", "name")
    if question_id is not None and (found := named.filter(pk=question_id).first()) is None:
        raise UnknownQuestion(f"“{name}” has no question with that ID.", "question_id")
    return found


def _stored(values: object) -> str:
    if not isinstance(values, dict):
        raise InvalidInput("The values must be a JSON object.", "values")
    try:
        text = encode(values)
    except Unstorable as error:
        raise InvalidInput(f"The answer's {error}.", "values") from None
    if len(text) > MAX_VALUES_CHARACTERS:
        raise InvalidInput(
            f"The values are {len(text):,} characters long, and the limit is "
            f"{MAX_VALUES_CHARACTERS:,}.",
            "values",
        )
    return text


def _check_is_open(question: Question, given: dict[str, str]) -> None:
    if not (why := why_closed(question)):
        return
    repeats = all(getattr(question, each) == given[each] for each in ("outcome", "by", "note"))
    if repeats and same(question.values_json, given["values_json"]) and not question.superseded:
        raise AlreadyDone(why)
    raise NotPossible(f"{why} This answer did not count.")


def _log(run: Run, question: Question) -> None:
    asked = question.text if len(question.text) <= 150 else f"{question.text[:149]}…"
    said = f"{question.get_outcome_display()} “{asked}”"
    said += f" Note: {question.note}" if question.note else ""
    AuditEvent.record(question.by, f"Answered: {run}. {said}", question.get_absolute_url())
    run.events.create(
        kind=Event.Kind.ANSWERED, attempt=run.attempt, by=question.by, detail=said, at=clock.now()
    )
