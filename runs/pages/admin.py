"""The admins' pages: the API's tokens, and the log of who did what."""

from datetime import timedelta

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.cache import never_cache

from ledger.base import clock
from ledger.base.values import storable
from ledger.models import AuditEvent
from ledger.pages.access import AMEND, allow, author
from ledger.pages.paging import page_of
from ledger.pages.rendering import render
from ledger.pages.submissions import refuse, tell
from runs.api.tokens import TokenForm
from runs.models import Token

# Long enough for a double click or a reload, and too short for the next person at that browser.
SECRET_SHOWN = timedelta(minutes=1)


@allow(get=AMEND, post=AMEND)
@never_cache
def tokens(request: HttpRequest) -> HttpResponse:
    form, secret = TokenForm(request.POST if request.method == "POST" else None), ""
    if form.is_valid():
        # The secret is only ever in this answer: never in the database, a cookie or the session.
        secret = form.secret_for(author(request))
        made = Token.made_with(secret)
        if not made:
            secret = form.issue(author(request))
        elif why := _no_longer_shown(made):
            refuse(request, f"This form had already been sent, and made the {made}. {why}")
            return redirect("checkpoints:tokens")
    context = {
        "form": TokenForm() if secret else form,
        "secret": secret,
        "name": secret and form.cleaned_data["name"],
        "page": page_of(request, Token.objects.all()),
    }
    return render(request, "checkpoints/access/tokens.html", context)


def _no_longer_shown(token: Token) -> str:
    if token.revoked_at:
        return "It has since been revoked."
    if clock.now() - token.created_at > SECRET_SHOWN:
        return "Its secret can't be shown again. If you don't have it, revoke it and make another."
    return ""


@allow(post=AMEND)
def revoke(request: HttpRequest, token_id: int) -> HttpResponse:
    token = get_object_or_404(Token, pk=token_id)
    if token.revoke(author(request)):
        tell(request, f"Revoked the {token}.")
    else:
        refuse(request, f"The {token} had already been revoked.")
    return redirect("checkpoints:tokens")


@allow(get=AMEND)
def log(request: HttpRequest) -> HttpResponse:
    by = storable(request.GET.get("by", ""))
    page = page_of(request, AuditEvent.objects.filter(by=by) if by else AuditEvent.objects.all())
    return render(request, "checkpoints/access/log.html", {"page": page, "by": by})
