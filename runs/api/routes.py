"""The API's routes. They call the same functions as the pages and the commands."""

from collections.abc import Callable
from contextlib import suppress
from datetime import date
from typing import Annotated, Any
from uuid import UUID

from django import forms
from django.db import InterfaceError, OperationalError
from django.db.models import Exists, OuterRef, Q
from django.http import Http404, HttpRequest, HttpResponse
from ninja import NinjaAPI, Schema
from ninja.errors import HttpError, ValidationError
from ninja.parser import Parser
from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from ledger import statement
from ledger.base import values
from ledger.pages.filters import SearchForm, StatementForm
from ledger.pages.paging import page_in_time, page_of
from runs.api.errors import ApiError, error
from runs.api.tokens import Bearer
from runs.engine.batches.paths import named_file
from runs.engine.batches.uploads import warnings_about
from runs.engine.creation import parsed_input, start_for
from runs.engine.errors import (
    AlreadyDone,
    InvalidInput,
    KeyTaken,
    NotPossible,
    RunIsFinal,
    UnknownRun,
)
from runs.engine.times import parsed_time
from runs.engine.waits.signals import send_signal_for
from runs.logs import get_logger
from runs.models import Run, Step, Token
from runs.models.run import new_id
from runs.operations import answers, budgets, control
from runs.operations.mend import check_it_has_not_moved_on, mend, refusal
from runs.pages.lists import RunFilter
from runs.status import facts as facts
from runs.status.mend import plan_mending
from runs.status.run import run_status, run_statuses

log = get_logger(__name__)


class StrictParser(Parser):
    def parse_body(self, request: HttpRequest) -> dict[str, Any]:
        return parsed_input(request.body, "The body")  # an amount that is given twice is refused


api = NinjaAPI(
    title="Checkpoints", urls_namespace="checkpoints", docs_url=None, parser=StrictParser()
)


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


class Problem(Schema):
    error: str
    field: str | None


class Signalled(Schema):
    sent: bool


class RunPage(Schema):
    items: list[facts.RunSummary]
    next: str | None


class NotePage(Schema):
    items: list[facts.NoteFacts]
    next: str | None


class EntryPage(Schema):
    items: list[facts.EntryFacts]
    next: str | None


class MovementPage(Schema):
    items: list[statement.MovementFacts]
    next: str | None


def _responses(shape: Any, *also: int) -> dict[Any, Any]:
    return {
        **dict.fromkeys((200, *also), shape),
        frozenset({400, 401, 403, 404, 409, 413, 422, 500, 503}): Problem,
    }


@api.post("/runs", auth=Bearer("start"), response=_responses(StartedRun | StartedSummary, 201))
def start_run(request: HttpRequest, body: NewRun) -> HttpResponse:
    """201 for a new run, and 200 if the key already has this one. Without `read`, a summary."""
    token, run_id = _token(request), new_id()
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
    return _json(said, 201 if run.pk == run_id else 200)


@api.get("/runs", auth=Bearer("read"), response=_responses(RunPage))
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
    _check(form := RunFilter(request.GET))
    runs = form.runs().filter(key=values.storable(key)) if key else form.runs()
    agents = _token(request).agents
    page = page_of(request, runs.filter(agent__in=agents) if agents else runs)
    return _page(map(facts.run_summary, run_statuses(page.rows)), page.next_after)


@api.get("/runs/{run_id}", auth=Bearer("read"), response=_responses(facts.RunFacts))
def read_run(request: HttpRequest, run_id: UUID) -> HttpResponse:
    return _json(facts.run_facts(run_status(_run(request, run_id))))


@api.post("/runs/{run_id}/resume", auth=Bearer("resume"), response=_responses(facts.RunSummary))
def resume_run(
    request: HttpRequest, run_id: UUID, attempt: int | None = None, token_budget: int | None = None
) -> HttpResponse:
    """With the `attempt` that you saw, a repeat can't answer a later failure."""
    if (ahead := run_status(found := _run(request, run_id)).preview) and ahead.obstacle:
        raise ApiError(409, ahead.sentence)
    if (tokens := token_budget) is not None:
        return _press(
            request, run_id, lambda run, by: budgets.raise_budget(run, tokens, by, attempt=attempt)
        )
    budgets.check_resume_can_help(found, "with ?token_budget=")
    return _press(request, run_id, lambda run, by: control.resume(run, by, attempt=attempt))


@api.post("/runs/{run_id}/mend", auth=Bearer("mend"), response=_responses(Mended), by_alias=True)
def mend_run(request: HttpRequest, run_id: UUID, body: NewMending) -> HttpResponse:
    """Corrects a stopped run's input, redoes it from a step, or both, and resumes it."""
    run, by = _run(request, run_id), str(_token(request))
    asked: dict[str, Any] = {"from_step": body.from_step, "input": body.input}
    check_it_has_not_moved_on(run, body.attempt)
    plan = plan_mending(run, **asked)
    if plan.obstacles:
        raise ApiError(409, refusal(plan), "from" if body.from_step else "input")
    said = plan.lines if body.dry_run else {}
    if not body.dry_run:
        asked |= {"why": body.reason, "attempt": run.attempt}
        run = mend(run.pk, by, review=lambda final: said.update(final.lines), **asked)
    return _json({"run": facts.run_summary(run_status(run)), **said})


@api.post("/runs/{run_id}/pause", auth=Bearer("cancel"), response=_responses(facts.RunSummary))
def pause_run(request: HttpRequest, run_id: UUID) -> HttpResponse:
    return _press(request, run_id, control.pause)


@api.post("/runs/{run_id}/cancel", auth=Bearer("cancel"), response=_responses(facts.RunSummary))
def cancel_run(request: HttpRequest, run_id: UUID) -> HttpResponse:
    return _press(request, run_id, control.cancel)


