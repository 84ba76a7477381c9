"""A group of stopped runs, and resuming them in bulk."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from ledger.base.values import storable
from ledger.pages.access import OPERATE, VIEW, allow, author
from ledger.pages.forms import Form
from ledger.pages.paging import page_of
from ledger.pages.rendering import render
from runs.engine.errors import NotPossible
from runs.models import BulkResume, Risk
from runs.operations import bulk_resume
from runs.status.groups import Group
from runs.status.run import run_statuses

TRIAL = 5
_OUTCOMES = {"succeeded": "succeeded", "going": "still going", "stopped": "stopped again"}


class PaceForm(Form):
    per_minute = forms.IntegerField(
        label="Runs per minute", min_value=1, max_value=2400, initial=120
    )


@allow(get=VIEW, post=OPERATE)
def group_page(request: HttpRequest) -> HttpResponse:
    agent, stage, cause, risk = (
        storable(request.GET.get(name, "")) for name in ("agent", "stage", "cause", "risk")
    )
    group = Group(agent, stage, cause)
    form = PaceForm(request.POST if request.method == "POST" else None)
    if "stop" in request.POST:
        bulk_resume.stop(group, author(request))
        return redirect(request.get_full_path())
    if form.is_valid():
        which = Risk.DOUBT if request.POST.get("risk") == Risk.DOUBT else Risk.SAFE
        most = TRIAL if "trial" in request.POST else None
        try:
            bulk_resume.begin(group, which, author(request), most=most, **form.cleaned_data)
        except NotPossible as refusal:
            messages.warning(request, str(refusal))
        return redirect(request.get_full_path())
    runs = group.counted().runs().listed()
    page = page_of(request, runs.filter(risk=risk) if risk in Risk.values else runs)
    bulk = BulkResume.objects.filter(agent=group.agent, stage=group.stage).order_by("pk").last()
    tally = bulk_resume.tally(bulk) if bulk else {}
    going = bulk is not None and bulk.state == BulkResume.State.RUNNING
    context = {
        "group": group,
        "form": form,
        "risks": [(each.value, each.label, group.risks[each]) for each in Risk],
        "safe": group.risks[Risk.SAFE],
        "can_settle": bulk_resume.resumable(group, Risk.DOUBT).count(),
        "bulk": bulk,
        "tally": tally,
        "outcomes": ", ".join(
            f"{count:,} {_OUTCOMES[name]}"
            for name, count in tally.items()
            if count or name == "succeeded"
        ),
        "going": going,
        "page": page,
        "statuses": run_statuses(page.rows),
        "moving": going or tally.get("going"),
    }
    return render(request, "checkpoints/runs/group.html", context)
