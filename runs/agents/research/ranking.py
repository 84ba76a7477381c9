"""Ranks passages against a question. The figures are tuned on tests/benchmarks/answers.toml."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise

from runs.agents.research.index import indexed
from runs.agents.research.passages import Label, Passage, name_of
from runs.agents.research.terms import terms_of
from runs.providers.web import Kind

MAX_EXTRACTS = 8

# What is added where two neighbouring words of the question stand close together.
_NEAR = 0.4
# A section's first paragraph says what the rest only qualifies, and a row stands by itself.
_OPENING = 1.2
# What a figure is worth, to a question that asks for one.
_FIGURE = 1.4
_ASKS_FOR_FIGURE = re.compile(
    r"\b(how (many|much|long|often|big|large|far|old)|number|maximum|minimum|largest|smallest)\b",
    re.IGNORECASE,
)
_PROSE = (Kind.PARAGRAPH, Kind.WRAPPED)
_SENTENCE_ENDS = (".", "!", "?", "。", "！", "？", "।")


def best(question: str, passages: Sequence[Passage]) -> list[Passage]:
    """The top passages, ties in the order of the sources, less any far behind the first."""
    scores = _scores(terms_of(question), passages)
    openings, wants_figure = _openings(passages), _ASKS_FOR_FIGURE.search(question)
    for at in scores:
        scores[at] *= _worth(passages[at], is_opening=at in openings)
        if wants_figure and re.search(r"(?<![\w.])\d", passages[at].text):
            scores[at] *= _FIGURE
    least = max(scores.values(), default=0) / 6
    top: list[Passage] = []
    for at in sorted(scores, key=lambda at: (-scores[at], at)):
        if len(top) == MAX_EXTRACTS or scores[at] < least:
            break
        # A heading that is shown above an extract is not an extract as well.
        if not any(Label(passages[at].kind, passages[at].text) in each.under for each in top):
            top.append(passages[at])
    return top


def _scores(terms: list[str], passages: Sequence[Passage]) -> dict[int, float]:
    """By position, for each passage that holds any of the terms."""
    scores, held = defaultdict[int, float](float), Counter[int]()
    with indexed(passages) as search:
        for term in dict.fromkeys(terms):
            for at, score in search(f'"{term}"').items():
                scores[at] += score
                held[at] += 1
        for one, other in dict.fromkeys(pairwise(terms)):
            for at, score in search(f'NEAR("{one}" "{other}", 3)').items():
                scores[at] += _NEAR * score
    # BM25 alone lets one rare word beat a passage that holds all of the others.
    return {at: score * held[at] ** 0.5 for at, score in scores.items()}


def _openings(passages: Sequence[Passage]) -> set[int]:
    """Where the first paragraph under each heading or term is. With neither, each stands alone."""
    first: dict[tuple[Label, ...] | int, int] = {}
    for at, passage in enumerate(passages):
        if passage.kind in _PROSE:
            first.setdefault(passage.under or at, at)
    return set(first.values())


def _worth(passage: Passage, is_opening: bool) -> float:
    """A heading, a menu's entry or a piece of code seldom says the answer."""
    if passage.kind == Kind.ROW:
        return _OPENING
    is_prose = len(passage.text) >= 150 or passage.text.rstrip("\"”')").endswith(_SENTENCE_ENDS)
    if passage.kind in _PROSE and (is_prose or name_of(passage)):
        return _OPENING if is_opening else 1
    return 0.5
