"""The admins' pages: the API's tokens, and the log of who did what."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.cache import never_cache

from ledger.base.values import storable
from ledger.models import AuditEvent
from ledger.pages.access import AMEND, allow, author
from ledger.pages.paging import page_of
from ledger.pages.rendering import render
from runs.api.tokens import TokenForm
from runs.models import Token


@allow(get=AMEND, post=AMEND)
@never_cache
def tokens(request: HttpRequest) -> HttpResponse:
    form = TokenForm(request.POST if request.method == "POST" else None)
    # Shown in this one answer, and never put in a cookie or the session.
    secret = form.is_valid() and form.issue(author(request))
    page = page_of(request, Token.objects.all())
    context = {"form": TokenForm() if secret else form, "secret": secret, "page": page}
    return render(request, "checkpoints/access/tokens.html", context)


@allow(post=AMEND)
def revoke(request: HttpRequest, token_id: int) -> HttpResponse:
    get_object_or_404(Token, pk=token_id).revoke(author(request))
    return redirect("checkpoints:tokens")


@allow(get=AMEND)
def log(request: HttpRequest) -> HttpResponse:
    by = storable(request.GET.get("by", ""))
    page = page_of(request, AuditEvent.objects.filter(by=by) if by else AuditEvent.objects.all())
    return render(request, "checkpoints/access/log.html", {"page": page, "by": by})
