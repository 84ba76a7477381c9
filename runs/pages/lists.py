"""Finding runs: the list with its filters, and the search box."""

import re
from contextlib import suppress
from typing import Any
from uuid import UUID

from django import forms
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from ledger.base.values import storable
from ledger.models import Entry
from ledger.pages.access import VIEW, allow
from ledger.pages.forms import Form, date_field, start_of
from ledger.pages.paging import PAGE_SIZE, page_of
from ledger.pages.rendering import render
from runs.engine.agents import loaded_agents, public_agents
from runs.models import Run, State, Step
from runs.models.run import RunQuerySet, first_id_at
from runs.models.states import MOVING, STOPPED
from runs.status.run import run_statuses
from runs.status.words import capitalised


class RunFilter(Form):
    agent = forms.CharField(required=False, max_length=100)
    state = forms.ChoiceField(required=False, choices=[("", "Any"), *State.choices])
    since = date_field("From")
    until = date_field("To")

    def __init__(self, data: Any) -> None:
        super().__init__(data)
        names = dict.fromkeys(filter(None, [*public_agents(), data.get("agent")]))
        self.fields["agent"].widget = forms.Select(choices=[("", "Any"), *((n, n) for n in names)])

    def runs(self) -> RunQuerySet:
        if not self.is_valid():
            return Run.objects.none()
        asked = self.cleaned_data
        wanted = {name: asked[name] for name in ("agent", "state") if asked[name]}
        if asked["since"]:
            wanted["pk__gte"] = first_id_at(start_of(asked["since"]))
        if asked["until"]:
            wanted["pk__lt"] = first_id_at(start_of(asked["until"], days_later=1))
        return Run.objects.listed().filter(**wanted)


@allow(get=VIEW)
def run_list(request: HttpRequest) -> HttpResponse:
    form = RunFilter(request.GET)
    page = page_of(request, form.runs())
    context = {
        "form": form,
        "page": page,
        "statuses": run_statuses(page.rows),
        "moving": any(run.is_moving for run in page.rows),
    }
    return render(request, "checkpoints/runs/list.html", context)


@allow(get=VIEW)
def search(request: HttpRequest) -> HttpResponse:
    """Whole numbers and IDs, each by an index. The ledger's own search takes parts of them."""
    text = storable(request.GET.get("q", "")).strip()[:500]
    nouns = {each.noun[0] for each in loaded_agents().values() if each.noun}
    prefix = "|".join(re.escape(f"{noun} ") for noun in nouns)
    number = re.sub(f"^(?i:{prefix})?#?", "", text)
    titles = [capitalised(f"{noun} {number}") for noun in nouns]
    named = Entry.objects.filter(Q(subject__in=[text, number]) | Q(confirmation_id=text))
    entries = list(named[:PAGE_SIZE]) if text else []
    found = [
        Step.objects.filter(entry__in=entries).values_list("run", flat=True),
        Run.objects.filter(key__in=filter(None, [text, number])).values_list("pk", flat=True),
        # A run that has sent nothing yet has no entry.
        Run.objects.filter(state__in=[*MOVING, *STOPPED], title__in=titles).values_list(
            "pk", flat=True
        ),
    ]
    ids = {run_id for each in found for run_id in each[: PAGE_SIZE * 3]}
    with suppress(ValueError):
        ids.add(UUID(text))
    runs = list(Run.objects.listed().filter(pk__in=ids)[:PAGE_SIZE])
    if len(runs) == 1:
        return redirect(runs[0])
    context = {
        "text": text,
        "statuses": run_statuses(runs),
        "entries": entries,
        "nouns": sorted(nouns),
    }
    return render(request, "checkpoints/runs/search.html", context)
