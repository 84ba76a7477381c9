from collections.abc import Callable

from django.http import HttpRequest, HttpResponseBase

from runs.api.errors import as_json

Respond = Callable[[HttpRequest], HttpResponseBase]


def middleware(respond: Respond) -> Respond:
    """Under /api/, what the site's other middleware refuses is JSON too."""
    in_json = as_json(respond)
    return lambda request: (in_json if request.path.startswith("/api/") else respond)(request)
