"""A run's signals and its children."""

from uuid import UUID

from django.http import HttpRequest, HttpResponse


def signals(request: HttpRequest, run_id: UUID) -> HttpResponse:
    raise NotImplementedError


def children(request: HttpRequest, run_id: UUID) -> HttpResponse:
    raise NotImplementedError
