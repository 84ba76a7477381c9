"""What is kept of any document's text."""

import re

MAX_TEXT = 1_000_000

# PostgreSQL stores neither NUL nor half a surrogate pair, and terminals obey control codes.
# A colour code goes whole, since its end would otherwise join the next word.
_UNSTORABLE = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def clean(text: str) -> str:
    return _UNSTORABLE.sub("", re.sub(r"\r\n?|[\x0b\x0c\x85]", "\n", text))