@api.post("/runs/{run_id}/signals", auth=Bearer("signal"), response=_responses(Signalled, 201))
def signal_run(request: HttpRequest, run_id: UUID, body: NewSignal) -> HttpResponse:
    """201 once it is stored, and 200 if the run already has a signal with that key."""
    run, by = _run(request, run_id), str(_token(request))
    sent = send_signal_for(by, run, body.topic, body.value, key=body.key)
    return _json({"sent": sent}, 201 if sent else 200)


@api.post(
    "/runs/{run_id}/answers", auth=Bearer("answer"), response=_responses(facts.AnswerFacts, 201)
)
def answer_run(request: HttpRequest, run_id: UUID, body: NewAnswer) -> HttpResponse:
    """201 if it counts, 200 for a repeat of that, and 409 if another came first."""
    run, by = _run(request, run_id), str(_token(request))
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
        return _json(facts.answer_facts(question))
    return _json(facts.answer_facts(answered), 201)


@api.get("/runs/{run_id}/notes", auth=Bearer("read"), response=_responses(NotePage))
def list_notes(request: HttpRequest, run_id: UUID, after: int | None = None) -> HttpResponse:
    """The run's thread, notes among events, the oldest first."""
    page = page_of(request, _run(request, run_id).events.all(), newest_first=False)
    return _page(map(facts.note_facts, page.rows), page.next_after)


@api.post("/runs/{run_id}/notes", auth=Bearer("note"), response=_responses(facts.NoteFacts))
def add_note(request: HttpRequest, run_id: UUID, body: NewNote) -> HttpResponse:
    run = _run(request, run_id)
    return _json(
        facts.note_facts(control.add_note(run.pk, str(_token(request)), body.text, body.key or ""))
    )


@api.get("/ledger", auth=Bearer("ledger"), response=_responses(EntryPage))
def list_entries(
    request: HttpRequest,
    q: str = "",
    action: str = "",
    state: str = "",
    since: date | None = None,
    until: date | None = None,
    after: int | None = None,
) -> HttpResponse:
    """`q` is a whole subject or confirmation ID."""
    _check(form := SearchForm(request.GET))
    entries = form.entries(whole=True)
    if agents := _token(request).agents:
        used = Q(entry=OuterRef("pk")) | Q(entry=OuterRef("undoes"))
        entries = entries.filter(Exists(Step.objects.filter(used, run__agent__in=agents)))
    page = page_of(request, entries)
    return _page(map(facts.entry_facts, page.rows), page.next_after)


@api.get("/movements", auth=Bearer("ledger"), response=_responses(MovementPage))
def list_movements(
    request: HttpRequest,
    action: str = "",
    currency: str = "",
    since: date | None = None,
    until: date | None = None,
    after: int | None = None,
) -> HttpResponse:
    """The newest first. `amount` is signed, and in major units."""
    _check(form := StatementForm(request.GET))
    movements = form.movements()
    if agents := _token(request).agents:
        used = Step.objects.filter(entry=OuterRef("entry"), run__agent__in=agents)
        movements = movements.filter(Exists(used))
    page = page_in_time(request, movements)
    return _page(statement.facts(page.rows), page.next_after)


@api.exception_handler(Exception)
@api.exception_handler(Http404)
@api.exception_handler(HttpError)
@api.exception_handler(ValidationError)
def _refusal(request: HttpRequest, problem: Any) -> HttpResponse:
    match problem:
        case ApiError():
            return error(problem.status, str(problem), problem.field)
        case UnknownRun():
            return error(404, str(problem), "run_id")
        case KeyTaken() | RunIsFinal():
            return error(409, str(problem), problem.field)
        case InvalidInput():
            return error(422, str(problem), problem.field)
        case answers.WrongRole():
            return error(403, f"{problem} A token counts as an operator.", "Authorization")
        case NotPossible():
            return error(409, str(problem))
        case ValidationError():
            where, *names = problem.errors[0]["loc"]
            field = ".".join(map(str, names[1:] if where == "body" else names)) or where
            return error(422, f"{field}: {problem.errors[0]['msg']}.", field)
        case HttpError():
            return error(problem.status_code, str(problem.__cause__ or problem), "body")
        case Http404():
            return error(404, "There is no such page of results.", "after")
        case InterfaceError() | OperationalError():
            return error(503, "The database is out of reach. Try again, under the same key.")
    log.error("The API failed on %s.", request.path, exc_info=problem)
    return error(500, "Something went wrong. The server's log has the cause.")


def _token(request: HttpRequest) -> Token:
    token: Token = request.auth  # type: ignore[attr-defined]
    return token


def _run(request: HttpRequest, run_id: UUID) -> Run:
    run = Run.objects.filter(pk=run_id, range_of=None).first()
    if run is None or not _token(request).covers(run.agent):
        raise ApiError(404, "There is no such run for this token.", "run_id")
    return run


def _press(request: HttpRequest, run_id: UUID, act: Callable[[UUID, str], Run]) -> HttpResponse:
    with suppress(AlreadyDone):
        act(_run(request, run_id).pk, str(_token(request)))
    return _json(facts.run_summary(run_status(_run(request, run_id))))


def _check(form: forms.Form) -> None:
    for field, problems in form.errors.items():
        raise ApiError(422, f"{field}: {problems[0]}", field)


def _page(items: Any, after: Any) -> HttpResponse:
    return _json({"items": list(items), "next": after and str(after)})


def _json(body: Any, status: int = 200) -> HttpResponse:
    return HttpResponse(values.as_json(body), content_type="application/json", status=status)
