"""Correcting a stopped run's input, and doing its steps again."""

from uuid import UUID

from django.http import Http404, HttpRequest, HttpResponse

from ledger.pages.access import MEND, allow


@allow(get=MEND, post=MEND)
def mend_page(request: HttpRequest, run_id: UUID) -> HttpResponse:
    raise Http404
