"""Says what each line of a text is, and which earlier lines give it its meaning.

An outline has two characters for each line: its kind, and how many labels it stands under. A label
is a heading, a term or a table's header. It stays in force until a line is no deeper than it is.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from enum import StrEnum
from itertools import chain, repeat
from typing import NamedTuple

_DEEPEST = 9


class Kind(StrEnum):
    HEADING = "h"
    TERM = "t"
    COLUMNS = "c"
    ROW = "r"
    PARAGRAPH = "p"
    CODE = "k"
    WRAPPED = "w"  # a line of plain text, whose paragraph may go on in the next


_LABELS = {Kind.HEADING, Kind.TERM, Kind.COLUMNS}


class Mark(NamedTuple):
    """A label ends at line `end`, or at the next label of its `scope` that ranks as high."""

    kind: Kind
    end: int = 0
    scope: object = None
    rank: int = 0  # the smaller, the higher


class Line(NamedTuple):
    kind: Kind
    text: str
    under: tuple["Line", ...] = ()  # its labels, the outermost first
    page: int = 0  # in a PDF, counted from 1


def write_outline(marks: Iterable[Mark]) -> str:
    labels: list[Mark] = []
    outline = []
    for number, mark in enumerate(marks):
        for depth, label in enumerate(labels):
            is_rival = mark.kind in _LABELS and mark.scope is label.scope
            if number >= label.end or (is_rival and mark.rank <= label.rank):
                del labels[depth:]
                break
        kind = Kind.PARAGRAPH if len(labels) == _DEEPEST and mark.kind in _LABELS else mark.kind
        outline.append(f"{kind}{len(labels)}")
        if kind in _LABELS:
            labels.append(mark)
    return "".join(outline)


def lines_of(source: Mapping[str, str]) -> Iterator[Line]:
    """Each line of what `fetch` returned. With no outline, they are all lines of plain text."""
    outline, starts = source.get("outline", ""), list(map(int, source.get("pages", "").split()))
    marks = chain(zip(outline[::2], outline[1::2], strict=True), repeat((Kind.WRAPPED.value, "0")))
    labels: tuple[Line, ...] = ()
    at = 0
    for text, (kind, depth) in zip(source.get("text", "").split("\n"), marks, strict=False):
        labels = labels[: int(depth)]
        yield (line := Line(Kind(kind), text, labels, bisect_right(starts, at)))
        at += len(text) + 1
        if line.kind in _LABELS:
            labels += (line,)
