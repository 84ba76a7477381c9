"""What the routes share: what a token may see, and the shapes of an answer."""

from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpRequest, HttpResponse
from ninja import Schema

from ledger.base import values
from runs.api.errors import ApiError
from runs.models import Run, Token


class Problem(Schema):
    error: str
    field: str | None


def responses(shape: Any, *also: int) -> dict[Any, Any]:
    return {
        **dict.fromkeys((200, *also), shape),
        frozenset({400, 401, 403, 404, 409, 413, 422, 500, 503}): Problem,
    }


def token_of(request: HttpRequest) -> Token:
    token: Token = request.auth  # type: ignore[attr-defined]
    return token


def visible_run(request: HttpRequest, run_id: UUID) -> Run:
    run = Run.objects.filter(pk=run_id, range_of=None).first()
    if run is None or not token_of(request).covers(run.agent):
        raise ApiError(404, "There is no such run for this token.", "run_id")
    return run


def check_filters(form: forms.Form) -> None:
    for field, problems in form.errors.items():
        raise ApiError(422, f"{field}: {problems[0]}", field)


def json_page(items: Any, after: Any) -> HttpResponse:
    return as_response({"items": list(items), "next": after and str(after)})


def as_response(body: Any, status: int = 200) -> HttpResponse:
    return HttpResponse(values.as_json(body), content_type="application/json", status=status)
