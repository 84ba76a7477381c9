"""The shortcuts in redaction change only its speed."""

import re
from itertools import product

from ledger.base import redaction

NAMES = [
    *re.findall(r"[a-z]{3,}", redaction._SECRET_WORD),
    *("api_key", "Access-Key", "privatekey", "TOKEN", "\u017fecret", "s\u0131gnature", "?page"),
    *("Authorization", "Cookie", "Bearer", "Basic", "sk_live_", "sk-", "xoxb-", "ghp_"),
    *("https://ada", "https://hooks.example.com/", "https://example.com/webhooks/"),
]


def test_a_pattern_is_skipped_only_where_it_would_find_nothing():
    matched = set()
    for parts in product(NAMES, ["", " ", "=", ":", ": ", "='"], ["a1b2c3d4e5", "a@b", "a/b@c"]):
        expected = text = "".join(parts)
        for pattern in redaction._PATTERNS:
            expected, found = pattern.subn(rf"\1{redaction.MASK}", expected)
            matched |= {pattern} if found else set()
        assert redaction.redact(text) == expected
    assert matched == set(redaction._PATTERNS)


def test_a_secret_is_known_as_soon_as_it_is_set(monkeypatch, settings):
    text = "first-one second-one third-one"
    assert redaction.redact(text) == text
    monkeypatch.setenv("SHOP_TOKEN", "first-one")
    assert redaction.redact(text) == "[redacted] second-one third-one"
    monkeypatch.setenv("SHOP_TOKEN", "second-one")
    settings.SHOP_SECRET = "third-one"
    assert redaction.redact(text) == "first-one [redacted] [redacted]"
