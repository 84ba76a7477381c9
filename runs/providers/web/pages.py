"""The title and main text of an HTML page."""

import re
import warnings
from copy import deepcopy

from lxml import etree, html
from urllib3.exceptions import DependencyWarning

from runs.providers.web.blocks import Blocks
from runs.providers.web.outline import write_outline

with warnings.catch_warnings():
    # Its own downloader, unused here, warns that it cannot speak to SOCKS proxies.
    warnings.simplefilter("ignore", DependencyWarning)
    import trafilatura

# Below this many characters trafilatura has found no article, and returns the menus too.
_SHORT_TEXT = 250
# Its time grows faster than the page does, so a page with more elements is read whole.
_MANY_ELEMENTS = 20_000

_NOT_CONTENT = (
    "title", "script", "style", "noscript", "template", "svg", "nav", "footer", "select", "button",
)  # fmt: skip
_SURROUNDINGS = """//body//*[
    @role = 'navigation' or @role = 'search' or @role = 'contentinfo'
    or @hidden != 'until-found' or contains(translate(@style, ' ', ''), 'display:none')
    or ((self::div or self::section) and (@id = 'comments' or @class = 'comments'))
]"""


def read_html(markup: str) -> tuple[str, str, str]:
    """Its title, text and outline."""
    # The text is decoded already, so any character set that it declares is overruled.
    # Without huge_tree, everything after 256 unclosed tags is dropped in silence.
    parser = html.HTMLParser(
        encoding="utf-8", huge_tree=True, remove_comments=True, remove_pis=True
    )
    page = etree.fromstring(markup.encode(), parser)
    if page is None:
        return "", "", ""
    title = page.xpath("normalize-space(//title[not(ancestor::svg)])")
    title = title or page.xpath("normalize-space(//h1)")
    _drop_surroundings(page)
    main = _main_text(page)
    return title, main.text, write_outline(main.marks())


def _drop_surroundings(page: html.HtmlElement) -> None:
    # Some pages hide everything until a script has run.
    first = next(page.iter("main", "h1"), page)
    for element in set(page.xpath(_SURROUNDINGS)) - {first, *first.iterancestors()}:
        element.tag = "nav"
    for link in page.xpath("//a[starts-with(@href, '#') and not(*)]"):
        if link.text in ("¶", "#", "§"):  # a heading's link to itself
            link.text = ""
    etree.strip_elements(page, *_NOT_CONTENT, with_tail=False)


def _main_text(page: html.HtmlElement) -> Blocks:
    """trafilatura only says where the article is, since its own text loses terms and cells."""
    marked = page.xpath("//*[self::main or @role = 'main']")
    if len(marked) == 1 and len((main := Blocks(marked[0])).text) >= _SHORT_TEXT:
        return main
    whole = Blocks(page)
    if len(whole.text) < _SHORT_TEXT or page.xpath("count(//*)") > _MANY_ELEMENTS:
        return whole
    copy = deepcopy(page)
    # Around inline code trafilatura keeps the source's line breaks, which splits sentences.
    etree.strip_tags(copy, "code", "kbd", "samp", "tt", "var")
    article = trafilatura.extract(copy, include_comments=False, fast=True) or ""
    kept = set(map(_letters, article.splitlines()))
    # A short line, such as a name, may stand in a menu as well.
    found = [each for each in whole.blocks if len(each.text) > 40 and _letters(each.text) in kept]
    if sum(len(block.text) for block in found) < max(_SHORT_TEXT, len(article) / 2):
        return whole
    return Blocks(_around(found[0].parent, found[-1].parent))


def _letters(text: str) -> str:
    return re.sub(r"\W+", "", text)


def _around(first: html.HtmlElement, last: html.HtmlElement) -> html.HtmlElement:
    """The smallest element that holds both, and a heading for them if the page has one."""
    above = {first, *first.iterancestors()}
    shared = [each for each in (last, *last.iterancestors()) if each in above]
    headed = (each for each in shared[:3] if next(each.iter("h1", "h2"), None) is not None)
    return next(headed, shared[0])
