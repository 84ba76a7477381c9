"""Guesses the encoding of text that is not UTF-8."""

import codecs
import re
from collections.abc import Iterator
from typing import BinaryIO

from .source import chunks

SAMPLE_BYTES = 64 * 1024
# No legacy encoding uses these bytes inside a character, so splitting on them breaks none.
CELL_END = re.compile(rb'[,;\t\r\n"]')
WORD = re.compile(r"[A-Za-z\x80-\U0010ffff]+")
# A control character, or a letter of another alphabet or a line-drawing sign in a Latin word.
GARBLED = re.compile(r"[\x80-\x9f]|[a-z][\u0370-\u0e7f\u2500-\u25ff]")
# What Excel saves in. chardet alone would rate every obscure code page as just as likely.
COMMON_ENCODING = re.compile(r"cp125\d|cp874|cp9[345]\d|shift_jis|gb|big5|euc_kr|mac-roman|cp850")
RARE_WEIGHT = 0.85
CLOSE_CALL = 0.95
WESTERN_ALPHABETS = [
    set(letters + letters.upper() + "’‘“”„«»–—…€°ºª´\xa0")
    for letters in ("àâæçéèêëîïôœùûüÿ", "äöüßé", "áéíóúñü¿¡", "áâãàçéêíóôõú", "àèéìòóùíç", "åäæöøé")
]


def likely_encodings(source: BinaryIO) -> Iterator[str]:
    """Best first. Yields nothing for UTF-8 with stray bytes: any other reading would garble it."""
    cells = _non_ascii_cells(source)
    if _is_partly_utf8(cells):
        return
    sample = b" ".join(cells)
    # On a few names chardet is close to chance, and reads Muñoz as Muńoz.
    if _is_western(sample.decode("cp1252", errors="replace")):
        yield "cp1252"
    yield from _clear_winner(sample)


def _clear_winner(sample: bytes) -> list[str]:
    """The encodings that give chardet's best reading, unless another reading is about as good."""
    import chardet

    guesses = []
    for guess in chardet.detect_all(sample, ignore_threshold=True):
        encoding = guess["encoding"]
        if encoding and (text := _plausible_reading(sample, encoding)):
            weight = 1 if COMMON_ENCODING.match(codecs.lookup(encoding).name) else RARE_WEIGHT
            guesses.append((guess["confidence"] * weight, text, encoding))
    if not guesses:
        return []
    best, best_text, _ = max(guesses)
    if any(text != best_text and score > best * CLOSE_CALL for score, text, _ in guesses):
        return []
    return [encoding for _, text, encoding in guesses if text == best_text]


def _plausible_reading(sample: bytes, encoding: str) -> str | None:
    try:
        keeps_ascii = b"Az09,;\t|\r\n".decode(encoding) == "Az09,;\t|\r\n"
        text = sample.decode(encoding)
    except (LookupError, UnicodeError):
        return None
    garbled = len(GARBLED.findall(text)) > len(text.split()) / 10
    return text if keeps_ascii and not garbled else None


def _non_ascii_cells(source: BinaryIO) -> list[bytes]:
    """Only these cells tell encodings apart, and the first may be far into the file."""
    source.seek(0)
    cells: list[bytes] = []
    size = 0
    for chunk in chunks(source):
        chunk += source.readline(SAMPLE_BYTES)
        if chunk.isascii():
            continue
        for cell in CELL_END.split(chunk):
            if not cell.isascii():
                cells.append(cell)
                size += len(cell)
                if size > SAMPLE_BYTES:
                    return cells
    return cells


def _is_partly_utf8(cells: list[bytes]) -> bool:
    # A short cell in an East Asian encoding is now and then valid UTF-8 by chance.
    valid = sum("\ufffd" not in cell.decode(errors="replace") for cell in cells)
    return valid > len(cells) / 5


def _is_western(text: str) -> bool:
    """Whether nearly every accented word could be spelled in one Western European language."""
    words = {word for word in WORD.findall(text) if not word.isascii()}
    return sum(map(_is_western_word, words)) >= 0.95 * len(words)


def _is_western_word(word: str) -> bool:
    accents = [character for character in word if not character.isascii()]
    if len(accents) == len(word):
        # Alone, an accent or a sign is common; a word of nothing else is in another script.
        return len(word) == 1 and word != "\ufffd"
    if word[0] in "’‘„«»–—…´" or re.search("[a-z][À-Þ]|[a-z][‘“„«…][a-z]", word):
        return False
    return any(alphabet.issuperset(accents) for alphabet in WESTERN_ALPHABETS)
