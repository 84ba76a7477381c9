"""The statement's page, and the ledger's two downloads."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils import timezone

from ledger import statement
from ledger.base.money import Money
from ledger.base.spreadsheets import csv_lines
from ledger.book import Book
from ledger.models import DID_NOT_HAPPEN, UNSETTLED, Entry, Movement, State
from ledger.pages.access import VIEW, allow
from ledger.pages.filters import SearchForm, StatementForm
from ledger.pages.paging import page_in_time
from ledger.pages.rendering import render

COLUMNS = [
    *("id", "action", "subject", "state", "amount", "currency", "confirmation_id"),
    *("key", "created_at", "confirmed_at", "detail", "requested"),
]


@allow(get=VIEW)
def statement_page(request: HttpRequest) -> HttpResponse:
    asked = request.GET.copy()
    asked.setdefault("since", "" if "until" in asked else f"{timezone.localdate():%Y-%m}-01")
    form = StatementForm(asked)
    page = page_in_time(request, movements := form.movements())
    context = {
        "form": form,
        "page": page,
        "unknown": statement.of_unknown_amount(page.rows),
        "summary": form.is_valid() and form.summary(movements),
    }
    return render(request, "checkpoints/ledger/statement.html", context)


@allow(get=VIEW)
def download_statement(request: HttpRequest) -> HttpResponseBase:
    form = StatementForm(request.GET)
    if not form.is_valid():
        return redirect(reverse("checkpoints:statement", query=request.GET))
    return _download("statement.csv", statement.rows(form.movements()))


@allow(get=VIEW)
def download_entries(request: HttpRequest) -> HttpResponseBase:
    form = SearchForm(request.GET)
    if not form.is_valid():
        return redirect(reverse("checkpoints:ledger", query=request.GET))
    return _download("ledger.csv", _rows(form.entries().select_related("undoes_movement")))


def _download(name: str, rows: Iterator[list[Any]]) -> StreamingHttpResponse:
    return StreamingHttpResponse(
        csv_lines(rows),
        content_type="text/csv; charset=utf-8",
        headers={"Content-Disposition": f'attachment; filename="{name}"'},
    )


def _rows(entries: QuerySet[Entry]) -> Iterator[list[Any]]:
    """A row for each movement, so that `amount` adds up, and one for what has yet to happen."""
    yield COLUMNS
    last = 0
    while page := list(entries.filter(pk__gt=last).order_by("pk")[:500]):
        books = defaultdict(list)
        originals = {entry.undoes_id or entry.pk for entry in page}
        for movement in Movement.objects.filter(entry__in=originals).order_by("pk"):
            books[movement.entry_id].append(movement)
        for entry in page:
            usual = {name: getattr(entry, name, None) for name in COLUMNS}
            usual["created_at"] = timezone.localtime(entry.created_at)
            for row in _rows_of(entry, Book(entry, books[entry.undoes_id or entry.pk])):
                yield list((usual | row).values())
        last = page[-1].pk


def _rows_of(entry: Entry, book: Book) -> Iterator[dict[str, Any]]:
    for movement in book.movements:
        if (movement.undo_entry_id or movement.entry_id) != entry.pk:
            continue
        money, is_latest = movement.money, movement.confirmation_id == entry.confirmation_id
        state = (
            State.CONFIRMED
            if movement.reverses_id or not book.undos_of(movement)
            else State.REVERSED
        )
        yield {
            "state": entry.state
            if is_latest and entry.state == State.REVERSING and not movement.reverses_id
            else state,
            "amount": money and money.amount,
            "currency": movement.currency,
            "confirmation_id": movement.confirmation_id,
            "key": movement.key,
            "confirmed_at": timezone.localtime(movement.at),
            "detail": _detail(movement) or (entry.detail if is_latest else ""),
        }
    if entry.state in (*UNSETTLED, *DID_NOT_HAPPEN):
        yield _request(entry, entry.shown_money)
    for key in entry.left_in_doubt.split():
        earlier = {"state": State.UNKNOWN, "key": key, "confirmation_id": "", "detail": ""}
        yield _request(entry, entry.money_in(entry.request_under(key))) | earlier


def _request(entry: Entry, money: Money | None) -> dict[str, Any]:
    amount = money and (-money.amount if entry.undoes_id else money.amount)
    return {"requested": amount, "currency": money and money.currency, "confirmed_at": None}


def _detail(movement: Movement) -> str:
    if movement.kind == Movement.Kind.CORRECTION:
        return f"a correction by {movement.by}"
    return (
        f"undone outside, says {movement.by}"
        if movement.reverses_id and not movement.undo_entry_id
        else ""
    )
