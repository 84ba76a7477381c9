"""A sentence in pieces, so that a page can make its times relative and link the runs it names."""

from datetime import datetime

from django.utils import timezone

from runs.models import Run

# A time stands where both "at 10:30" and "2 h ago" would fit.
Phrases = list[str | datetime | Run]


def as_text(phrases: Phrases) -> str:
    """Its times are exact, so it stays true in a log, and the same from one look to the next."""
    return "".join(
        f"at {exact(each)}" if isinstance(each, datetime) else str(each) for each in phrases
    )


def exact(moment: datetime) -> str:
    return f"{timezone.localtime(moment):%Y-%m-%d %H:%M:%S %Z}"


def quoted(name: str | None) -> str:
    return f"“{_cut(name or '', 80)}”"


def full_stop(text: str) -> str:
    line = _cut(text, 400)
    return line if line.endswith((".", "!", "?", "…")) else line + "."


def _cut(text: str, most: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= most else f"{line[: most - 1]}…"
