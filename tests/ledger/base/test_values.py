from datetime import UTC
from decimal import Decimal

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ledger.actions import format_amount
from ledger.base.redaction import redact
from ledger.base.spreadsheets import cell, unescaped
from ledger.base.values import Unstorable, decode, encode, encode_all, frozen

any_text = st.text(st.characters(exclude_categories=())) | st.sampled_from(["$str", "$dict", "\0"])
leaves = st.one_of(
    *(st.none(), st.booleans(), st.integers(), st.floats(allow_nan=False, allow_infinity=False)),
    *(any_text, st.binary(), st.dates(), st.uuids(), st.decimals(allow_nan=False)),
    st.datetimes(timezones=st.sampled_from([None, UTC])).map(lambda at: at.replace(fold=0)),
)


@settings(derandomize=True, database=None, deadline=None, max_examples=120)
@given(st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(any_text, inner)))
@example({"$decimal": "not a tag"})
@example({"\ud83d\ude00": "\ud83d\ude00"})
@example(Decimal("1.10"))
def test_a_value_comes_back_exactly_from_text_that_any_database_takes(value):
    text = encode(value)
    assert b"\0" not in text.encode()
    assert repr(decode(text)) == repr(value)


def test_an_integer_too_long_to_print_comes_back():
    assert decode(encode(-(10**5000))) == -(10**5000)


def test_what_cannot_be_stored_is_named():
    loop = []
    loop.append(loop)
    for value, problem in [({1: 2}, "key of type int"), (float("nan"), "nan"), (loop, "itself")]:
        with pytest.raises(Unstorable, match=problem):
            encode(value)


@pytest.mark.parametrize(
    "text",
    [
        "postgres://app:hunter22x@db/main",
        "postgres://app:p@ss-hunter22x@db/main",
        "https://hunter22x@example.com",
        "GET /pay?a=1&sig=hunter22x failed",
        "Authorization: Bearer hunter22x",
        "{'api_key': 'hunter22x'}",
        "host=db password=hunter22x",
        "Invalid API Key provided: sk_live_hunter22x",
        "the provider echoed env-hunter22x",
    ],
)
def test_secrets_are_redacted(text, monkeypatch):
    monkeypatch.setenv("SHOP_API_TOKEN", "env-hunter22x")
    assert "hunter22x" not in redact(text)


@pytest.mark.parametrize(
    "text", ["Invalid token: expired", "Basic validation failed", "mail a@example.com, task-1234"]
)
def test_ordinary_words_are_left_alone(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    ("amount", "currency", "shown"),
    [
        (8420, "usd", "$84.20"),
        (8420, "JPY", "¥8,420"),
        (8420, "huf", "HUF 84.20"),
        (8420, "kwd", "KWD 8.420"),
        (84.2, "usd", ""),
    ],
)
def test_amounts_are_shown_in_their_currency(amount, currency, shown):
    assert format_amount(amount, currency) == shown


@pytest.mark.parametrize("text", ["=A1", "+A1", "-1+2", "@SUM(1)", "\t=A1", " =A1", "\r=A1"])
def test_no_cell_is_a_formula(text):
    assert cell(text) == "'" + text.replace("\t", "\t'").replace("\r", "\r'")


@pytest.mark.parametrize(
    "text",
    [
        "404 for url: https://hooks.example.com/services/T01/B02/Zx9SECRET77",
        "https://example.com/api/webhooks/1/Zx9SECRET77",
        "{'Authorization': 'Token Zx9SECRET77'}",
        "Cookie: sessionid=Zx9SECRET77",
        "{'secret_key': 'Zx9SECRET77'}",
        "private_key=Zx9SECRET77",
        "password = Zx9SECRET77",
        "postgres://me:Zx9SECRET77/a@db/x",
    ],
)
def test_secrets_in_headers_paths_and_assignments_are_masked(text):
    assert "SECRET77" not in redact(text)


@pytest.mark.parametrize("text", ["call first; -10% agreed", "to do:\n- call", "'tis; @ana", "'+1"])
def test_prose_gains_and_loses_no_apostrophe(text):
    assert cell(text) == text == unescaped(text)


@settings(derandomize=True, database=None, max_examples=500)
@given(st.text("''=+-@;;\t\n \"1a(", max_size=12))
def test_the_escape_is_taken_off_exactly(text):
    assert unescaped(cell(text)) == text


def test_no_formula_follows_another_separator_but_a_list_of_numbers_is_left_alone():
    assert cell("a;=1+1;-A1; =A1; -SUM(A1)\n=A1") == "a;'=1+1;'-A1;' =A1;' -SUM(A1)\n'=A1"
    assert (
        cell("+1 202 555 0100;+1 202 555 0101;-3.5")[1:] == "+1 202 555 0100;+1 202 555 0101;-3.5"
    )


@settings(derandomize=True, database=None, max_examples=200)
@given(
    st.lists(
        st.dictionaries(any_text, any_text | st.none() | st.booleans() | leaves, max_size=3),
        max_size=4,
    )
)
def test_records_that_are_encoded_together_come_back_as_they_were(records):
    assert decode(encode_all(list(map(frozen, records))).encode().decode()) == records
