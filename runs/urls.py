"""The pages, the API, health and metrics: path("ops/", include("runs.urls"))."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.db import transaction
from django.http import HttpRequest, HttpResponseBase
from django.urls import URLPattern, URLResolver, include, path
from django.utils.cache import patch_cache_control

from ledger.pages.submissions import View
from runs.api import errors, monitoring
from runs.api.routes import api
from runs.engine.agents import loaded_agents

app_name = "checkpoints"

Route = URLPattern | URLResolver


def _self_contained(view: View) -> View:
    """Makes a view behave the same whatever the project's middleware and settings."""

    @wraps(view)
    def served(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        loaded_agents()  # which say what their runs and effects are called
        response = view(request, *args, **kwargs)
        # A site-wide cache must not serve an old answer, or one that was given to a token.
        patch_cache_control(response, private=True)
        return response

    # Under ATOMIC_REQUESTS a long upload would hold SQLite's write lock, and /health could not
    # answer without the database. Each change has a transaction of its own.
    for alias in settings.DATABASES:
        transaction.non_atomic_requests(alias)(served)
    return login_not_required(served)  # each checks its own permission, or its token


def _each(wrap: Callable[[View], View], routes: Iterable[Route]) -> list[Route]:
    return [
        URLResolver(each.pattern, _each(wrap, each.url_patterns))
        if isinstance(each, URLResolver)
        else URLPattern(each.pattern, wrap(each.callback), each.default_args, each.name)
        for each in routes
    ]


_api = [*api.urls[0], path("<path:rest>", errors.not_found, name="not-in-api")]

urlpatterns = _each(
    _self_contained,
    [
        path("", include("runs.pages.urls")),
        path("ledger/", include("ledger.pages.urls")),
        path("api/", include(_each(errors.as_json, _api))),
        path("health", monitoring.health, name="health"),
        path("metrics", monitoring.metrics, name="metrics"),
    ],
)
