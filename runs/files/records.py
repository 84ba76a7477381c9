"""What reading a file gives: records, bad records, or one reason why it cannot be read."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any


class UnreadableFile(ValueError):
    """Its text is one line naming the file, the cause, the line if there is one, and the fix."""


@dataclass(frozen=True)
class BadRecord:
    """One malformed row in a sound file. The records after it are still read."""

    reason: str
    values: dict[str, Any]


class Records:
    """One pass over a file. For JSON Lines, `columns` is complete once the pass has ended."""

    def __init__(self, columns: list[str], records: Iterator[dict[str, Any] | BadRecord]) -> None:
        self.columns = columns
        self._records = records

    def __iter__(self) -> Iterator[dict[str, Any] | BadRecord]:
        return self._records


class Refusal(Exception):
    """Raised by the readers, which do not know the file's name; callers see an UnreadableFile."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(f"{cause}. {fix}.")
