"""Resume, mend, pause and cancel, as on a run's page."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from ninja import Router, Schema
from pydantic import BaseModel, ConfigDict, Field

from runs.api.errors import ApiError
from runs.api.routes.shared import as_response, responses, token_of, visible_run
from runs.api.tokens import Bearer
from runs.engine.errors import (
    AlreadyDone,
)
from runs.models import Run
from runs.operations import budgets, control
from runs.operations.mend import check_it_has_not_moved_on, mend, refusal
from runs.status import facts
from runs.status.mend import plan_mending
from runs.status.run import run_status

router = Router()


class NewMending(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)
    input: dict[str, Any] | None = Field(None, description="The fields to correct.")
    from_step: str | None = Field(None, alias="from", description="The step to redo from.")
    reason: str = Field("", max_length=control.NOTE_CHARACTERS)
    attempt: int | None = Field(None, description="The one that you saw.")
    dry_run: bool = Field(False, description="Says what would be done, and changes nothing.")


class Mended(Schema):
    run: facts.RunSummary
    changes: list[str]
    kept: list[str]
    redone: list[str]
    sent: list[str]


@router.post("/runs/{run_id}/resume", auth=Bearer("resume"), response=responses(facts.RunSummary))
def resume_run(
    request: HttpRequest, run_id: UUID, attempt: int | None = None, token_budget: int | None = None
) -> HttpResponse:
    """With the `attempt` that you saw, a repeat can't answer a later failure."""
    if (ahead := run_status(found := visible_run(request, run_id)).preview) and ahead.obstacle:
        raise ApiError(409, ahead.sentence)
    if (tokens := token_budget) is not None:
        return _press(
            request, run_id, lambda run, by: budgets.raise_budget(run, tokens, by, attempt=attempt)
        )
    budgets.check_resume_can_help(found, "with ?token_budget=")
    return _press(request, run_id, lambda run, by: control.resume(run, by, attempt=attempt))


@router.post("/runs/{run_id}/mend", auth=Bearer("mend"), response=responses(Mended), by_alias=True)
def mend_run(request: HttpRequest, run_id: UUID, body: NewMending) -> HttpResponse:
    """Corrects a stopped run's input, redoes it from a step, or both, and resumes it."""
    run, by = visible_run(request, run_id), str(token_of(request))
    asked: dict[str, Any] = {"from_step": body.from_step, "input": body.input}
    check_it_has_not_moved_on(run, body.attempt)
    plan = plan_mending(run, **asked)
    if plan.obstacles:
        raise ApiError(409, refusal(plan), "from" if body.from_step else "input")
    said = plan.lines if body.dry_run else {}
    if not body.dry_run:
        asked |= {"why": body.reason, "attempt": run.attempt}
        run = mend(run.pk, by, review=lambda final: said.update(final.lines), **asked)
    return as_response({"run": facts.run_summary(run_status(run)), **said})


@router.post("/runs/{run_id}/pause", auth=Bearer("cancel"), response=responses(facts.RunSummary))
def pause_run(request: HttpRequest, run_id: UUID) -> HttpResponse:
    return _press(request, run_id, control.pause)


@router.post("/runs/{run_id}/cancel", auth=Bearer("cancel"), response=responses(facts.RunSummary))
def cancel_run(request: HttpRequest, run_id: UUID) -> HttpResponse:
    return _press(request, run_id, control.cancel)


def _press(request: HttpRequest, run_id: UUID, act: Callable[[UUID, str], Run]) -> HttpResponse:
    with suppress(AlreadyDone):
        act(visible_run(request, run_id).pk, str(token_of(request)))
    return as_response(facts.run_summary(run_status(visible_run(request, run_id))))
