"""Splits a source into passages, each with the headings, terms and table header above it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

from runs.providers.web import Kind, Line, lines_of

MAX_PASSAGE = 700
MAX_LABEL = 200

# The longest start that ends at a sentence, or else at a word.
_BREAKS = (re.compile(r".{100,}(?:[.!?।] |[。！？])"), re.compile(r".{100,} "))


class Label(NamedTuple):
    kind: Kind
    text: str


class Passage(NamedTuple):
    text: str  # as in the source, but for its white space
    kind: Kind
    under: tuple[Label, ...]
    page: int


def passages_in(source: Mapping[str, str]) -> Iterator[Passage]:
    for (kind, under, page), lines in groupby(lines_of(source), _place):
        for paragraph in _paragraphs_of(kind, [line.text for line in lines]):
            labels = under
            for text in _pieces(paragraph):
                yield Passage(text, kind, labels, page)
                if kind == Kind.ROW:  # the rest of a long row keeps its first cell
                    labels = (*under, Label(Kind.TERM, _short(_first_cell(paragraph))))


def passages_of(text: str) -> Iterator[str]:
    return (passage.text for passage in passages_in({"text": text}))


def name_of(passage: Passage) -> str:
    """What a passage is about: its row's first cell, or its term without any arguments or type."""
    if passage.kind in (Kind.HEADING, Kind.TERM, Kind.COLUMNS):
        return ""
    terms = [text for kind, text in passage.under if kind == Kind.TERM]
    name = _first_cell(passage.text) if passage.kind == Kind.ROW else "".join(terms[-1:])
    return re.split(r"(?<=.)[(（]", name)[0]


def _first_cell(row: str) -> str:
    return row[: MAX_LABEL + 1].lstrip("| ").partition(" | ")[0]


def _place(line: Line) -> tuple[Kind, tuple[Label, ...], int]:
    return line.kind, tuple(Label(each.kind, _short(each.text)) for each in line.under), line.page


def _short(label: str) -> str:
    return label if len(label) <= MAX_LABEL else f"{label[:MAX_LABEL]}…"


def _paragraphs_of(kind: Kind, lines: list[str]) -> Iterable[str]:
    if kind == Kind.WRAPPED:
        return _unwrapped("\n".join(lines))
    return [" ".join(line.split()) for line in ([" ".join(lines)] if kind == Kind.CODE else lines)]


def _unwrapped(text: str) -> Iterator[str]:
    """Rejoins the lines of wrapped text, and leaves a heading or list item by itself."""
    lines: list[str] = []
    for line in map(str.strip, text.splitlines()):
        if lines:
            stops_mid_sentence = 50 <= len(lines[-1]) <= 130 and lines[-1][-1] not in ".!?:;。"
            if not (line[:1].islower() or (line[:1].isalnum() and stops_mid_sentence)):
                yield " ".join(lines)
                lines = []
        if line:
            lines.append(" ".join(line.split()))
    yield " ".join(lines)


def _pieces(paragraph: str) -> Iterator[str]:
    start = 0
    while start < len(paragraph):
        piece = paragraph[start : start + MAX_PASSAGE]
        if start + MAX_PASSAGE < len(paragraph):
            piece = next((cut[0] for at in _BREAKS if (cut := at.match(piece))), piece)
        start += len(piece)
        yield piece.strip()
