"""The signals and answers that runs wait for."""

from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from ninja import Router, Schema
from pydantic import BaseModel, ConfigDict, Field

from runs.api.routes.shared import as_response, responses, token_of, visible_run
from runs.api.tokens import Bearer
from runs.engine.errors import (
    AlreadyDone,
)
from runs.engine.waits.signals import send_signal_for
from runs.operations import answers, control
from runs.status import facts

router = Router()


class NewSignal(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)
    topic: str
    value: Any = None
    key: str | None = Field(None, description="Makes the request safe to repeat.")


class NewAnswer(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)
    name: str
    approved: bool
    note: str = Field("", max_length=control.NOTE_CHARACTERS)
    values: dict[str, Any] = {}
    question_id: int | None = Field(None, description="The `id` of the question that you read.")


class Signalled(Schema):
    sent: bool


@router.post("/runs/{run_id}/signals", auth=Bearer("signal"), response=responses(Signalled, 201))
def signal_run(request: HttpRequest, run_id: UUID, body: NewSignal) -> HttpResponse:
    """201 once it is stored, and 200 if the run already has a signal with that key."""
    run, by = visible_run(request, run_id), str(token_of(request))
    sent = send_signal_for(by, run, body.topic, body.value, key=body.key)
    return as_response({"sent": sent}, 201 if sent else 200)


@router.post(
    "/runs/{run_id}/answers", auth=Bearer("answer"), response=responses(facts.AnswerFacts, 201)
)
def answer_run(request: HttpRequest, run_id: UUID, body: NewAnswer) -> HttpResponse:
    """201 if it counts, 200 for a repeat of that, and 409 if another came first."""
    run, by = visible_run(request, run_id), str(token_of(request))
    question = answers.find_question(run.pk, body.name, body.question_id)
    try:
        answered = answers.answer(
            run.pk,
            body.name,
            by,
            approved=body.approved,
            note=body.note,
            values=body.values,
            question_id=question.pk,
            roles=["operator"],  # as no token can amend the ledger, none is an admin
        )
    except AlreadyDone:
        question.refresh_from_db()
        return as_response(facts.answer_facts(question))
    return as_response(facts.answer_facts(answered), 201)
