"""Runs, entries and notes as programs read them, from the API or from `show --json`."""

from datetime import datetime
from typing import Annotated, Any
from uuid import UUID

from pydantic import Field
from typing_extensions import TypedDict

from ledger.base.reasons import Reason
from ledger.models import DID_NOT_HAPPEN, Entry
from ledger.models import State as EntryState
from runs.models import Event, Question, Run, State, Step
from runs.models.questions import PERMISSIONS
from runs.status.entries import as_used_by
from runs.status.run import RunStatus


def _one_of(names: list[str]) -> Any:
    """For the API's schema."""
    return Field(json_schema_extra={"enum": list(names)})


class Progress(TypedDict):
    done: int
    total: int | None
    unit: str


class EntryFacts(TypedDict):
    action: str
    subject: str
    state: Annotated[str, _one_of(EntryState.values)]
    confirmation_id: str | None
    request: dict[str, Any]
    changed_at: datetime


class RunSummary(TypedDict):
    id: UUID
    agent: str
    key: str | None
    title: str
    state: Annotated[str, _one_of(State.values)]
    reason: Annotated[str, _one_of(Reason.values)] | None
    stalled: bool
    summary: str
    progress: Progress
    step: str | None
    attempt: int
    error: str | None
    created_at: datetime
    changed_at: datetime


class QuestionFacts(TypedDict):
    id: int
    name: str
    question: str
    details: dict[str, Any]
    fields: dict[str, Any] | None  # a JSON schema
    role: Annotated[str, _one_of(list(PERMISSIONS))]
    why_again: str | None
    asked_at: datetime
    until: datetime | None


class AnswerFacts(TypedDict):
    question_id: int
    name: str
    approved: bool
    by: str
    note: str
    values: dict[str, Any]
    at: datetime


class UsageFacts(TypedDict):
    turns: int
    tool_calls: int
    tokens_in: int
    tokens_out: int
    token_budget: int | None


class RunFacts(RunSummary):
    input: dict[str, Any]
    result: Any
    ledger: list[EntryFacts]
    questions: list[QuestionFacts]  # those that are open
    usage: UsageFacts  # of language models


class NoteFacts(TypedDict):
    kind: Annotated[str, _one_of(Event.Kind.values)]
    by: str | None
    text: str
    at: datetime


def run_summary(now: RunStatus) -> RunSummary:
    run = now.run
    return {
        "id": run.pk,
        "agent": run.agent,
        "key": run.key or None,
        "title": run.title,
        "state": run.state,
        "reason": run.reason or None,
        "stalled": now.state == "stalled",
        "summary": now.sentence,
        "progress": {"done": now.done, "total": now.total, "unit": now.unit},
        "step": run.step_name or None,
        "attempt": run.attempt,
        "error": run.error or None,
        "created_at": run.created_at,
        "changed_at": run.changed_at,
    }


def run_facts(now: RunStatus) -> RunFacts:
    run = now.run
    steps = run.steps.filter(entry__isnull=False).select_related("entry").order_by("pk")
    ledger = [_entry_facts_for(run, step) for step in steps]
    return {
        **run_summary(now),
        "input": run.input,
        "result": run.result,
        "ledger": ledger,
        "questions": [_question_facts(each) for each in Question.objects.open().filter(run=run)],
        "usage": {
            "turns": run.turns,
            "tool_calls": run.tool_calls,
            "tokens_in": run.tokens_in,
            "tokens_out": run.tokens_out,
            "token_budget": run.token_budget,
        },
    }


def _question_facts(question: Question) -> QuestionFacts:
    return {
        "id": question.pk,
        "name": question.name,
        "question": question.text,
        "details": question.details,
        "fields": question.schema,
        "role": question.role,
        "why_again": question.why_again or None,
        "asked_at": question.asked_at,
        "until": question.until,
    }


def answer_facts(question: Question) -> AnswerFacts:
    assert question.answered_at
    return {
        "question_id": question.pk,
        "name": question.name,
        "approved": question.outcome == Question.Outcome.APPROVED,
        "by": question.by,
        "note": question.note,
        "values": question.given_values,
        "at": question.answered_at,
    }


def _entry_facts_for(run: Run, step: Step) -> EntryFacts:
    entry = as_used_by(run, step)
    if entry.state in DID_NOT_HAPPEN and entry.proposed_json:
        entry.request_json = entry.proposed_json
    return entry_facts(entry)


def entry_facts(entry: Entry) -> EntryFacts:
    return {
        "action": entry.action,
        "subject": entry.subject,
        "state": entry.state,
        "confirmation_id": entry.confirmation_id or None,
        "request": entry.request,
        "changed_at": entry.changed_at,
    }


def note_facts(event: Event) -> NoteFacts:
    return {"kind": event.kind, "by": event.by or None, "text": event.detail, "at": event.at}
