"""Stripe's settings, units, deadline and secret key, with no ledger behind them."""

import socket
import time
import traceback
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
import requests
from django.core.exceptions import ImproperlyConfigured

from ledger import actions
from ledger.actions import Call, NotSent, Refused, Unavailable
from runs.providers.stripe import stripe_action
from runs.providers.stripe.amounts import stripe_amount
from tests.support.stripe_stand_in import SECRET_KEY, StripeStandIn


@pytest.fixture(autouse=True)
def own_declarations(monkeypatch):
    monkeypatch.setattr(actions, "_declared", {})


@pytest.fixture
def stripe():
    with StripeStandIn() as server:
        yield server


def declared(url, token=SECRET_KEY):
    return stripe_action("payment", {"url": url, "token": token, "timeout": 30})


def call(seconds=30):
    request = {"amount": 8420, "currency": "usd", "payment_method": "pm_good"}
    return Call("key", "1042", request, datetime.now(UTC) + timedelta(seconds=seconds))


@pytest.mark.parametrize(
    "url",
    [
        "stripe://127.0.0.1:1",
        "stripe+http://192.0.2.1:80",
        "stripe+http://127.0.0.1.example.com:80",
        "stripe+http://user@127.0.0.1:80",
        "stripe+http://127.0.0.1:80/v1",
        "stripe+http://",
    ],
)
def test_a_stand_in_must_be_a_port_on_loopback(url):
    with pytest.raises(ImproperlyConfigured, match="CHECKPOINTS_PAYMENT_URL must be"):
        declared(url)


def test_what_is_missing_is_named(monkeypatch):
    with pytest.raises(ImproperlyConfigured, match="Set CHECKPOINTS_PAYMENT_TOKEN"):
        declared("stripe://", token="")
    monkeypatch.setattr("runs.providers.stripe.find_spec", lambda name: None)
    with pytest.raises(ImproperlyConfigured, match=r"checkpoints\[stripe\]"):
        declared("stripe://")


def test_the_default_address_is_stripes_own(monkeypatch):
    def note_without_connecting(session, method, url, **_):
        urls.append(url)
        raise requests.ConnectionError

    urls = []
    monkeypatch.setattr(requests.Session, "request", note_without_connecting)
    monkeypatch.delattr(socket, "getaddrinfo")  # nothing can leave, even if the mock is missed
    with pytest.raises(NotSent):
        declared("stripe://").send(call())
    assert urls == ["https://api.stripe.com/v1/payment_intents"]


@pytest.mark.parametrize(
    ("currency", "sent"),
    {
        "usd": 500,
        "jpy": 500,
        "huf": 500,
        "kwd": 500,
        "isk": 50_000,
        "ugx": 50_000,
        "mga": 5,
    }.items(),
)
def test_500_minor_units_in_stripes_unit(currency, sent):
    assert stripe_amount(500, currency) == sent


@pytest.mark.parametrize(
    "money", [(550, "mga"), (505, "kwd"), (500, "iqd"), (500, "xau"), (0, "usd"), (1.5, "usd")]
)
def test_an_amount_is_never_rounded_or_guessed(money):
    with pytest.raises(Refused):
        stripe_amount(*money)


def test_all_the_requests_of_a_send_share_its_deadline(stripe):
    payment = declared(stripe.url)
    payment.find(call())  # the SDK's import is not what is timed
    stripe.fail("create", lambda: time.sleep(0.6))
    stripe.gate("confirm")
    started = time.monotonic()
    with pytest.raises(Unavailable, match="Timeout"):
        payment.send(call(seconds=1))
    assert time.monotonic() - started < 1.5


def test_a_sender_that_loses_the_race_to_remember_pays_the_winners_intent(stripe):
    payment = declared(stripe.url)
    stripe.fail("confirm", 429)
    with pytest.raises(NotSent):
        payment.send(call())
    stripe.saved.clear()
    assert payment.send(replace(call(), remember=lambda own: "pi_1")) == "pi_1"
    assert (len(stripe.intents), stripe.charges) == (2, [("pi_1", 8420, "usd")])


def test_a_secret_key_that_is_quoted_back_reaches_no_error_or_log(stripe, caplog):
    wrong = "not-shaped-like-a-key"
    with pytest.raises(NotSent, match="Invalid API Key") as raised:
        declared(stripe.url, wrong).send(call())
    assert wrong not in "".join(traceback.format_exception(raised.value)) + caplog.text
