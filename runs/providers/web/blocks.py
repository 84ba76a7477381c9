"""Reads an HTML element as lines of text: one for each paragraph, heading, term or table row."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from lxml import etree
from lxml.html import HtmlElement

from runs.providers.web.outline import Kind, Mark
from runs.providers.web.text import MAX_TEXT, clean

_INLINE = {
    "a", "abbr", "acronym", "b", "bdi", "bdo", "big", "cite", "code", "data", "del", "dfn", "em",
    "font", "i", "img", "ins", "kbd", "mark", "nobr", "q", "ruby", "s", "samp", "small", "span",
    "strike", "strong", "sub", "sup", "time", "tt", "u", "var", "wbr",
}  # fmt: skip
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_CAPTIONS = {"caption", "legend", "summary"}
_SECTIONS = {"article", "aside", "body", "dd", "li", "main", "section", "td"}
# An element with less text than this after its heading only wraps it, as with a link to edit it.
_WRAPPER_TEXT = 20
# A longer row, in a table with no header, lays out a page and holds no data.
_LONGEST_ROW = 1000
_WIDEST = 50


@dataclass
class Block:
    text: str
    kind: Kind
    parent: HtmlElement
    rank: int = 0


class Blocks:
    def __init__(self, root: HtmlElement) -> None:
        self.blocks: list[Block] = []
        self._lengths = [0]  # of the text before each block
        self._ends: dict[HtmlElement, int] = {}  # how many blocks there were as each one closed
        self._spans: dict[HtmlElement, dict[int, tuple[str, int]]] = {}
        self._headed: set[HtmlElement] = set()
        self._read(root)

    @property
    def text(self) -> str:
        return "\n".join(block.text for block in self.blocks)

    def marks(self) -> Iterator[Mark]:
        for number, block in enumerate(self.blocks):
            scope = self._section(number) if block.kind == Kind.HEADING else block.parent
            yield Mark(block.kind, self._ends.get(scope, len(self.blocks)), scope, block.rank)

    def _section(self, number: int) -> HtmlElement:
        """What a heading heads, so that the heading of a boxed note ends with its box."""
        parent = self.blocks[number].parent
        for scope in (parent, *islice(parent.iterancestors(), 5)):
            after = self._lengths[self._ends.get(scope, -1)] - self._lengths[number + 1]
            is_wrapper = after < _WRAPPER_TEXT or scope.tag in ("header", "hgroup")
            if scope.tag in _SECTIONS or not is_wrapper:
                break
        return scope

    def _read(self, root: HtmlElement) -> None:
        pieces: list[str] = []
        walk = etree.iterwalk(root, events=("start", "end"))
        for event, element in walk:
            if self._lengths[-1] > MAX_TEXT:
                return
            if is_block := element.tag not in _INLINE or element is root:
                parent = root if element is root else element.getparent()
                self._add("".join(pieces), Kind.PARAGRAPH, parent)
                pieces.clear()
            if event == "end":
                if is_block:
                    self._ends[element] = len(self.blocks)
                pieces.append(element.tail or "")
            elif self._read_whole(element):
                walk.skip_subtree()
            else:
                pieces.append(element.text or "")

    def _read_whole(self, element: HtmlElement) -> bool:
        """Whether this is an element that is read in one piece, as it now has been."""
        tag, parent = element.tag, element.getparent()
        if tag == "tr":
            return self._read_row(element)
        if tag == "pre":
            for line in clean(_text_of(element)).split("\n"):
                self._add(line, Kind.CODE, parent)
        elif tag not in (*_HEADINGS, *_CAPTIONS, "dt") or _holds(element, "p", "dd", "table"):
            return False  # a heading that was never closed holds the text that follows it
        elif tag == "dt":
            # Several terms may share one definition.
            before = [each.tag for each in islice(element.itersiblings(preceding=True), 2)]
            rank = 0 if before[:1] != ["dt"] else before.count("dt")
            self._add(_text_of(element), Kind.TERM, parent, 10 + rank)
        elif tag in _CAPTIONS:
            self._add(_text_of(element), Kind.TERM, parent)
        else:
            self._add(_text_of(element), Kind.HEADING, parent, int(tag[1]))
        return True

    def _read_row(self, row: HtmlElement) -> bool:
        cells, parent = list(row.iterchildren("td", "th")), row.getparent()
        if not cells or len(cells) < len(row) or _holds(row, "table", "tr", *_HEADINGS):
            return False
        table = parent if parent.tag == "table" else parent.getparent()
        texts = [" ".join(_text_of(cell).split()) for cell in cells]
        if table not in self._headed and sum(map(len, texts)) > _LONGEST_ROW:
            return False
        line = " | ".join(self._in_columns(table, cells, texts)).rstrip("| ")
        filled = [cell for cell, text in zip(cells, texts, strict=True) if text]
        if parent.tag != "thead" and any(cell.tag == "td" for cell in filled):
            self._add(line, Kind.ROW, table)
        elif len(cells) == 1 and table in self._headed:  # it names a group of rows
            self._add(line, Kind.TERM, table, 30)
        else:
            last = self.blocks[-1] if self.blocks else None
            goes_on = last and last.kind == Kind.COLUMNS and last.parent is table
            self._add(line, Kind.COLUMNS, table, 21 if goes_on else 20)
            self._headed.add(table)
        return True

    def _in_columns(
        self, table: HtmlElement, cells: list[HtmlElement], texts: list[str]
    ) -> list[str]:
        """Keeps each cell under its header. One that spans rows is read in each, if it is short."""
        above = self._spans.get(table, {})
        columns = {at: text for at, (text, _) in above.items()}
        below = {at: (text, rows - 1) for at, (text, rows) in above.items() if rows > 1}
        at = 0
        for cell, text in zip(cells, texts, strict=True):
            for piece in [text, *[""] * (min(_span(cell, "colspan"), _WIDEST - at) - 1)]:
                while at in columns:
                    at += 1
                columns[at] = piece
                if (rows := _span(cell, "rowspan")) > 1 and at < _WIDEST:
                    below[at] = (piece if len(piece) <= 200 else "", rows - 1)
        self._spans[table] = below
        return [columns.get(at, "") for at in range(max(columns) + 1)]

    def _add(self, text: str, kind: Kind, parent: HtmlElement, rank: int = 0) -> None:
        if text := text.rstrip() if kind == Kind.CODE else " ".join(clean(text).split()):
            self.blocks.append(Block(text, kind, parent, rank))
            self._lengths.append(self._lengths[-1] + len(text))


def _holds(element: HtmlElement, *tags: str) -> bool:
    return next(element.iterdescendants(*tags), None) is not None


def _span(cell: HtmlElement, name: str) -> int:
    return int(number[0]) if (number := re.match(r"\d{1,5}", cell.get(name, ""))) else 1


def _text_of(root: HtmlElement) -> str:
    pieces = []
    for event, element in etree.iterwalk(root, events=("start", "end")):
        pieces.append("" if element.tag in _INLINE else "\n")
        if event == "start":
            pieces.append(element.text or "")
        elif element is not root:
            pieces.append(element.tail or "")
    return "".join(pieces)
