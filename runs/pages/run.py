"""A run's page."""

from typing import Any
from uuid import UUID

from django.db.models.functions import Left, Length
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_safe

from ledger import values
from ledger.models import Entry
from ledger.pages.paging import PAGE_SIZE, page_of
from runs.batch_progress import BatchProgress
from runs.loose_ends import loose_ends
from runs.models import Checkpoint, Night, Run, State, Step
from runs.nights.overview import lateness
from runs.pages.report import as_html, report_in
from runs.pages.story import stages_of
from runs.standing import ORDERS, standing

PREVIEW_CHARACTERS = 1500


@require_safe
def run_page(request: HttpRequest, run_id: UUID) -> HttpResponse:
    run = get_object_or_404(Run, pk=run_id)
    now = standing(run)
    steps = page_of(request, run.steps.all(), newest_first=run.steps_done > PAGE_SIZE)
    entries = list(Entry.objects.filter(steps__run=run).order_by("steps__pk")[:PAGE_SIZE])
    result, night = run.result, Night.objects.select_related("schedule").filter(run=run).first()
    if night:
        night.run = run
    context = {
        "run": run,
        "standing": now,
        "batch": BatchProgress.of(run, now.now),
        "night": night,
        "lateness": lateness(night, now.now) if night else "",
        "record": values.decode(run.record_json) if run.record and run.record_json else None,
        "steps": steps,
        "step_in_hand": run.step_name if run.state == State.RUNNING and not now.step else "",
        "last_checkpoint": _last_checkpoint(run),
        "entries": entries,
        "story": stages_of([run])[0] if run.agent == ORDERS else None,
        "loose_ends": loose_ends(PAGE_SIZE, pk__in=[entry.pk for entry in entries]),
        "events": run.events.order_by("-pk")[:20],
        "result": None if report_in(result) and len(result) == 1 else result,
        "report": as_html(report) if (report := report_in(result)) else "",
        "moving": run.is_moving or any(entry.state == "pending" for entry in entries),
    }
    return render(request, "runs/run.html", context)


def _last_checkpoint(run: Run) -> dict[str, Any] | None:
    """Only its beginning is read, however large it is."""
    step = run.steps.filter(saved__gt=0).order_by("-pk").first()
    if step is None:
        return None
    found: dict[str, Any] = dict(
        Checkpoint.objects.filter(step=step, number=step.saved)
        .annotate(text=Left("value_json", PREVIEW_CHARACTERS), size=Length("value_json"))
        .values("text", "size", "created_at")
        .get()
    )
    totals = values.decode(found["text"]) if step.kind == Step.Kind.SHARDS else None
    return {**found, "step": step, "totals": totals, "cut": found["size"] > PREVIEW_CHARACTERS}
