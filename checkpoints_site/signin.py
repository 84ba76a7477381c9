"""Signing in and out. A page that is added to the site is behind sign-in too."""

from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.contrib.auth import logout
from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.contrib.auth.views import LoginView, LogoutView
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.views.csrf import csrf_failure

from ledger.pages.access import VIEW, allow, author
from ledger.pages.submissions import refuse, tell


class SignInRequired(LoginRequiredMiddleware):
    """For a view that names no permission of its own. A change there needs an operator."""

    def process_view(
        self, request: HttpRequest, view_func: Callable[..., HttpResponseBase], *rest: Any
    ) -> HttpResponseBase | None:
        route = request.resolver_match
        assert route
        guarded = route.app_name == "checkpoints" or hasattr(view_func, "guards_itself")
        if guarded or route.url_name == "sign-in":
            return None
        if refusal := super().process_view(request, view_func, *rest):
            return refusal
        if request.method not in ("GET", "HEAD") and not request.user.has_perm("runs.operate"):
            raise PermissionDenied
        return None


def throttled(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
    """The same form, so the link that led here is still followed in the end."""
    minutes = round(settings.AXES_COOLOFF_TIME.total_seconds() / 60)
    context = {"wait_minutes": minutes, "next": request.POST.get("next", "")}
    return render(request, "site/sign_in.html", context, status=429)


def expired(request: HttpRequest, reason: str = "") -> HttpResponse:
    """Signing in on one tab expires the sign-in form on every other."""
    route = request.resolver_match
    if route and route.url_name == "sign-in" and request.user.is_authenticated:
        refuse(request, f"You were already signed in, as {author(request)}.")
        return redirect(LoginView(request=request).get_success_url())
    return csrf_failure(request, reason)


@allow(post=VIEW)
def sign_out(request: HttpRequest) -> HttpResponse:
    logout(request)
    tell(request, "You signed out.")
    return redirect(LogoutView(request=request).get_success_url())
