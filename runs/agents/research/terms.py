"""The terms by which texts are compared: the stems of their words, less the commonest."""

import re
import unicodedata
from functools import lru_cache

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
    from Stemmer import Stemmer

    # A stemmer can't be shared between threads, and a new one costs little.
    stem: str = Stemmer("english", 0).stemWord(word)
    # Without a last "e", plurals in other languages match too: "Tage" and "Tag", "meses" and "mes".
    return stem.removesuffix("e") if len(stem) > 3 else stem
