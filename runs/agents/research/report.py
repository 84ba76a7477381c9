"""Writes a research report as Markdown, in which fetched text and a model's words stay text."""

import re
from collections.abc import Mapping, Sequence

from runs.agents.research.citations import Checker, Claim
from runs.agents.research.passages import Passage, passages_in
from runs.agents.research.ranking import best
from runs.providers.web import Kind

_INVISIBLE = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MARKUP = re.compile(r"[\\`*\[\]<>~]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|^#")
_LINK_LIKE = re.compile(r"://|www\.|\S@\S", re.IGNORECASE)


def write_report(
    question: str, sources: Sequence[Mapping[str, str]], synthesis: Mapping[str, str] | None = None
) -> str:
    """Markdown that depends only on the arguments. A source with an "error" was not read."""
    read = {number: source for number, source in enumerate(sources, 1) if "error" not in source}
    # A passage that several sources share is quoted once, from the first.
    passages: dict[Passage, int] = {}
    for number, source in read.items():
        for passage in passages_in(source):
            passages.setdefault(passage, number)
    blocks = [f"# {_as_text(question)}"]
    if synthesis:
        blocks += _answer(
            synthesis, {number: page.get("text", "") for number, page in read.items()}
        )
    blocks.append("## Extracts")
    if extracts := best(question, list(passages)):
        blocks.append("Quoted from the sources, best match first.")
        for passage in extracts:
            blocks += [*_context(passage), f'> "{_as_text(passage.text)}" [{passages[passage]}]']
    else:
        blocks.append("No passage in the sources matches the question.")
    blocks += ["## Sources", f"Read {len(read)} of {len(sources)}."]
    blocks += [_source_entry(number, source) for number, source in enumerate(sources, 1)]
    return "\n\n".join(blocks) + "\n"


def _context(passage: Passage) -> list[str]:
    """Where a quotation stands in its source. It is kept outside the quotation marks."""
    labels = [_as_text(text) for kind, text in passage.under if kind != Kind.COLUMNS]
    headers = [_as_text(text) for kind, text in passage.under if kind == Kind.COLUMNS]
    parts = [
        *([f"On page {passage.page}"] if passage.page else []),
        *([f"Under {' › '.join(labels)}"] if labels else []),
        *([f"Columns: {' / '.join(headers)}"] if headers else []),
    ]
    return [" · ".join(parts)] if parts else []


def _answer(synthesis: Mapping[str, str], texts: dict[int, str]) -> list[str]:
    model = _as_text(synthesis["model"])
    checker = Checker(texts)
    paragraphs = [checker.claims(line) for line in synthesis["text"].splitlines() if line.strip()]
    claims = [claim for paragraph in paragraphs for claim in paragraph]
    unread = (
        synthesis.get("refused")
        and f"Some of the text got no notes: {_as_text(synthesis['refused'])}"
    )
    if not claims:
        return [
            "## Answer",
            unread or f"The model {model} found nothing on the question in the sources.",
        ]
    supported = sum(bool(claim.sources) for claim in claims)
    return [
        "## Answer",
        *(" ".join(map(_claim_as_text, paragraph)) for paragraph in paragraphs if paragraph),
        f"*Written by the model {model}. {supported} of its {len(claims)} sentences match the "
        "wording of a source, and cite it. A match is not proof: read the source.*",
        *([unread] if unread else []),
    ]


def _claim_as_text(claim: Claim) -> str:
    marks = "".join(f"[{number}]" for number in claim.sources)
    if claim.failed:
        marks += f" *(cited {', '.join(map(str, claim.failed))}, where it was not found)*"
    elif not claim.sources:
        marks = "*(not found in the sources)*"
    # A leading "-" or "1." would begin a list.
    text = re.sub(r"^(\d*)([-+=.)])", r"\1\\\2", _as_text(claim.text))
    return f"{text} {marks.strip()}"


def _source_entry(number: int, source: Mapping[str, str]) -> str:
    url = source["url"]
    is_linkable = url.isprintable() and re.fullmatch(r"https?://[^\s<>`]+", url)
    link = f"<{url}>" if is_linkable else _as_text(url)
    if "error" in source:
        return f"{number}. Not read: {link} ({_as_text(source['error'])})"
    # The quotation mark keeps a title such as "1. Introduction" from starting a list.
    return f'{number}. "{_as_text(source.get("title") or "Untitled")}" {link}'


def _as_text(text: str) -> str:
    """One line that Markdown shows as written: no links, images, emphasis or HTML."""
    return " ".join(map(_word_as_text, _INVISIBLE.sub(" ", text).split()))


def _word_as_text(word: str) -> str:
    if not _LINK_LIKE.search(word):
        return _MARKUP.sub(r"\\\g<0>", word)
    # GitHub's Markdown links a bare address even when escaped, but never inside a code span.
    # A backtick would end the span early.
    pieces = re.split(r"([\[\]<>()]+)", word.replace("`", "'"))
    return "".join(
        f"`{piece}`" if _LINK_LIKE.search(piece) else _MARKUP.sub(r"\\\g<0>", piece)
        for piece in pieces
    )
