"""The title and main text of an HTML page."""

import re
import warnings
from copy import deepcopy

from lxml import etree, html
from urllib3.exceptions import DependencyWarning

with warnings.catch_warnings():
    # Its own downloader, unused here, warns that it cannot speak to SOCKS proxies.
    warnings.simplefilter("ignore", DependencyWarning)
    import trafilatura

# Below this many characters trafilatura has found no article, and returns the menus too.
_SHORT_TEXT = 250
# Its time grows faster than the page does, so a page with more elements is read plainly.
_MANY_ELEMENTS = 20_000

_NOT_CONTENT = (
    "title", "script", "style", "noscript", "template", "svg", "nav", "footer", "select", "button",
)  # fmt: skip
_INLINE = {
    "a", "abbr", "acronym", "b", "cite", "code", "em", "font", "i", "kbd", "mark", "q", "s",
    "samp", "small", "span", "strong", "sub", "sup", "time", "tt", "u", "var", "wbr",
}  # fmt: skip


def read_html(markup: str) -> tuple[str, str]:
    # The text is decoded already, so any character set that it declares is overruled.
    # Without huge_tree, everything after 256 unclosed tags is dropped in silence.
    parser = html.HTMLParser(
        encoding="utf-8", huge_tree=True, remove_comments=True, remove_pis=True
    )
    page = etree.fromstring(markup.encode(), parser)
    if page is None:
        return "", ""
    title = page.xpath("normalize-space(//title[not(ancestor::svg)])")
    title = title or page.xpath("normalize-space(//h1)")
    is_large = page.xpath("count(//*)") > _MANY_ELEMENTS
    plain = _visible_text(page if is_large else deepcopy(page))
    if is_large or len(plain) < _SHORT_TEXT:
        return title, plain
    # Around inline code trafilatura keeps the source's line breaks, which splits sentences.
    etree.strip_tags(page, "code", "kbd", "samp", "tt", "var")
    main = trafilatura.extract(page, include_comments=False, fast=True) or ""
    return title, main if len(main) >= _SHORT_TEXT else plain


def _visible_text(page: html.HtmlElement) -> str:
    """All the text outside scripts and menus, a line to a block."""
    etree.strip_elements(page, *_NOT_CONTENT, with_tail=False)
    pieces = []
    for event, element in etree.iterwalk(page, events=("start", "end")):
        if element.tag not in _INLINE:
            pieces.append("\n")
        text = element.text if event == "start" else element.tail
        pieces.append(re.sub(r"\s+", " ", text or ""))
    lines = (" ".join(line.split()) for line in "".join(pieces).split("\n"))
    return "\n".join(filter(None, lines))
