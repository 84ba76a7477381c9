"""A time as a command or a request gives it."""

from datetime import datetime

from runs.engine.errors import InvalidInput


def parsed_time(text: str | None) -> datetime | None:
    try:
        return None if text is None else datetime.fromisoformat(text)
    except ValueError:
        raise InvalidInput(
            f"{text!r:.100} is not a time. Write it with its zone, such as 2030-01-31T09:00Z.", "at"
        ) from None
