"""Renders the pages with a template engine of their own.

A project's context processors and template options then can't change what a page says.
"""

from functools import cache
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.template.backends.django import DjangoTemplates

_OPTIONS = {
    "builtins": ["ledger.pages.formats"],
    "context_processors": [
        "django.template.context_processors.request",
        "django.contrib.auth.context_processors.auth",
        "django.contrib.messages.context_processors.messages",
    ],
}


@cache
def _engine() -> DjangoTemplates:
    return DjangoTemplates(
        {"NAME": "checkpoints", "DIRS": [], "APP_DIRS": True, "OPTIONS": _OPTIONS}
    )


def render(
    request: HttpRequest, template: str, context: dict[str, Any], status: int = 200
) -> HttpResponse:
    return HttpResponse(_engine().get_template(template).render(context, request), status=status)
