"""The ledger's entries, with the runs that use them and the buttons that start or change a run."""

from functools import partial
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from ledger import amendments, statement
from ledger.actions import providers_of
from ledger.amendments import Kind
from ledger.base import clock
from ledger.book import Book
from ledger.models import UNSETTLED, Entry, State
from ledger.pages.access import AMEND, OPERATE, VIEW, allow, author
from ledger.pages.consequences import consequence, name_of
from ledger.pages.editing import amendment_page
from ledger.pages.filters import SearchForm
from ledger.pages.history import history
from ledger.pages.paging import first_of, page_of
from ledger.pages.rendering import render
from ledger.pages.submissions import refuse
from ledger.protocol.answers import replayed_id
from runs.engine import ledger_runs
from runs.models import Run
from runs.models.run import BULKY
from runs.operations import control
from runs.status.loose_ends import loose_ends, was_given_up
from runs.status.motion import moves_soon
from runs.status.run import run_statuses
from runs.status.search import runs_found

RUNS_SHOWN = 20


@allow(get=VIEW)
def entry_list(request: HttpRequest) -> HttpResponse:
    form = SearchForm(request.GET)
    page = page_of(request, form.entries().select_related("undoes_movement"))
    text = form.is_valid() and form.cleaned_data["q"]
    runs, more = first_of(runs_found(text), RUNS_SHOWN) if text and not page.rows else ([], 0)
    context = {
        "form": form,
        "page": page,
        "statuses": run_statuses(runs),
        "more_runs": more,
        "moving": any(entry.state == State.PENDING for entry in page.rows),
    }
    return render(request, "checkpoints/ledger/list.html", context)


@allow(get=VIEW)
def entry_page(request: HttpRequest, entry_id: int) -> HttpResponse:
    entry = get_object_or_404(Entry, pk=entry_id)
    action, book = entry.declared_action(), Book(entry.undoes or entry)
    users = Run.objects.filter(pk__in=entry.steps.values("run")).defer(*BULKY)
    runs, more_runs = first_of(users.order_by("-pk"), RUNS_SHOWN)
    own_runs = list(entry.ledger_runs.order_by("-pk")[:3])
    earlier = [
        (
            each,
            name_of(each),
            [(kind, amendments.label(entry, kind, of_earlier=True)) for kind in each.kinds],
        )
        for each in amendments.earlier_ones(entry, book)
    ]
    context = {
        "entry": entry,
        "replayed_id": replayed_id(entry),
        "history": history(entry),
        "movements": book.movements,
        "unknown": statement.of_unknown_amount(book.movements),
        "totals": statement.summarise(book.entry.movements.all(), Entry.objects.none()).totals,
        "earlier": [each for each in earlier if not each[0].is_undo],
        "earlier_undos": [each for each in earlier if each[0].is_undo],
        "maybe_undone": set(
            entry.undos.filter(state__in=UNSETTLED).values_list("undoes_movement", flat=True)
        ),
        "statuses": run_statuses(runs),
        "more_runs": more_runs,
        "undos": entry.undos.select_related("undoes_movement").order_by("pk"),
        "ledger_run": own_runs[0] if own_runs else None,
        "can_check": bool(entry.provider and action and action.find),
        "moved_to": providers_of(entry.base_action) if entry.provider and not action else [],
        "choices": [
            (kind, amendments.label(entry, kind), consequence(entry, kind))
            for kind in _worth_offering(entry, runs)
        ],
        "undo": amendments.label(entry, Kind.UNDO) if amendments.can_undo(entry, book=book) else "",
        "no_undo": _why_no_undo(entry, book),
        "moving": any(moves_soon(run, clock.now()) for run in runs + own_runs)
        or entry.state == State.PENDING,
    }
    return render(request, "checkpoints/ledger/entry.html", context)


def _why_no_undo(entry: Entry, book: Book) -> str:
    """Only where its provider has an undo, and the button would be missed."""
    action = entry.declared_action()
    missed = entry.state == State.CONFIRMED and action and action.reverse
    return amendments.UNKNOWN_REQUEST if missed and amendments.request_is_lost(book.current) else ""


def _worth_offering(entry: Entry, runs: list[Run]) -> list[str]:
    ends = {run.state for run in runs} | ({"succeeded"} if entry.relied_on_at else set())
    left_behind = ("cancelled" if entry.state == State.CONFIRMED else "succeeded") in ends
    if entry.state == State.CONFIRMED and entry.abandoned and not left_behind:
        left_behind = was_given_up(entry) or any(end.itself for end in loose_ends(1, pk=entry.pk))
    to_deal_with = entry.contradicted or entry.left_standing or left_behind
    return [kind for kind in amendments.available(entry) if to_deal_with or kind != Kind.KEEP]


@allow(post=OPERATE)
def check(request: HttpRequest, entry_id: int) -> HttpResponse:
    entry = get_object_or_404(Entry, pk=entry_id)
    ledger_runs.start_check(entry, author(request))
    return redirect(entry)


@allow(get=AMEND, post=AMEND)
def undo(request: HttpRequest, entry_id: int) -> HttpResponse:
    def save(version: int, by: str, reason: str) -> Entry | None:
        # The form has checked that it names a movement which can be undone.
        movement_id = int(request.GET["of"]) if request.GET.get("of") else None
        return ledger_runs.start_undo(entry_id, version, by, reason, movement_id).for_entry

    # Said before a reason is typed. The entry's page lists that run.
    if request.method == "GET" and (obstacle := ledger_runs.why_not_undo_now(entry_id)):
        refuse(request, obstacle)
    return amendment_page(request, entry_id, Kind.UNDO, save)


@allow(get=AMEND, post=AMEND)
def release(request: HttpRequest, entry_id: int, run_id: UUID) -> HttpResponse:
    run = get_object_or_404(Run, pk=run_id, range_of=None)
    save = partial(control.release_entry, run.pk, entry_id)
    return amendment_page(request, entry_id, Kind.RELEASE, save)
