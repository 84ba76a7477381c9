"""Checks each sentence that a model wrote against the text of the sources, by its words."""

import re
from dataclasses import dataclass
from functools import cache

from runs.agents.research.passages import passages_of
from runs.agents.research.terms import terms_of

# The share of a sentence's words that two neighbouring passages must hold. A sentence that cites
# nothing is tried against every source, so it needs more.
ENOUGH, ENOUGH_UNCITED = 0.6, 0.8

_CITATION = re.compile(r"\s?\[(?:sources? ?)?(\d{1,6}(?:\s?[,;]\s?\d{1,6}){0,20})\]", re.I)
_SENTENCE = re.compile(
    r".+?(?:(?:[.!?][\"”')]*(?=\s+[^\sa-z]|\[\d)|[。！？])(?:\s?\[[^\]]{1,40}\])*\.?|$)"
)
_QUOTATION = re.compile(r'["“]([^"“”]{12,})["”]')
_LEAD = re.compile(r"^\s*(?:#+|[-*•]|\d+[.)])\s+")


@dataclass(frozen=True)
class Claim:
    text: str
    sources: list[int]  # those that bear it out
    failed: list[int]  # those that it cited, and that don't


class Checker:
    def __init__(self, texts: dict[int, str]) -> None:
        self.texts = texts
        self._windows = cache(self._read_windows)

    def claims(self, paragraph: str) -> list[Claim]:
        sentences = _SENTENCE.findall(_LEAD.sub("", paragraph.replace("**", "")))
        found = map(self._claim, sentences)
        return [claim for claim in found if re.search(r"\w", claim.text)]

    def _claim(self, sentence: str) -> Claim:
        numbers = re.findall(r"\d+", " ".join(_CITATION.findall(sentence)))
        cited, text = list(dict.fromkeys(map(int, numbers))), _CITATION.sub("", sentence).strip()
        if cited:
            good = [number for number in cited if self._support(text, number) >= ENOUGH]
            return Claim(text, good, [number for number in cited if number not in good])
        share, negated = max((self._support(text, number), -number) for number in self.texts)
        return Claim(text, [-negated] if share >= ENOUGH_UNCITED else [], [])

    def _support(self, text: str, number: int) -> float:
        """Nothing, unless its quotations and figures are there too."""
        terms = set(terms_of(text))
        if number not in self.texts or len(terms) < 2:
            return 0
        for quoted in _QUOTATION.findall(text):
            if _plain(quoted).rstrip(".,") not in _plain(self.texts[number]):
                return 0
        figures = {term for term in terms if term.isdigit()}
        fitting = (window for window in self._windows(number) if figures <= window)
        return max((len(terms & window) / len(terms) for window in fitting), default=0)

    def _read_windows(self, number: int) -> list[set[str]]:
        each = [set(terms_of(passage)) for passage in passages_of(self.texts[number])]
        return [first | second for first, second in zip(each, [*each[1:], set()], strict=False)]


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())
