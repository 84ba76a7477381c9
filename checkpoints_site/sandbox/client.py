"""Reads from the sandbox, over HTTP like any other service."""

import json
from typing import Any
from urllib.request import ProxyHandler, build_opener

from django.conf import settings


def ask(path: str) -> Any:
    opener = build_opener(ProxyHandler({}))
    with opener.open(f"{settings.CHECKPOINTS_SANDBOX}/{path}", timeout=5) as answer:
        return json.load(answer)
