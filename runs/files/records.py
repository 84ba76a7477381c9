"""What reading a file gives: records, bad records, or one reason why it cannot be read."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .layout import Layout


class UnreadableFile(ValueError):
    """Its text is one line naming the file, the cause, the line if there is one, and the fix."""

    # The file's first rows, where a person could tell from them how it is to be read.
    layout: Layout | None = None


class UnclearHeader(UnreadableFile):
    """A person has to say which row is the header, or has named one that can't be."""


class MissingFile(UnreadableFile):
    """There is no such file."""


class Undecodable(UnreadableFile):
    """Some bytes are not text in the encoding that was named or guessed."""


@dataclass(frozen=True)
class BadRecord:
    """One malformed row in a sound file. The records after it are still read."""

    reason: str
    values: dict[str, Any]


class Records:
    """One pass over a file. For JSON Lines, `columns` is complete once the pass has ended.

    `encoding` is empty for Unicode, ASCII and workbooks. Otherwise it names the encoding used, and
    by the end of the pass `accented` holds a few values as read, for a person to check it by.
    """

    def __init__(
        self,
        columns: list[str],
        records: Iterator[dict[str, Any] | BadRecord],
        encoding: str = "",
        accented: list[str] | None = None,
        layout: Layout | None = None,
    ) -> None:
        self.layout = layout or Layout()
        self.columns = columns
        self.encoding = encoding
        self.accented = [] if accented is None else accented
        self._records = records

    def __iter__(self) -> Iterator[dict[str, Any] | BadRecord]:
        return self._records


class Refusal(Exception):
    """Raised by the readers, which do not know the file's name; callers see it as a `kind`."""

    def __init__(
        self,
        cause: str,
        fix: str,
        kind: type[UnreadableFile] = UnreadableFile,
        layout: Layout | None = None,
    ) -> None:
        super().__init__(f"{cause}. {fix}.")
        self.kind, self.layout = kind, layout


def one_line(text: str) -> str:
    """Text from a file or its name, made safe to print."""
    return "".join(mark if mark.isprintable() else " " for mark in text)
