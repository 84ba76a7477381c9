"""Who may see and use a page. Each view says so itself, and relies on no middleware for it."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.contrib.messages.storage.base import BaseStorage
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseNotAllowed
from django.middleware.csrf import CsrfViewMiddleware
from django.urls import reverse
from django.utils.decorators import decorator_from_middleware
from django.utils.html import format_html
from django.views.decorators.clickjacking import xframe_options_deny
from django.views.decorators.csrf import csrf_exempt
from django_htmx.http import HttpResponseClientRefresh

from ledger.pages.submissions import View, go_back, once, page_left, predates_sign_in, turn_away

VIEW, OPERATE, AMEND = "runs.view_dashboard", "runs.operate", "ledger.amend_entry"
MEND = "runs.mend"


class _CsrfCheck(CsrfViewMiddleware):
    """Django's own. A form that fails it for being older than the sign-in gets its page back."""

    def process_view(self, request: HttpRequest, *rest: Any, **more: Any) -> Any:
        refusal = super().process_view(request, *rest, **more)
        if refusal and predates_sign_in(request) and not request.headers.get("HX-Request"):
            turn_away(request, "That page was from before you last signed in.")
            return go_back(request)
        return refusal


def allow(*, get: str | None = None, post: str | None = None) -> Callable[[View], View]:
    """Names the permission that each method needs. A method with none is refused."""
    named = {"GET": get, "HEAD": get, "POST": post}
    needs = {method: permission for method, permission in named.items() if permission}

    def guard(view: View) -> View:
        protected: View = decorator_from_middleware(_CsrfCheck)(once(view))

        @wraps(view)
        def guarded(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
            if not request.user.is_authenticated:
                return _ask_to_sign_in(request, is_a_page=get is not None)
            if not _may(request, needs.get(request.method or "", VIEW)):
                raise PermissionDenied
            if request.method not in needs:
                return HttpResponseNotAllowed(needs)
            response = protected(request, *args, **kwargs)
            if request.headers.get("HX-Request"):
                _keep_messages(request)
            return response

        guarded.guards_itself = True  # type: ignore[attr-defined]
        # The token is checked above. The project's middleware would refuse before we could explain.
        return csrf_exempt(xframe_options_deny(guarded))

    return guard


def _keep_messages(request: HttpRequest) -> None:
    """A refresh shows only its part of the page, so what a press was told waits for a whole one."""
    waiting = messages.get_messages(request)
    if isinstance(waiting, BaseStorage):
        waiting.used = False


def _ask_to_sign_in(request: HttpRequest, *, is_a_page: bool) -> HttpResponseBase:
    here = request.get_full_path() if is_a_page else reverse("checkpoints:home")
    if request.headers.get("HX-Target") == "live":
        # The rest of the page stays, since it may hold typed text or a token's secret.
        return HttpResponse(
            format_html(
                '<div id="live"><p class="notice warn" role="alert">Your session has ended, '
                'so this page can\'t refresh. <a href="{}">Sign in again</a></p></div>',
                redirect_to_login(here).url,
            )
        )
    if request.headers.get("HX-Request"):
        # A redirect would put the sign-in form inside the part that was refreshing.
        return HttpResponseClientRefresh()
    if request.method == "POST":
        here = page_left(request) or here
        turn_away(request, "Your session has ended.")
    return redirect_to_login(here)


def author(request: HttpRequest) -> str:
    """The name that a change is logged under. A custom user model's may not be a string."""
    return str(request.user.get_username())


def _may(request: HttpRequest, permission: str) -> bool:
    if permission != VIEW:
        return request.user.has_perm(permission)
    return settings.CHECKPOINTS_STANDALONE or any(
        map(request.user.has_perm, (VIEW, OPERATE, AMEND, MEND))
    )
