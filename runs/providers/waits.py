"""How long a provider has asked to be left alone."""

import random
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from email.message import Message
from email.utils import parsedate_to_datetime

from django.conf import settings


def retry_after(headers: Mapping[str, str] | Message) -> float | None:
    """The seconds that Retry-After asks for. None if it is absent, or makes no sense."""
    asked = headers.get("Retry-After", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", asked):
        return min(float(asked), 10**10)
    if not (until := _date(asked)):
        return None
    # By the provider's own clock where it gives one, since ours may differ.
    now = _date(headers.get("Date", "")) or datetime.now(UTC)
    return max((until - now).total_seconds(), 0)


def unnamed_wait(retries: float) -> float:
    """For a "later" that names no time. It varies, so that a burst doesn't return as one."""
    first_retry: float = settings.CHECKPOINTS_RETRY_SECONDS
    return first_retry * retries * random.uniform(0.5, 1)


def _date(text: str) -> datetime | None:
    try:
        found = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return found if found.tzinfo else found.replace(tzinfo=UTC)
