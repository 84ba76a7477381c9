"""`run.ask`. An answer is written to its Question, and the run saves it as the step's value."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from django.conf import settings

from ledger.base import clock, values
from ledger.base.reasons import Reason
from runs.engine import sql
from runs.engine.attempt import Attempt
from runs.engine.errors import InvalidInput
from runs.engine.step_call import StepCall
from runs.engine.steps import value_or_error
from runs.engine.waits.parking import begin, checked_span, park, saved_terms
from runs.engine.waits.question_fields import read_values, schema_of
from runs.models import Question, Step, Wait
from runs.models.questions import PERMISSIONS

if TYPE_CHECKING:
    from pydantic import BaseModel

MAX_QUESTION_CHARACTERS = 2000
MAX_DETAILS_CHARACTERS = 100_000


@dataclass(frozen=True)
class Answer:
    approved: bool = False
    by: str | None = None
    note: str = ""
    # Of the question's `fields`, by name. Only an approval has any.
    values: dict[str, Any] = field(default_factory=dict)
    timed_out: bool = False

    def __bool__(self) -> bool:
        """So that `if run.ask(...)` never takes a decline or a timeout for an approval."""
        return self.approved


def ask(
    attempt: Attempt,
    name: str,
    question: str,
    details: dict[str, Any] | None,
    fields: "type[BaseModel] | None",
    role: str,
    timeout: clock.Duration | None,
) -> Answer:
    wanted = _draft(question, details, fields, role)
    patience = None if timeout is None else checked_span(attempt, name, "timeout", timeout)
    with attempt.step_call(name, Step.Kind.ASK, 0, settings.CHECKPOINTS_STEP_SECONDS) as step_call:
        saved = values.decode(step_call.saved.value_json or "{}") if step_call.done else {}
        # A timeout was nobody's word on what was shown, so it stands whatever a replay brings.
        if not (saved.get("timed_out") or saved.get("about") == _digest(wanted)):
            saved = values.decode(_run_ask(step_call, wanted, fields, patience))
    del saved["about"]
    return Answer(**saved)


def _draft(text: object, details: object, fields: "type[BaseModel] | None", role: str) -> Question:
    if not isinstance(text, str) or not text.strip():
        raise ValueError(f"A question must be some text, not {text!r:.100}")
    if not isinstance(details, dict | None):
        raise TypeError(f"A question's details must be a dict, not {type(details).__name__}")
    if not isinstance(role, str) or role not in PERMISSIONS:
        raise ValueError(f'role must be "operator" or "admin", not {role!r:.100}')
    try:
        details_json = values.encode(details or {})
    except values.Unstorable as error:
        raise ValueError(f"In the question's details, the {error}") from None
    for what, length, most in (
        ("question is", len(text), MAX_QUESTION_CHARACTERS),
        ("question's details are", len(details_json), MAX_DETAILS_CHARACTERS),
    ):
        if length > most:
            raise ValueError(f"The {what} {length:,} characters long, and the limit is {most:,}")
    return Question(
        text=values.storable(text),
        details_json=details_json,
        role=role,
        schema_json="" if fields is None else schema_of(fields),
        model_path="" if fields is None else f"{fields.__module__}:{fields.__qualname__}",
    )


def _run_ask(
    step_call: StepCall,
    wanted: Question,
    fields: "type[BaseModel] | None",
    patience: timedelta | None,
) -> str:
    step_call.attempt.yield_if_asked()
    run_id, name = step_call.attempt.claim.run_id, step_call.name
    asked = Question.objects.filter(step__run=run_id, step__name=name).order_by("pk")
    seen = step_call.attempt.surely(asked.last)
    why_again = _what_changed(seen, wanted) if seen else ""
    given: dict[str, Any] = {}
    # A person has answered it, so the clock starts anew if they must answer again.
    anew = bool(why_again and seen and seen.outcome)
    if seen and fields and seen.outcome == Question.Outcome.APPROVED and not why_again:
        try:
            given = _read(step_call, fields, seen)
        except InvalidInput as refusal:
            why_again = values.storable(f"The answer of {seen.by} could not be used. {refusal}")
    until: datetime | None = None

    def decide(_: sql.Fence) -> str | None:
        nonlocal until
        now, last = clock.now(), asked.last()
        wait = saved_terms(step_call) or begin(step_call, now, patience)
        until = wait.until
        if _version(last) != _version(seen):
            return None  # If an answer has just come, parking wakes the run again.
        if last and last.outcome and not why_again:
            approved = last.outcome == Question.Outcome.APPROVED
            return _value(wanted, Answer(approved, last.by, last.note, given))
        if anew:
            Wait.objects.filter(pk=wait.pk).delete()
            wait = begin(step_call, now, patience)
            until = wait.until
        is_over = until is not None and until <= now
        if last is None or last.outcome or (why_again and not is_over):
            last = _put(wanted, wait, now, last, why_again)
        if not is_over:
            return None
        asked.filter(pk=last.pk).update(answered_at=now, outcome=Question.Outcome.TIMED_OUT)
        return _value(wanted, Answer(timed_out=True))

    if (saved := step_call.save_if(decide)) is None:
        raise park(step_call, Reason.QUESTION, until)
    return saved


def _read(step_call: StepCall, fields: "type[BaseModel]", answered: Question) -> dict[str, Any]:
    """A validator is the author's code, so it runs outside the lock and within a step's limit."""
    outcome = step_call.overdue() or value_or_error(
        step_call, lambda: read_values(fields, answered.given_values)
    )
    step_call.raise_if_stopped()
    if isinstance(outcome, InvalidInput):
        raise outcome
    if isinstance(outcome, BaseException):
        raise step_call.failure(outcome)
    given: dict[str, Any] = values.decode(outcome)
    return given


def _put(wanted: Question, wait: Wait, now: datetime, last: Question | None, why: str) -> Question:
    step = wait.step
    if last:
        Question.objects.filter(pk=last.pk).update(
            superseded=True, answered_at=last.answered_at or now
        )
        # In this commit, so that no crash leaves a superseded answer as the step's value.
        Step.objects.filter(pk=step.pk).update(state=Step.State.WAITING, finished_at=None)
    assert step.run_id
    wanted.pk, wanted.run_id, wanted.step, wanted.name = None, step.run_id, step, step.name
    wanted.asked_at, wanted.until, wanted.why_again = now, wait.until, why
    wanted.save(force_insert=True)
    return wanted


def _what_changed(last: Question, wanted: Question) -> str:
    if last.text != wanted.text:
        what = "The question"
    elif not values.same(last.details_json, wanted.details_json):
        what = "The details"
    elif last.role != wanted.role:
        what = "The role that must answer"
    elif not last.outcome and not values.same(last.schema_json or "0", wanted.schema_json or "0"):
        what = "The fields"
    else:
        return ""
    if not last.outcome:
        return f"{what} changed before anyone had answered."
    return f"{what} changed after {last.by} {last.outcome} it, so that answer no longer counts."


def _version(question: Question | None) -> tuple[int, str] | None:
    return (question.pk, question.outcome) if question else None


def _value(about: Question, answer: Answer) -> str:
    return values.encode({**asdict(answer), "about": _digest(about)})


def _digest(question: Question) -> str:
    shown = json.dumps([question.text, json.loads(question.details_json)], sort_keys=True)
    return hashlib.sha256(shown.encode()).hexdigest()[:32]
