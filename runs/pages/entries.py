"""The buttons on a ledger entry that start or change a run."""

from functools import partial
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from ledger.amendments import Kind
from ledger.models import Entry
from ledger.pages.access import AMEND, OPERATE, allow, author
from ledger.pages.editing import amendment_page
from runs.engine import ledger_runs
from runs.models import Run
from runs.operations import control


@allow(post=OPERATE)
def check(request: HttpRequest, entry_id: int) -> HttpResponse:
    entry = get_object_or_404(Entry, pk=entry_id)
    ledger_runs.start_check(entry, author(request))
    return redirect(entry)


@allow(get=AMEND, post=AMEND)
def undo(request: HttpRequest, entry_id: int) -> HttpResponse:
    def save(version: int, by: str, reason: str) -> Entry | None:
        return ledger_runs.start_undo(entry_id, version, by, reason).for_entry

    return amendment_page(request, entry_id, Kind.UNDO, save)


@allow(get=AMEND, post=AMEND)
def release(request: HttpRequest, entry_id: int, run_id: UUID) -> HttpResponse:
    run = get_object_or_404(Run, pk=run_id)
    save = partial(control.release_entry, run.pk, entry_id)
    return amendment_page(request, entry_id, Kind.RELEASE, save)
