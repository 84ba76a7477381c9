from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_safe

from ledger.history import history
from ledger.models import Entry, State
from ledger.pages.paging import page_of


@require_safe
def entry_list(request: HttpRequest) -> HttpResponse:
    page = page_of(request, Entry.objects.all())
    moving = any(entry.state == State.PENDING for entry in page.rows)
    return render(request, "ledger/list.html", {"page": page, "moving": moving})


@require_safe
def entry_page(request: HttpRequest, entry_id: int) -> HttpResponse:
    entry = get_object_or_404(Entry, pk=entry_id)
    context = {"entry": entry, "history": history(entry), "moving": entry.state == State.PENDING}
    return render(request, "ledger/entry.html", context)
