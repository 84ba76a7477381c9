"""Starting runs and reading them, and the notes in their threads."""

from datetime import date
from typing import Annotated, Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from ninja import Router, Schema
from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from ledger.base import values
from ledger.pages.paging import page_of
from runs.api.errors import ApiError
from runs.api.routes.shared import (
    as_response,
    check_filters,
    json_page,
    responses,
    token_of,
    visible_run,
)
from runs.api.tokens import Bearer
from runs.engine.batches.paths import named_file
from runs.engine.batches.uploads import warnings_about
from runs.engine.creation import start_for
from runs.engine.times import parsed_time
from runs.models.run import new_id
from runs.operations import control
from runs.pages.lists import RunFilter
from runs.status import facts
from runs.status.run import run_status, run_statuses

router = Router()


class NewRun(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)
    agent: str
    key: str | None = Field(None, description="Makes the request safe to repeat.")
    input: dict[str, Any] = {}
    file: str | None = Field(None, description="A file in CHECKPOINTS_FILES.")
    encoding: str | None = Field(None, description="The file's, if it must not be guessed.")
    sheet: str | None = Field(None, description="The workbook's sheet to read.")
    header_row: int | None = Field(
        None, description="The row that names the columns, counted from 1, or 0 if none does."
    )
    columns: dict[str, str] | None = Field(
        None,
        description="What columns hold, among the agent's meanings. `none` leaves one alone.",
        examples=[{"Notes": "none"}],
    )
    at: str | None = Field(
        None, description="When to begin, with its zone.", examples=["2030-01-31T09:00:00Z"]
    )
    token_budget: int | None = Field(
        None, description="It stops for a person once it has used this many of a model's tokens."
    )


class NewNote(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)
    text: Annotated[
        str,
        StringConstraints(strip_whitespace=True, min_length=1, max_length=control.NOTE_CHARACTERS),
    ]
    key: Annotated[str, Field(pattern=r"^[ -~]{1,50}$")] | None = None


class StartedSummary(facts.RunSummary, total=False):
    warnings: list[str]  # what was guessed about the file, and may be wrong


class StartedRun(facts.RunFacts, total=False):
    warnings: list[str]


class RunPage(Schema):
    items: list[facts.RunSummary]
    next: str | None


class NotePage(Schema):
    items: list[facts.NoteFacts]
    next: str | None


@router.post("/runs", auth=Bearer("start"), response=responses(StartedRun | StartedSummary, 201))
def start_run(request: HttpRequest, body: NewRun) -> HttpResponse:
    """201 for a new run, and 200 if the key already has this one. Without `read`, a summary."""
    token, run_id = token_of(request), new_id()
    if not token.covers(body.agent):
        raise ApiError(403, f"The {token} is only for {', '.join(token.agents)}.", "agent")
    file = None if body.file is None else named_file(body.file)
    run = start_for(
        str(token),
        body.agent,
        key=body.key,
        input=body.input,
        file=file,
        encoding=body.encoding,
        sheet=body.sheet,
        header_row=body.header_row,
        columns=body.columns,
        at=parsed_time(body.at),
        token_budget=body.token_budget,
        id=run_id,
    )
    describe = facts.run_facts if "read" in token.verbs else facts.run_summary
    said: dict[str, Any] = {**describe(run_status(run))}
    if run.snapshot and (warnings := warnings_about(run.snapshot, has_a_key=bool(run.key))):
        said["warnings"] = warnings
    return as_response(said, 201 if run.pk == run_id else 200)


@router.get("/runs", auth=Bearer("read"), response=responses(RunPage))
def list_runs(
    request: HttpRequest,
    agent: str = "",
    state: str = "",
    key: str = "",
    since: date | None = None,
    until: date | None = None,
    after: UUID | None = None,
) -> HttpResponse:
    """The newest first. Pass `next` as `after`."""
    check_filters(form := RunFilter(request.GET))
    also = {"key": values.storable(key), "agent__in": token_of(request).agents}
    page = form.page(request, **{name: value for name, value in also.items() if value})
    return json_page(map(facts.run_summary, run_statuses(page.rows)), page.next_after)


@router.get("/runs/{run_id}", auth=Bearer("read"), response=responses(facts.RunFacts))
def read_run(request: HttpRequest, run_id: UUID) -> HttpResponse:
    return as_response(facts.run_facts(run_status(visible_run(request, run_id))))


@router.get("/runs/{run_id}/notes", auth=Bearer("read"), response=responses(NotePage))
def list_notes(request: HttpRequest, run_id: UUID, after: int | None = None) -> HttpResponse:
    """The run's thread, notes among events, the oldest first."""
    page = page_of(request, visible_run(request, run_id).events.all(), newest_first=False)
    return json_page(map(facts.note_facts, page.rows), page.next_after)


@router.post("/runs/{run_id}/notes", auth=Bearer("note"), response=responses(facts.NoteFacts))
def add_note(request: HttpRequest, run_id: UUID, body: NewNote) -> HttpResponse:
    run, by = visible_run(request, run_id), str(token_of(request))
    return as_response(facts.note_facts(control.add_note(run.pk, by, body.text, body.key or "")))
