"""Splits sources into passages, and ranks them by the words that they share with a question."""

import heapq
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

MAX_EXTRACTS = 8
MAX_PASSAGE = 700

_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a about an and are as at be been but by can could did do does for from had has have how
        i if in into is it its many me much my of on or our s should so t than that the their them
        there these they this to was we were what when where which who why will with would you
        your""",
    )
)
_UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# \w leaves out the vowel signs of Indic scripts, which would break their words apart.
_WORD = re.compile(rf"([{_UNSPACED}]+)|((?:[^\W_{_UNSPACED}]|[\u0900-\u0963\u0970-\u0dff])+)")
_SENTENCE_ENDS = (".", "!", "?", "。", "！", "？", "।")
# The longest start that ends at a sentence, or else at a word.
_BREAKS = (re.compile(r".{100,}(?:[.!?।] |[。！？])"), re.compile(r".{100,} "))


class Passage(NamedTuple):
    source_number: int
    text: str


def _paragraphs(text: str) -> Iterator[str]:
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


def passages_of(text: str) -> Iterator[str]:
    for paragraph in _paragraphs(text):
        start = 0
        while start < len(paragraph):
            passage = paragraph[start : start + MAX_PASSAGE]
            if start + MAX_PASSAGE < len(paragraph):
                passage = next((cut[0] for at in _BREAKS if (cut := at.match(passage))), passage)
            start += len(passage)
            yield passage.strip()


def terms_of(text: str) -> list[str]:
    bare = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold()))
    terms = []
    for unspaced, word in _WORD.findall(unicodedata.normalize("NFC", bare)):
        if unspaced:
            # With no spaces to go by, pairs of characters stand in for words.
            terms += [unspaced[at : at + 2] for at in range(max(len(unspaced) - 1, 1))]
        elif word not in _STOP_WORDS:
            terms.append(_stem(word))
    return terms


@lru_cache(maxsize=16384)
def _stem(word: str) -> str:
    """Enough English for "retries" to find "retry" and "logging" to find "log"."""
    word = re.sub(r"(?<=..)ie[sd]$", "y", word)
    word = re.sub(r"(?<=..[^su])s$", "", word)
    word = re.sub(r"(?<=...)(ing|ed|e)$", "", word)
    return re.sub(r"(?<=..)([a-z])\1$", r"\1", word)


def _scores(question: str, passages: Sequence[Passage]) -> Iterator[tuple[float, Passage]]:
    """BM25 for each passage that has a term of the question."""
    wanted = set(terms_of(question))
    matches, total_length = [], 0
    for passage in passages:
        terms = terms_of(passage.text)
        total_length += len(terms)
        if counts := Counter(term for term in terms if term in wanted):
            matches.append((passage, counts, len(terms)))
    holders = Counter(term for _, counts, _ in matches for term in counts)
    rarity = {
        term: math.log(1 + (len(passages) - held + 0.5) / (held + 0.5))
        for term, held in holders.items()
    }
    for passage, counts, length in matches:
        # Brevity earns nothing below 30 terms, or headings would beat the text beneath them.
        relative_length = max(length, 30) / max(total_length / len(passages), 30)
        damping = 1.2 * (0.25 + 0.75 * relative_length)
        score = sum(rarity[term] * count / (count + damping) for term, count in counts.items())
        is_prose = length >= 20 or passage.text.rstrip("\"”')").endswith(_SENTENCE_ENDS)
        yield score if is_prose else score / 2, passage


def best(question: str, passages: Sequence[Passage]) -> list[Passage]:
    """The top passages, ties in the order of the sources, less any far behind the first."""
    top = heapq.nlargest(MAX_EXTRACTS, _scores(question, passages), key=lambda pair: pair[0])
    return [passage for score, passage in top if score >= top[0][0] / 4]
