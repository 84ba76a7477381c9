"""Shows a whole number through a format made of digits and literal text, as a code or a phone is.

openpyxl applies no formats. ssf applies them all, but it was last released in 2020, needs seven
other packages, and is for display, where a reader must never round.
"""

import operator
import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

TOKEN = re.compile(r'"[^"]*"|\[[^\[\]]*\]|[\\_*].|(?i:general)|.', re.DOTALL)
CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=) *(-?\d+(?:\.\d+)?)\]")
COMPARISONS = {
    "<": operator.lt, "<=": operator.le, "=": operator.eq,
    ">": operator.gt, ">=": operator.ge, "<>": operator.ne,
}  # fmt: skip
# Padding, a colour or a language adds no text.
UNSEEN = re.compile(r"[_*].|\[([a-z]+|color *\d+|\$-[\w-]+)\]", re.IGNORECASE)
# Unquoted, these make a decimal, a thousands separator, a percentage, a fraction or an exponent.
ARITHMETIC = frozenset(".,%/Ee")
# What each placeholder shows when the number has no digit left for it.
PLACEHOLDERS = {"0": "0", "#": "", "?": " "}
# Whom a section with no condition serves, by the number of sections. The last serves the rest.
USUAL_CONDITIONS = {2: [(">=", 0)], 3: [(">", 0), ("<", 0)]}
LONGEST_FORMAT = 255


class Section(NamedTuple):
    compare: Callable[[float, float], bool]
    bound: float
    # With a {} for each placeholder. It is empty unless the section is digits and literals.
    template: str
    blanks: list[str]


def as_shown(digits: str, number_format: str) -> str:
    """Under any other kind of format, the digits come back as they are."""
    for compare, bound, template, blanks in _sections(number_format):
        if compare(float(digits), bound):
            if not template:
                break
            filled = [*blanks[: -len(digits)], *digits]
            # Digits beyond the placeholders all go to the first.
            first = len(filled) - len(blanks) + 1
            return template.format("".join(filled[:first]), *filled[first:]).strip()
    return digits


@lru_cache(maxsize=256)
def _sections(number_format: str) -> list[Section]:
    if number_format == "General" or len(number_format) > LONGEST_FORMAT:
        return []
    parts: list[list[str]] = [[]]
    for token in TOKEN.findall(number_format):
        if token == ";":
            parts.append([])
        else:
            parts[-1].append(token)
    for_numbers = [tokens for tokens in parts[:3] if "@" not in tokens]
    usual = [*USUAL_CONDITIONS.get(len(for_numbers), []), (">=", 0)]
    return [_section(tokens, *usual[at]) for at, tokens in enumerate(for_numbers)]


def _section(tokens: list[str], sign: str, bound: float) -> Section:
    template, blanks, is_amount = "", [], False
    for token in tokens:
        if condition := CONDITION.fullmatch(token):
            sign, bound = condition[1], float(condition[2])
        elif token in PLACEHOLDERS or token.lower() == "general":
            template += "{}"
            blanks.append(PLACEHOLDERS.get(token, ""))
        elif not UNSEEN.fullmatch(token):
            is_money = any(unicodedata.category(mark) == "Sc" for mark in token)
            is_amount |= is_money or token in ARITHMETIC or token[0] == "["
            text = token[1:] if token[0] == "\\" else token.strip('"')
            template += text.replace("{", "{{").replace("}", "}}")
    return Section(COMPARISONS[sign], bound, template if blanks and not is_amount else "", blanks)
