"""A group of stopped runs, and resuming them in bulk."""

from uuid import UUID

from django import forms
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from ledger.base import clock
from ledger.base.values import storable
from ledger.pages.access import OPERATE, VIEW, allow, author
from ledger.pages.forms import Form
from ledger.pages.paging import page_of
from ledger.pages.rendering import render
from ledger.pages.submissions import refuse, tell
from runs.engine.errors import NotPossible
from runs.models import Risk, Run, Worker
from runs.operations import bulk_resume
from runs.pages.numbers import whole_number
from runs.status.bulk_resume import bulk_status, latest_bulk
from runs.status.groups import LABELS, SHOWN_RISK, Group
from runs.status.run import run_statuses
from runs.status.words import counted

TRIAL = 5
USUAL_PACE = 120


class PaceForm(Form):
    per_minute = forms.IntegerField(label="Runs per minute", min_value=1, max_value=2400)
    shown_at = forms.DateTimeField(required=False)
    count = forms.IntegerField(required=False)


@allow(get=VIEW, post=OPERATE)
def group_page(request: HttpRequest) -> HttpResponse:
    agent, stage, cause, risk = (
        storable(request.GET.get(name, "")) for name in ("agent", "stage", "cause", "risk")
    )
    parent = _parent(request)
    whole = Group(agent, stage, parent=parent.pk if parent else None)
    group, now = Group(agent, stage, cause, whole.parent), clock.now()
    last = latest_bulk(group)
    pace = last.per_minute if last else USUAL_PACE
    form = PaceForm(
        request.POST if request.method == "POST" else None, initial={"per_minute": pace}
    )
    if "stop" in request.POST or form.is_valid():
        try:
            tell(request, _press(request, group, form))
        except NotPossible as refusal:
            refuse(request, refusal)
        return redirect(request.get_full_path())
    runs = group.counted().runs().listed()
    of_that_risk = runs.alias(shown_risk=SHOWN_RISK).filter(shown_risk=risk)
    page = page_of(request, of_that_risk if risk in LABELS else runs)
    one = runs.first() or (last and last.runs.only("queue").first())
    unserved = one.queue if one and one.queue not in Worker.served_queues(now) else ""
    status = last and bulk_status(last, now, unattended=bool(unserved))
    context = {
        "group": group,
        "others": whole.runs().exclude(cause=cause).count() if cause else 0,
        "parent": parent,
        "bulk_parent": Run.objects.listed().filter(pk=last.parent).first()
        if last and last.parent
        else None,
        "places_taken": status and status.is_running and status.going >= bulk_resume.IN_FLIGHT,
        "form": form,
        "pace": pace,
        "shown_at": now.isoformat(),
        "risks": [
            (each, label, group.risks[each])
            for each, label in LABELS.items()
            if group.risks[each] or each in (*Risk.values, risk)
        ],
        "safe": bulk_resume.resumable(group, Risk.SAFE, now).count(),
        "can_settle": bulk_resume.resumable(group, Risk.DOUBT, now).count(),
        "paused": runs.filter(pause_requested=True).count(),
        "unserved": unserved,
        "bulk": status,
        "page": page,
        "statuses": run_statuses(page.rows),
        "moving": status and (status.is_running or status.moves_soon),
    }
    return render(request, "checkpoints/runs/group.html", context)


def _parent(request: HttpRequest) -> Run | None:
    """One that is mistyped must not widen the group to everyone's runs."""
    if "parent" not in request.GET:
        return None
    try:
        return get_object_or_404(Run.objects.listed(), pk=UUID(request.GET["parent"]))
    except ValueError:
        raise Http404 from None


def _press(request: HttpRequest, group: Group, form: PaceForm) -> str:
    if (shown := request.POST.get("stop")) is not None:
        bulk_resume.stop(group, author(request), whole_number(shown))
        return "Stopped resuming. Those already resumed go on."
    given = form.cleaned_data
    bulk = bulk_resume.begin(
        group,
        Risk.DOUBT if request.POST.get("risk") == Risk.DOUBT else Risk.SAFE,
        author(request),
        per_minute=given["per_minute"],
        most=TRIAL if "trial" in request.POST else None,
        shown_at=given["shown_at"],
        shown=given["count"],
    )
    return f"Began to resume {counted(bulk.wanted, group.agent)}."
