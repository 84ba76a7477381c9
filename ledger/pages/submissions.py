"""A form acts once, and on what it showed. Each has `{% submission facts %}`, which carries:

once   a random ID. The same ID with the same fields is a second press, and is told of the first.
shown  a digest of the facts that the form displayed, for its view to give to `check_shown`.
back   the page that it was on, to return to when it is stale or its session has ended.
since  a digest of the CSRF secret, which changes at each sign-in.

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
from django.core.exceptions import PermissionDenied
from django.db import DatabaseError, IntegrityError, InterfaceError, transaction
from django.db.models import F
from django.http import Http404, HttpRequest, HttpResponseBase, HttpResponseRedirect
from django.middleware.csrf import get_token
from django.urls import reverse
from django.utils.crypto import salted_hmac
from django.utils.html import format_html_join
from django.utils.http import url_has_allowed_host_and_scheme

from ledger.base import clock, locks, values
from ledger.models import Submission

View = Callable[..., HttpResponseBase]

KEPT = timedelta(days=30)
# A second press waits this long for the first.
IN_HAND = timedelta(seconds=30)
_TOLD, _STALE = "checkpoints.told", "checkpoints.stale"
_CUT_OFF = (
    "This form had been sent before, and how that ended is not known. "
    "See how things stand before you try again."
)


class Stale(Exception):
    """What the form showed is no longer so."""


def hidden_fields(request: HttpRequest, facts: object = None) -> str:
    fields = {
        "csrfmiddlewaretoken": get_token(request),
        "once": secrets.token_urlsafe(24),
        # A form that comes back with an error may be at an address that takes only a POST.
        "back": page_left(request) or request.get_full_path(),
        "since": _sign_in_mark(request),
    }
    if facts is not None:
        # A form that comes back with an error still holds what was typed against the old facts.
        # One that was refused as stale comes back with the new ones.
        held = "" if request.META.get(_STALE) else request.POST.get("shown")
        fields["shown"] = held or _digest(facts)
    return format_html_join("", '<input type="hidden" name="{}" value="{}">', fields.items())


def check_shown(request: HttpRequest, facts: object, what: object) -> None:
    """Call it under the lock that keeps `facts` as they are."""
    if request.POST.get("shown", "") not in ("", _digest(facts)):
        request.META[_STALE] = True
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


def go_back(request: HttpRequest) -> HttpResponseBase:
    return HttpResponseRedirect(page_left(request) or reverse("checkpoints:home"))


def predates_sign_in(request: HttpRequest) -> bool:
    return request.POST.get("since", "") not in ("", _sign_in_mark(request))


def turn_away(request: HttpRequest, why: str) -> None:
    """For a press that never reaches its view. An earlier press of the same form may have."""
    first = _first_press(_identity(request)) if "once" in request.POST else None
    if not first:
        account = "That press did nothing."
    elif first.location:
        account = _repeated(first)
    else:
        account = _CUT_OFF
    messages.warning(request, f"{why} {account}", fail_silently=True)


def once(view: View) -> View:
    """A press that acts ends in a redirect. One that only shows a form again is not remembered."""

    def attempt(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        try:
            return view(request, *args, **kwargs)
        except Stale as stale:
            refuse(request, f"{stale} Here it is as it stands.")
            return go_back(request)

    @wraps(view)
    def guarded(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        # An upload or a refresh only ever previews.
        if "once" not in request.POST or request.FILES or request.headers.get("HX-Request"):
            return attempt(request, *args, **kwargs)
        identity = _identity(request)
        if first := _claim(identity):
            return _account_for(request, first)
        outcome: dict[str, Any] = {}
        try:
            response = attempt(request, *args, **kwargs)
            told = request.META.get(_TOLD, "")
            if isinstance(response, HttpResponseRedirect) and told is not None:
                outcome = {"location": response.url, "account": values.storable(told)}
            return response
        except (Http404, PermissionDenied):
            raise
        except Exception:
            outcome = {"at": F("at") - IN_HAND}  # It may have acted first, so it counts as cut off.
            raise
        finally:
            ours = Submission.objects.filter(pk=identity)
            with suppress(DatabaseError, InterfaceError):  # It then counts as cut off too.
                if outcome:
                    ours.update(**outcome)
                else:
                    ours.delete()

    return guarded


def _claim(identity: str) -> Submission | None:
    """None if this press is the first. Otherwise the first."""
    while not (first := _first_press(identity)):
        now = clock.now()
        with suppress(IntegrityError), transaction.atomic():  # Another press may be quicker.
            locks.expire_if_idle()
            Submission.objects.create(pk=identity, at=now)
            Submission.objects.filter(at__lt=now - KEPT).delete()
            return None
    return first


def _first_press(identity: str) -> Submission | None:
    """Once it has had time to end. None if there was none, or it did nothing."""
    while first := Submission.objects.filter(pk=identity).first():
        if first.location or clock.now() - first.at >= IN_HAND:
            break
        time.sleep(0.05)
    return first


def _account_for(request: HttpRequest, first: Submission) -> HttpResponseBase:
    if not first.location:
        refuse(request, _CUT_OFF)
        return go_back(request)
    messages.success(request, _repeated(first))
    return HttpResponseRedirect(first.location)


def _repeated(first: Submission) -> str:
    said = f" The first time: {first.account}" if first.account else ""
    return f"This form had already been sent, and acted only once.{said}"


def _sign_in_mark(request: HttpRequest) -> str:
    return _digest(request.META.get("CSRF_COOKIE"))[:16]


def _identity(request: HttpRequest) -> str:
    fields = sorted(each for each in request.POST.lists() if each[0] != "csrfmiddlewaretoken")
    return _digest([request.get_full_path(), fields])


def _digest(facts: object) -> str:
    """Keyed, since the facts may hold a password."""
    return salted_hmac(__name__, ascii(facts), algorithm="sha256").hexdigest()
