"""An input whose values a form would be apt to change."""

from datetime import date, datetime
from decimal import Decimal
from typing import Any, Literal

from runs.engine import Fatal, agent

HOSTILE = '</textarea>"><script>alert(1)</script>'
AWKWARD = {
    "count": 10**30,
    "ratio": 0.1 + 0.2,
    "whole": 3,
    "price": Decimal("1.10"),
    "day": date(2026, 3, 1),
    "moment": datetime.fromisoformat("2026-03-01T10:00:00.000001+05:30"),
    "size": "large",
    "urgent": False,
    "nothing": None,
    "empty": "",
    "padded": "  two spaces ",
    "letter": "\nDear Ada,\n\n  thank you. \n",
    "windows": "one\r\ntwo\r",
    "odd": "nul \0, lone \ud800, separator \u2028",
    "hostile": HOSTILE,
    "long": "word " * 5000,
    "huge": "é" * 400_000,
    "lines": ["a", "", " b", "c\nd"],
    "plain_lines": ["a", "b"],
    "nested": {"price": Decimal("2.50"), "parts": [{"on": date(2026, 1, 2), "n": 1}], "raw": b"\0"},
    "more": [1.0, True, None],
}


@agent("mend-awkward")
def awkward(
    run,
    count: int,
    ratio: float,
    whole: float,
    price: Decimal,
    day: date,
    moment: datetime,
    size: Literal["small", "large"],
    padded: str,
    letter: str,
    windows: str,
    odd: Any,
    hostile: str,
    long: str,
    huge: str,
    lines: list[str],
    plain_lines: list[str],
    nested: dict[str, Any],
    urgent: bool = True,
    nothing: str | None = "something",
    empty: str | None = None,
    absent: int = 7,
    **rest,
):
    raise Fatal("it is never right")
