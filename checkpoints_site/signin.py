"""Every page is behind sign-in, and every change needs an operator, unless it says otherwise."""

from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django_htmx.http import HttpResponseClientRefresh

ANYONES_OWN = ("sign-in", "sign-out", "password")


class SignInRequired(LoginRequiredMiddleware):
    def process_view(
        self, request: HttpRequest, view_func: Callable[..., HttpResponseBase], *rest: Any
    ) -> HttpResponseBase | None:
        route = request.resolver_match
        assert route
        if route.namespace == "api" or route.url_name in ("health", "metrics", "not-in-api"):
            return None  # a token, not a cookie, speaks for these
        if refusal := super().process_view(request, view_func, *rest):
            return refusal
        changes = request.method not in ("GET", "HEAD") and route.url_name not in ANYONES_OWN
        if changes and not request.user.has_perm("runs.operate"):
            raise PermissionDenied
        return None

    def handle_no_permission(  # type: ignore[override]
        self, request: HttpRequest, view_func: Callable[..., HttpResponseBase]
    ) -> HttpResponse:
        if getattr(request, "htmx", False):
            # A redirect would put the sign-in form inside the part that was refreshing.
            return HttpResponseClientRefresh()
        return super().handle_no_permission(request, view_func)


def throttled(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
    """The same form, so the link that led here is still followed in the end."""
    minutes = round(settings.AXES_COOLOFF_TIME.total_seconds() / 60)
    context = {"wait_minutes": minutes, "next": request.POST.get("next", "")}
    return render(request, "sign_in.html", context, status=429)
