"""A run's page, and the page of its thread."""

from typing import Any
from uuid import UUID, uuid4

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404

from ledger.base import values
from ledger.pages.access import VIEW, allow
from ledger.pages.paging import PAGE_SIZE, first_of, page_of
from ledger.pages.rendering import render
from runs.models import Event, Night, Range, Run, State
from runs.pages.children import family_part
from runs.pages.conversation import conversation_part
from runs.pages.mendings import mending_page, mendings_part
from runs.pages.report import as_html, report_in
from runs.pages.signals import signals_part
from runs.pages.step import beginnings
from runs.pages.step_notes import step_notes
from runs.pages.timeline import spared, timeline
from runs.status.batch import BatchProgress
from runs.status.entries import as_used_by
from runs.status.loose_ends import loose_ends
from runs.status.mend import why_not
from runs.status.nights import lateness
from runs.status.run import run_status
from runs.status.stages import declared_stages, stages_of
from runs.status.words import run_noun

PREVIEW_CHARACTERS = 600
THREAD = 12


@allow(get=VIEW)
def run_page(request: HttpRequest, run_id: UUID) -> HttpResponse:
    run = get_object_or_404(Run, pk=run_id, range_of=None)
    now, result = run_status(run), run.result
    listed = run.steps.select_related("entry", "wait").defer("transcript_json")
    steps = page_of(request, listed, newest_first=run.steps_done > PAGE_SIZE)
    shown = sorted(steps.rows, key=lambda step: step.pk)
    entries = [as_used_by(run, step) for step in shown if step.entry_id]
    if night := Night.objects.select_related("schedule").filter(run=run).first():
        night.run = run
    bars, report = timeline(run, now.now), report_in(result)
    events, more_events = first_of(run.events.order_by("-pk"), THREAD)
    stages = stages_of([run])[0] if declared_stages(run.agent) else []
    family = family_part(run, now.now)
    context = {
        **family,
        **conversation_part(run),
        **signals_part(run, now.waiting),
        **mendings_part(run, now.step),
        "run": run,
        "status": now,
        "can_mend": not why_not(run),
        "batch": BatchProgress.of(run, now.now),
        "night": night,
        "lateness": lateness(night, now.now) if night else "",
        "record": values.decode(run.record_json) if run.record and run.record_json else None,
        "timeline": bars,
        "spared": spared(run, bars),
        "steps": steps,
        "step_rows": step_notes(run, steps.rows),
        "step_in_hand": run.step_name if run.state == State.RUNNING and not now.step else "",
        "ranged": set(Range.objects.filter(batch__in=shown).values_list("batch", flat=True))
        if run.records_total is not None
        else set(),
        "last_checkpoint": _last_checkpoint(run),
        "entries": entries,
        "stages": stages,
        "noun": run_noun(run.agent)[0],
        # The stages stand in for the table of entries only if they show every one.
        "all_staged": {entry.pk for entry in entries}
        <= {each.entry.pk for each in stages if each.entry},
        "loose_ends": loose_ends(PAGE_SIZE, pk__in=[entry.pk for entry in entries]),
        "events": events[::-1],
        "more_events": more_events,
        "late_pause": _late_pause(run),
        "mark": uuid4().hex,
        "result": None if report and len(result) == 1 else result,
        "report": as_html(report) if report else "",
        "moving": now.moves_soon
        or ("children" in family and family["children"].move_soon)
        or any(entry.state == "pending" for entry in entries),
    }
    return render(request, "checkpoints/runs/run.html", context)


@allow(get=VIEW)
def thread_page(request: HttpRequest, run_id: UUID) -> HttpResponse:
    run = get_object_or_404(Run, pk=run_id, range_of=None)
    if "mending" in request.GET:
        return mending_page(request, run, request.GET["mending"])
    return render(
        request,
        "checkpoints/runs/thread.html",
        {"run": run, "page": page_of(request, run.events.all())},
    )


def _late_pause(run: Run) -> Event | None:
    if run.state != State.SUCCEEDED:
        return None
    last = run.events.filter(kind__in=[Event.Kind.PAUSED, Event.Kind.RESUMED]).order_by("pk").last()
    return last if last and last.kind == Event.Kind.PAUSED else None


def _last_checkpoint(run: Run) -> Any:
    saved = run.steps.filter(saved__gt=0).order_by("-pk").first()
    if saved is None or saved.ranges.exists():  # each range has a cursor of its own
        return None
    last = beginnings(saved.checkpoints.filter(number=saved.saved), PREVIEW_CHARACTERS).get()
    last.step, last.cut = saved, last.size > PREVIEW_CHARACTERS
    return last
