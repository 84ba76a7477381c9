"""A parent's children, and the runs that a run belongs to."""

from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404

from ledger.base import clock
from ledger.pages.access import VIEW, allow
from ledger.pages.paging import first_of, page_of
from ledger.pages.rendering import render
from runs.models import Run, State, Step
from runs.models.run import BULKY
from runs.pages.numbers import whole_number
from runs.status.children import children_of, holders, holding_states, with_parents
from runs.status.groups import groups_of_children
from runs.status.run import run_statuses

SHOWN = 5


@allow(get=VIEW)
def children(request: HttpRequest, run_id: UUID) -> HttpResponse:
    """Those of one `run.children` call: the one that is named, or the latest."""
    run, state = (
        get_object_or_404(Run.objects.defer(*BULKY), pk=run_id, range_of=None),
        request.GET.get("state"),
    )
    step = _step_named(run, request.GET["step"]) if "step" in request.GET else _calls(run).first()
    if state and state not in State.values:
        raise Http404
    context: dict[str, Any] = {"run": run, "state": state}
    if step:
        links = step.children.filter(run__state=state) if state else step.children.all()
        links = links.select_related("run").defer(*(f"run__{name}" for name in BULKY))
        page = page_of(request, links, newest_first=False, by="number")
        counted = children_of(step, clock.now())
        context |= {
            "children": counted,
            "groups": groups_of_children(run.pk)[:SHOWN],
            "page": page,
            "statuses": run_statuses(link.run for link in page.rows),
            "moving": counted.move_soon,
        }
    return render(request, "checkpoints/runs/children.html", context)


def family_part(run: Run, now: datetime) -> dict[str, Any]:
    """For the run's page."""
    parents, more_parents = first_of(with_parents(run.parents.order_by("-own", "pk")), SHOWN)
    context: dict[str, Any] = {
        "parents": parents,
        "more_parents": more_parents,
        "follows": Run.objects.defer(*BULKY).filter(pk=run.end_of).first() if run.end_of else None,
    }
    if (step := _calls(run).first()) and (counted := children_of(step, now)).total:
        awaited = run.state == State.WAITING and not step.saved
        held = sum(counted.states[state] for state in holding_states(step)) if awaited else 0
        context |= {
            "children": counted,
            "holders": run_statuses(holders(step)[:SHOWN]) if held else [],
            "more_holders": max(held - SHOWN, 0),
            "groups": groups_of_children(run.pk)[:SHOWN],
        }
    return context


def _calls(run: Run) -> QuerySet[Step]:
    return run.steps.filter(kind=Step.Kind.CHILDREN).select_related("wait").order_by("-pk")


def _step_named(run: Run, text: str) -> Step:
    if (number := whole_number(text)) is None:
        raise Http404
    return get_object_or_404(_calls(run), pk=number)
