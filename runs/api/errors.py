"""Every error of the API is JSON, with the field at fault if there is one."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.conf import settings
from django.http import Http404, HttpRequest, HttpResponseBase, JsonResponse
from django.urls import reverse
from django.views.decorators.csrf import csrf_exempt


class ApiError(Exception):
    def __init__(self, status: int, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.status, self.field = status, field


def error(status: int, message: str, field: str | None = None) -> JsonResponse:
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    return JsonResponse({"error": message, "field": field}, status=status, headers=headers)


@csrf_exempt
def not_found(request: HttpRequest, rest: str) -> JsonResponse:
    return error(404, f"There is no such route. See {reverse('checkpoints:openapi-json')}.")


def as_json(respond: Callable[..., HttpResponseBase]) -> Callable[..., HttpResponseBase]:
    """For the errors that come before or around a route."""

    @wraps(respond)
    def in_json(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        limit, length = settings.DATA_UPLOAD_MAX_MEMORY_SIZE, request.META.get("CONTENT_LENGTH", "")
        if limit is not None and str(length).isdigit() and int(length) > limit:
            return error(413, f"The body is larger than {limit:,} bytes.", "body")
        try:
            response = respond(request, *args, **kwargs)
        except Http404:
            return not_found(request, "")
        if response.status_code < 400 or "json" in response["Content-Type"]:
            return response
        return error(response.status_code, f"{response.reason_phrase}.")

    return in_json
