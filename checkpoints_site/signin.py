"""The site's own pages are behind sign-in, and a change on one needs an operator."""

from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render

ANYONES_OWN = ("sign-out", "password")


class SignInRequired(LoginRequiredMiddleware):
    def process_view(
        self, request: HttpRequest, view_func: Callable[..., HttpResponseBase], *rest: Any
    ) -> HttpResponseBase | None:
        route = request.resolver_match
        assert route
        if route.app_name == "checkpoints" or route.url_name == "sign-in":
            return None  # the app's views guard themselves
        if refusal := super().process_view(request, view_func, *rest):
            return refusal
        changes = request.method not in ("GET", "HEAD") and route.url_name not in ANYONES_OWN
        if changes and not request.user.has_perm("runs.operate"):
            raise PermissionDenied
        return None


def throttled(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
    """The same form, so the link that led here is still followed in the end."""
    minutes = round(settings.AXES_COOLOFF_TIME.total_seconds() / 60)
    context = {"wait_minutes": minutes, "next": request.POST.get("next", "")}
    return render(request, "site/sign_in.html", context, status=429)
