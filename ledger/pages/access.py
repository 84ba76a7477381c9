"""Who may see and use a page. Each view says so itself, and relies on no middleware for it."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponseBase, HttpResponseNotAllowed
from django.views.decorators.clickjacking import xframe_options_deny
from django.views.decorators.csrf import csrf_protect
from django_htmx.http import HttpResponseClientRefresh

VIEW, OPERATE, AMEND = "runs.view_dashboard", "runs.operate", "ledger.amend_entry"

View = Callable[..., HttpResponseBase]


def allow(*, get: str | None = None, post: str | None = None) -> Callable[[View], View]:
    """Names the permission that each method needs. A method with none is refused."""
    named = {"GET": get, "HEAD": get, "POST": post}
    needs = {method: permission for method, permission in named.items() if permission}

    def guard(view: View) -> View:
        protected = csrf_protect(view)

        @wraps(view)
        def guarded(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
            if not request.user.is_authenticated:
                return ask_to_sign_in(request)
            if not _may(request, needs.get(request.method or "", VIEW)):
                raise PermissionDenied
            if request.method not in needs:
                return HttpResponseNotAllowed(needs)
            return protected(request, *args, **kwargs)

        return xframe_options_deny(guarded)

    return guard


def ask_to_sign_in(request: HttpRequest) -> HttpResponseBase:
    if request.headers.get("HX-Request"):
        # A redirect would put the sign-in form inside the part that was refreshing.
        return HttpResponseClientRefresh()
    return redirect_to_login(request.get_full_path())


def author(request: HttpRequest) -> str:
    """The name that a change is logged under. A custom user model's may not be a string."""
    return str(request.user.get_username())


def _may(request: HttpRequest, permission: str) -> bool:
    if permission != VIEW:
        return request.user.has_perm(permission)
    return settings.CHECKPOINTS_STANDALONE or any(
        map(request.user.has_perm, (VIEW, OPERATE, AMEND))
    )
