"""Finding runs: the list with its filters, and the search box."""

from typing import Any

from django import forms
from django.db import connection
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from ledger.base.reasons import Reason
from ledger.base.values import storable
from ledger.models import Entry
from ledger.pages.access import VIEW, allow
from ledger.pages.filters import DatesForm, entries_named, start_of
from ledger.pages.paging import PAGE_SIZE, Page, first_of, page_of
from ledger.pages.rendering import render
from runs.engine.agents import public_agents
from runs.models import Run, State
from runs.models.run import first_id_at
from runs.status.run import run_statuses
from runs.status.search import nouns, number_in, runs_found

WAITS_FOR = {
    Reason.SLEEP: "A time",
    Reason.SIGNAL: "A signal",
    Reason.QUESTION: "An answer",
    Reason.CHILDREN: "Children",
    Reason.LIMIT: "A limit",
    Reason.TURN: "Its turn",
    Reason.HOLD: "A hold",
    Reason.PROVIDER: "A provider",
    Reason.RETRY: "A retry",
}


class RunFilter(DatesForm):
    agent = forms.CharField(required=False, max_length=100)
    state = forms.ChoiceField(required=False, choices=[("", "Any"), *State.choices])
    reason = forms.ChoiceField(
        label="Waiting for", required=False, choices=[("", "Any"), *WAITS_FOR.items()]
    )
    field_order = ["agent", "state", "reason"]

    def __init__(self, data: Any) -> None:
        super().__init__(data)
        names = dict.fromkeys(filter(None, [*public_agents(), data.get("agent")]))
        self.fields["agent"].widget = forms.Select(choices=[("", "Any"), *((n, n) for n in names)])

    def clean_reason(self) -> str:
        reason: str = self.cleaned_data["reason"]
        if reason and self.cleaned_data.get("state") not in (None, "", State.WAITING):
            raise forms.ValidationError("Only a waiting run has this. Set State to Any or Waiting.")
        return reason

    def page(self, request: HttpRequest, **also: Any) -> Page:
        if not self.is_valid():
            return page_of(request, Run.objects.none())
        runs, wanted = Run.objects.listed().filter(self._dates()), self._columns() | also
        if connection.vendor == "postgresql" and wanted.keys() == {"state"}:
            # Given an equality, it looks for a common state among all the runs, from the newest
            # back. Those that wait may be older than a million that have finished.
            in_state = runs.filter(state__range=(wanted["state"], wanted["state"]))
            return page_of(request, in_state, within=["state"])
        return page_of(request, runs.filter(**wanted))

    def _columns(self) -> dict[str, Any]:
        asked = self.cleaned_data
        wanted = {name: asked[name] for name in ("agent", "state") if asked[name]}
        if asked["reason"]:
            wanted |= {"state": State.WAITING, "reason": asked["reason"]}
        return wanted

    def _dates(self) -> Q:
        asked, span = self.cleaned_data, Q()
        if asked["since"]:
            span &= Q(pk__gte=first_id_at(start_of(asked["since"])))
        if asked["until"]:
            span &= Q(pk__lt=first_id_at(start_of(asked["until"], days_later=1)))
        return span


@allow(get=VIEW)
def run_list(request: HttpRequest) -> HttpResponse:
    form = RunFilter(request.GET)
    page = form.page(request)
    statuses = run_statuses(page.rows)
    context = {
        "form": form,
        "page": page,
        "statuses": statuses,
        "moving": any(each.moves_soon for each in statuses),
    }
    return render(request, "checkpoints/runs/list.html", context)


@allow(get=VIEW)
def search(request: HttpRequest) -> HttpResponse:
    """The ledger's own search also takes part of a subject or an ID."""
    text = " ".join(storable(request.GET.get("q", "")[:500]).split())
    named = (
        Entry.objects.filter(entries_named(text, number_in(text))) if text else Entry.objects.none()
    )
    entries, more_entries = first_of(
        named.select_related("undoes_movement").order_by("pk"), PAGE_SIZE
    )
    runs, more_runs = first_of(runs_found(text, named), PAGE_SIZE)
    # An ID that its entry has moved on from is not on the run's page.
    on_its_page = all(
        text in (each.subject, each.confirmation_id) or each.subject == number_in(text)
        for each in entries
    )
    if len(runs) == 1 and on_its_page and not request.headers.get("HX-Request"):
        return redirect(runs[0])
    context = {
        "text": text,
        "statuses": run_statuses(runs),
        "more_runs": more_runs,
        "entries": entries,
        "more_entries": more_entries,
        "nouns": nouns(),
    }
    return render(request, "checkpoints/runs/search.html", context)
