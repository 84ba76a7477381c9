"""A step's page."""

from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet
from django.db.models.functions import Left, Length
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404

from ledger.base import clock, values
from ledger.pages.access import VIEW, allow
from ledger.pages.paging import page_of
from ledger.pages.rendering import render
from runs.models import Checkpoint, Run, Step
from runs.pages.step_notes import step_notes
from runs.status.motion import moves_soon

CHECKPOINT_CHARACTERS = 12_000


@allow(get=VIEW)
def step_page(request: HttpRequest, run_id: UUID, step_id: int) -> HttpResponse:
    run = get_object_or_404(Run, pk=run_id)
    its_own = Step.objects.filter(Q(run=run) | Q(mending__run=run))
    step = get_object_or_404(its_own.select_related("mending", "wait"), pk=step_id)
    if "whole" in request.GET:
        last = get_object_or_404(step.checkpoints, number=step.saved)
        headers = {"Content-Disposition": 'attachment; filename="checkpoint.json"'}
        return HttpResponse(last.value_json, content_type="application/json", headers=headers)
    page = page_of(request, beginnings(step.checkpoints.all(), CHECKPOINT_CHARACTERS), by="number")
    for saved in page.rows:
        saved.cut = saved.size > CHECKPOINT_CHARACTERS
        saved.shown = saved.text if saved.cut else values.decode(saved.text)
    context = {
        "run": run,
        "step": step,
        "note": step_notes(run, [step])[0][1],
        "page": page,
        "moving": moves_soon(run, clock.now()),
    }
    return render(request, "checkpoints/runs/step.html", context)


def beginnings(checkpoints: QuerySet[Checkpoint], characters: int) -> QuerySet[Any]:
    """However large a checkpoint is, no more of it is read."""
    begun = checkpoints.annotate(text=Left("value_json", characters), size=Length("value_json"))
    return begun.defer("value_json")
