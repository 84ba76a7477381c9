"""Every error of the API is JSON, with the field at fault if there is one."""

from collections.abc import Callable

from django.conf import settings
from django.http import HttpRequest, HttpResponse, JsonResponse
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
    return error(404, "There is no such route. See /api/openapi.json.")


def as_json(
    respond: Callable[[HttpRequest], HttpResponse],
) -> Callable[[HttpRequest], HttpResponse]:
    """Middleware, for the errors that come before or around a route."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if not request.path.startswith("/api/"):
            return respond(request)
        limit, length = settings.DATA_UPLOAD_MAX_MEMORY_SIZE, request.META.get("CONTENT_LENGTH", "")
        if str(length).isdigit() and int(length) > limit:
            return error(413, f"The body is larger than {limit:,} bytes.", "body")
        response = respond(request)
        if response.status_code < 400 or "json" in response["Content-Type"]:
            return response
        return error(response.status_code, f"{response.reason_phrase}.")

    return middleware
