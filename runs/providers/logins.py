"""A name and password in a URL, as HTTP's Basic authentication."""

import re
from base64 import b64encode
from collections.abc import Iterable
from urllib.parse import SplitResult, unquote, unquote_to_bytes

from ledger.base.redaction import MASK


def basic(url: SplitResult) -> str:
    """What follows "Basic " in the header, or "" if the URL has no login."""
    if not (url.username or url.password):
        return ""
    return b64encode(unquote_to_bytes(f"{url.username}:{url.password or ''}")).decode()


def without_login(url: SplitResult) -> SplitResult:
    return url._replace(netloc=url.netloc.rpartition("@")[2])


def secrets_in(url: SplitResult) -> list[str]:
    """In each form that a server might repeat. A name with no password is an API key."""
    secret = url.password or url.username or ""
    return [basic(url), secret, unquote(secret)]


def masked(text: str, secrets: Iterable[str]) -> str:
    """For secrets that may be too short for the general redaction to know."""
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        whole = re.escape(secret) if len(secret) >= 8 else rf"(?<!\w){re.escape(secret)}(?!\w)"
        text = re.sub(whole, MASK, text)
    return text
