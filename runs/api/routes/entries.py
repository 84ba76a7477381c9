"""The ledger's entries and movements."""

from datetime import date

from django.db.models import Exists, OuterRef, Q
from django.http import HttpRequest, HttpResponse
from ninja import Router, Schema

from ledger import statement
from ledger.pages.filters import SearchForm, StatementForm
from ledger.pages.paging import page_in_time, page_of
from runs.api.routes.shared import check_filters, json_page, responses, token_of
from runs.api.tokens import Bearer
from runs.models import Step
from runs.status import facts

router = Router()


class EntryPage(Schema):
    items: list[facts.EntryFacts]
    next: str | None


class MovementPage(Schema):
    items: list[statement.MovementFacts]
    next: str | None


@router.get("/ledger", auth=Bearer("ledger"), response=responses(EntryPage))
def list_entries(
    request: HttpRequest,
    q: str = "",
    action: str = "",
    state: str = "",
    since: date | None = None,
    until: date | None = None,
    after: int | None = None,
) -> HttpResponse:
    """`q` is a whole subject or confirmation ID."""
    check_filters(form := SearchForm(request.GET))
    entries = form.entries(whole=True)
    if agents := token_of(request).agents:
        used = Q(entry=OuterRef("pk")) | Q(entry=OuterRef("undoes"))
        entries = entries.filter(Exists(Step.objects.filter(used, run__agent__in=agents)))
    page = page_of(request, entries)
    return json_page(map(facts.entry_facts, page.rows), page.next_after)


@router.get("/movements", auth=Bearer("ledger"), response=responses(MovementPage))
def list_movements(
    request: HttpRequest,
    action: str = "",
    currency: str = "",
    since: date | None = None,
    until: date | None = None,
    after: int | None = None,
) -> HttpResponse:
    """The newest first. `amount` is signed, and in major units."""
    check_filters(form := StatementForm(request.GET))
    movements = form.movements()
    if agents := token_of(request).agents:
        used = Step.objects.filter(entry=OuterRef("entry"), run__agent__in=agents)
        movements = movements.filter(Exists(used))
    page = page_in_time(request, movements)
    return json_page(statement.facts(page.rows), page.next_after)
