"""Who may see and use a page. Each view says so itself, and relies on no middleware for it."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponseBase, HttpResponseNotAllowed
from django.urls import reverse
from django.views.decorators.clickjacking import xframe_options_deny
from django.views.decorators.csrf import csrf_protect
from django_htmx.http import HttpResponseClientRefresh

from ledger.pages.submissions import View, once, page_left, was_sent_before

VIEW, OPERATE, AMEND = "runs.view_dashboard", "runs.operate", "ledger.amend_entry"


def allow(*, get: str | None = None, post: str | None = None) -> Callable[[View], View]:
    """Names the permission that each method needs. A method with none is refused."""
    named = {"GET": get, "HEAD": get, "POST": post}
    needs = {method: permission for method, permission in named.items() if permission}

    def guard(view: View) -> View:
        protected = csrf_protect(once(view))

        @wraps(view)
        def guarded(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
            if not request.user.is_authenticated:
                return ask_to_sign_in(request, is_a_page=get is not None)
            if not _may(request, needs.get(request.method or "", VIEW)):
                raise PermissionDenied
            if request.method not in needs:
                return HttpResponseNotAllowed(needs)
            return protected(request, *args, **kwargs)

        return xframe_options_deny(guarded)

    return guard


def ask_to_sign_in(request: HttpRequest, *, is_a_page: bool) -> HttpResponseBase:
    if request.headers.get("HX-Request"):
        # A redirect would put the sign-in form inside the part that was refreshing.
        return HttpResponseClientRefresh()
    here = request.get_full_path() if is_a_page else reverse("checkpoints:home")
    if request.method == "POST":
        here = page_left(request) or here
        did = (
            "That form had been sent once before it did"
            if was_sent_before(request)
            else "That press did nothing"
        )
        messages.warning(request, f"Your session has ended. {did}.", fail_silently=True)
    return redirect_to_login(here)


def author(request: HttpRequest) -> str:
    """The name that a change is logged under. A custom user model's may not be a string."""
    return str(request.user.get_username())


def _may(request: HttpRequest, permission: str) -> bool:
    if permission != VIEW:
        return request.user.has_perm(permission)
    return settings.CHECKPOINTS_STANDALONE or any(
        map(request.user.has_perm, (VIEW, OPERATE, AMEND))
    )
