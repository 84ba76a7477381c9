"""Looking at the ledger."""

from collections.abc import Iterator
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.shortcuts import get_object_or_404

from ledger import amendments
from ledger.base.spreadsheets import csv_lines
from ledger.models import Amendment, Entry, State
from ledger.pages.access import VIEW, allow
from ledger.pages.consequences import consequence, label
from ledger.pages.forms import SearchForm
from ledger.pages.history import history
from ledger.pages.paging import page_of
from ledger.pages.rendering import render

COLUMNS = [
    *("id", "action", "subject", "state", "amount", "currency", "confirmation_id"),
    *("key", "created_at", "confirmed_at", "detail"),
]


@allow(get=VIEW)
def entry_list(request: HttpRequest) -> HttpResponse:
    form = SearchForm(request.GET)
    page = page_of(request, form.entries())
    moving = any(entry.state == State.PENDING for entry in page.rows)
    return render(
        request, "checkpoints/ledger/list.html", {"form": form, "page": page, "moving": moving}
    )


@allow(get=VIEW)
def export(request: HttpRequest) -> HttpResponseBase:
    form = SearchForm(request.GET)
    if not form.is_valid():
        return entry_list(request)
    return StreamingHttpResponse(
        csv_lines(_rows(form.entries())),
        content_type="text/csv; charset=utf-8",
        headers={"Content-Disposition": 'attachment; filename="ledger.csv"'},
    )


@allow(get=VIEW)
def entry_page(request: HttpRequest, entry_id: int) -> HttpResponse:
    entry = get_object_or_404(Entry, pk=entry_id)
    action = entry.declared_action()
    steps = list(entry.steps.select_related("run").order_by("-pk")[:20])
    ends = {step.run.state for step in steps} | ({"succeeded"} if entry.relied_on_at else set())
    left_behind = ("cancelled" if entry.state == State.CONFIRMED else "succeeded") in ends
    kinds = amendments.available(entry)
    if Amendment.Kind.KEEP in kinds and not (
        entry.contradicted or entry.left_standing or left_behind
    ):
        kinds.remove(Amendment.Kind.KEEP)
    ledger_runs = list(entry.ledger_runs.order_by("-pk")[:3])
    runs = [step.run for step in steps]
    context = {
        "entry": entry,
        "history": history(entry),
        "runs": runs,
        # A blocked run would block again, unless the entry has changed since.
        "resumable": [
            run
            for run in runs
            if run.state in ("failed", "paused")
            or (run.state == "blocked" and entry.changed_at > run.changed_at)
        ],
        "undos": entry.undos.order_by("pk"),
        "ledger_run": ledger_runs[0] if ledger_runs else None,
        "can_check": bool(entry.provider and action and action.find),
        "choices": [(kind, label(entry, kind), consequence(entry, kind)) for kind in kinds],
        "undo": label(entry, Amendment.Kind.UNDO) if amendments.can_undo(entry) else "",
        "moving": any(run.is_moving for run in runs + ledger_runs) or entry.state == State.PENDING,
    }
    return render(request, "checkpoints/ledger/entry.html", context)


def _rows(entries: QuerySet[Entry]) -> Iterator[list[Any]]:
    yield COLUMNS
    last = 0
    while page := list(entries.filter(pk__gt=last).order_by("pk")[:500]):
        for entry in page:
            paid: dict[str, Any] = {"amount": None, "currency": None}
            if money := entry.money:
                paid = {
                    "amount": -money.amount if entry.undoes_id else money.amount,
                    "currency": money.currency,
                }
            yield [paid[name] if name in paid else getattr(entry, name) for name in COLUMNS]
        last = page[-1].pk
