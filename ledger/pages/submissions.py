"""A form acts once, and on what it showed. Each has `{% submission facts %}`, which carries:

once   a random ID. The same ID with the same fields is a second press, and is told of the first.
shown  a digest of the facts that the form displayed, for its view to give to `check_shown`.
back   the page that it was on, to return to when it is stale or its session has ended.

A request without them, as from a script, acts on things as they are.
"""

import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import wraps
from typing import Any

from django.contrib import messages
from django.db import DatabaseError, InterfaceError
from django.http import HttpRequest, HttpResponseBase, HttpResponseRedirect
from django.middleware.csrf import get_token
from django.urls import reverse
from django.utils.crypto import salted_hmac
from django.utils.html import format_html_join
from django.utils.http import url_has_allowed_host_and_scheme

from ledger.base import clock, values
from ledger.models import Submission

View = Callable[..., HttpResponseBase]

KEPT = timedelta(days=30)
# A second press waits this long for the first.
IN_HAND = timedelta(seconds=30)
_TOLD = "checkpoints.told"


class Stale(Exception):
    """What the form showed is no longer so."""


def hidden_fields(request: HttpRequest, facts: object = None) -> str:
    fields = {
        "csrfmiddlewaretoken": get_token(request),
        "once": secrets.token_urlsafe(24),
        "back": request.get_full_path(),
    }
    if facts is not None:
        # A form that comes back with an error still holds what was typed against the old facts.
        fields["shown"] = request.POST.get("shown") or _digest(facts)
    return format_html_join("", '<input type="hidden" name="{}" value="{}">', fields.items())


def check_shown(request: HttpRequest, facts: object, what: object) -> None:
    """Call it under the lock that keeps `facts` as they are."""
    if request.POST.get("shown", "") not in ("", _digest(facts)):
        raise Stale(f"{what} has changed since that page was shown, so this press did nothing.")


def tell(request: HttpRequest, account: object) -> None:
    """Says what the press did."""
    request.META[_TOLD] = str(account)
    messages.success(request, str(account))


def refuse(request: HttpRequest, why: object) -> None:
    """Says why it did nothing. Another press is then judged anew."""
    request.META[_TOLD] = None
    messages.warning(request, str(why))


def page_left(request: HttpRequest) -> str:
    """The page that the form was on, or "" if that is not known."""
    back = request.POST.get("back", "")
    ours = (
        back.startswith("/") and back.isprintable() and url_has_allowed_host_and_scheme(back, None)
    )
    return back if ours else ""


def was_sent_before(request: HttpRequest) -> bool:
    return Submission.objects.filter(pk=_identity(request)).exists()


def once(view: View) -> View:
    """A press that acts ends in a redirect. One that only shows a form again is not remembered."""

    def attempt(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        try:
            return view(request, *args, **kwargs)
        except Stale as stale:
            refuse(request, f"{stale} Here it is as it stands.")
            return _go_back(request)

    @wraps(view)
    def guarded(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        # An upload or a refresh only ever previews.
        if "once" not in request.POST or request.FILES or request.headers.get("HX-Request"):
            return attempt(request, *args, **kwargs)
        identity = _identity(request)
        if first := _claim(identity):
            return _account_for(request, first)
        ours, outcome = Submission.objects.filter(pk=identity), None
        try:
            response = attempt(request, *args, **kwargs)
            told = request.META.get(_TOLD, "")
            if isinstance(response, HttpResponseRedirect) and told is not None:
                outcome = {"location": response.url, "account": values.storable(told)}
            return response
        finally:
            with suppress(DatabaseError, InterfaceError):  # it then counts as cut off
                if outcome:
                    ours.update(**outcome)
                else:
                    ours.delete()

    return guarded


def _claim(identity: str) -> Submission | None:
    """None if this press is the first. Otherwise the first, once it has had time to end."""
    while True:
        now = clock.now()
        first, created = Submission.objects.get_or_create(pk=identity, defaults={"at": now})
        if created:
            Submission.objects.filter(at__lt=now - KEPT).delete()
            return None
        if first.location or now - first.at > IN_HAND:
            return first
        time.sleep(0.05)


def _account_for(request: HttpRequest, first: Submission) -> HttpResponseBase:
    if not first.location:
        refuse(
            request,
            "This form had been sent before, and how that ended is not known. "
            "See how things stand before you try again.",
        )
        return _go_back(request)
    said = f" The first time: {first.account}" if first.account else ""
    messages.success(request, f"This form had already been sent, and acted only once.{said}")
    return HttpResponseRedirect(first.location)


def _go_back(request: HttpRequest) -> HttpResponseBase:
    return HttpResponseRedirect(page_left(request) or reverse("checkpoints:home"))


def _identity(request: HttpRequest) -> str:
    fields = sorted(each for each in request.POST.lists() if each[0] != "csrfmiddlewaretoken")
    return _digest([request.get_full_path(), fields])


def _digest(facts: object) -> str:
    """Keyed, since the facts may hold a password."""
    return salted_hmac(__name__, ascii(facts), algorithm="sha256").hexdigest()
