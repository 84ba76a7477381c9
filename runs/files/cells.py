"""Spells a spreadsheet cell as text, with nothing rounded away."""

import re
from datetime import datetime, time, timedelta
from decimal import Decimal
from typing import Any

from .number_formats import as_shown

# How a workbook writes control characters, and an underscore that would look like one.
ESCAPE = re.compile(r"_x(000[1-9A-F]|001[0-9A-F]|005F|FFF[EF])_", re.IGNORECASE)


def cell_text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        return ESCAPE.sub(lambda match: chr(int(match[1], 16)), value) if "_x" in value else value
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, int | float):
        return _number_text(value, cell.number_format or "")
    if isinstance(value, datetime) and value.time() == time():
        return str(value if "h" in cell.number_format.lower() else value.date())
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        sign = "-" if value < timedelta() else ""
        return f"{sign}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(value)


def _number_text(number: float, number_format: str) -> str:
    # Excel keeps 15 digits; any beyond them are noise from binary arithmetic.
    text = str(number) if isinstance(number, int) else format(Decimal(f"{number:.15g}"), "f")
    return as_shown(text, number_format) if text.isdigit() else text
