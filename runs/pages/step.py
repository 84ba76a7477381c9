"""A step's page."""

from itertools import pairwise
from typing import Any
from uuid import UUID

from django.db.models import OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Left, Length
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404

from ledger.base import clock, values
from ledger.pages.access import VIEW, allow
from ledger.pages.formats import duration
from ledger.pages.paging import page_of
from ledger.pages.rendering import render
from runs.models import Event, Range, Run, Step
from runs.pages.step_log import shown_log
from runs.pages.step_notes import step_notes
from runs.status.motion import moves_soon

CHECKPOINT_CHARACTERS = 12_000
# A longer value would push the logs and tries under it off a phone's screen.
UNFOLDED_CHARACTERS = 600
# The others' time is spent in waiting, not in a try.
WORKING = (Step.Kind.STEP, Step.Kind.EFFECT, Step.Kind.TRANSACTION, Step.Kind.SHARDS)


@allow(get=VIEW)
def step_page(request: HttpRequest, run_id: UUID, step_id: int) -> HttpResponse:
    run = get_object_or_404(Run, pk=run_id)
    its_own = Step.objects.filter(Q(run=run) | Q(mending__run=run) | Q(run__range_of=run))
    step = get_object_or_404(its_own.select_related("mending", "wait"), pk=step_id)
    if "whole" in request.GET:
        last = get_object_or_404(step.checkpoints, number=step.saved)
        headers = {"Content-Disposition": 'attachment; filename="checkpoint.json"'}
        return HttpResponse(last.value_json, content_type="application/json", headers=headers)
    page = page_of(request, beginnings(step.checkpoints.all(), CHECKPOINT_CHARACTERS), by="number")
    tries = _tries(step) if page.is_first else []
    for saved in page.rows:
        saved.cut = saved.size > CHECKPOINT_CHARACTERS
        saved.shown = saved.text if saved.cut else values.decode(saved.text)
        saved.log, saved.took = shown_log(saved.log_json), _took(step, saved.seconds)
        saved.folded = saved.size > UNFOLDED_CHARACTERS and bool(saved.log or tries)
    lasted = step.finished_at - step.started_at if step.finished_at else None
    context = {
        "run": run,
        "step": step,
        "note": step_notes(run, [step])[0][1],
        "page": page,
        "lasted": duration(lasted.total_seconds()) if lasted is not None else "",
        "tries": tries,
        "range": Range.objects.filter(run=step.run_id).first() if step.run_id != run.pk else None,
        "ranges": _ranges(step) if step.kind == Step.Kind.SHARDS else [],
        "lost_a_worker": step.kind in WORKING and _may_have_lost_a_try(run, step),
        "moving": moves_soon(run, clock.now()),
    }
    return render(request, "checkpoints/runs/step.html", context)


def _took(step: Step, seconds: float | None) -> str:
    return duration(seconds) if seconds is not None and step.kind in WORKING else ""


def _tries(step: Step) -> list[Any]:
    """The newest first."""
    tries: list[Any] = list(step.tries.order_by("-number"))
    for each in tries:
        each.log, each.took = shown_log(each.log_json), _took(step, each.seconds)
    for later, earlier in pairwise(tries):
        later.dropped_before = later.number - earlier.number - 1
    return tries


def _ranges(batch: Step) -> QuerySet[Any]:
    """A range's shards and tries belong to its hidden run's step, once it has begun."""
    theirs = Step.objects.filter(run=OuterRef("run"), name=batch.name)
    return batch.ranges.order_by("number").annotate(
        step_id=Subquery(theirs.values("pk")), failures=Subquery(theirs.values("failures"))
    )


def _may_have_lost_a_try(run: Run, step: Step) -> bool:
    """A crash leaves no row for the try that it ends, so only the run's history tells of it."""
    crashes = Event.objects.filter(run=step.run_id or run.pk, kind=Event.Kind.CRASHED)
    if step.state == Step.State.DONE and step.finished_at:
        crashes = crashes.filter(at__lte=step.finished_at)
    return crashes.exists()


def beginnings(rows: QuerySet[Any], characters: int) -> QuerySet[Any]:
    """However large a checkpoint's or a signal's value is, no more of it is read."""
    begun: QuerySet[Any] = rows.annotate(
        text=Left("value_json", characters), size=Length("value_json")
    )
    return begun.defer("value_json")
