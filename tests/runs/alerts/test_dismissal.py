"""Alerts that don't get through can be dismissed, and then stay so."""

from datetime import timedelta

import pytest
from django.db.models import QuerySet

from ledger.base import clock
from ledger.models import AuditEvent
from runs.alerts import delivery, rules
from runs.models import Alert
from runs.operations import control
from tests.runs.alerts.test_alerts import hook, told  # noqa: F401
from tests.support.commands import checkpoints
from tests.support.forms import form_in, forms_in, notices, signed_in
from tests.support.inline import finish, order
from tests.support.ledger_pages import words

NOTICE = "Alerts are not getting through"


@pytest.fixture
def olga(database):
    return signed_in("operator", "olga")


@pytest.fixture
def broken(hook):  # noqa: F811
    hook.refusals = 1000
    return hook


def fail_to_send(webhook, key="disk"):
    rules.store(key, f"The {key} is full.", "/", clock.now())
    for _ in range(Alert.objects.count()):
        delivery.send_next()
    assert webhook.messages == []


def dismissing(client):
    return form_in(client.get("/alerts/"), "Dismiss")


def test_with_the_addresses_gone_no_try_is_promised_and_the_notice_can_be_cleared(
    broken, olga, settings
):
    fail_to_send(broken)
    rules.store("untried", "Never tried.", "/", clock.now())
    assert "Next try" in words(olga.get("/alerts/"))
    settings.CHECKPOINTS_ALERT_URLS = []

    page = words(olga.get("/alerts/"))
    assert ("Next try" in page, "To be sent" in page, "Nobody is told" in page) == (0, 0, 1)
    assert NOTICE in olga.get("/").text
    assert forms_in(signed_in("viewer").get("/alerts/"), "Dismiss") == []

    after = dismissing(olga).press()
    assert notices(after) == "Dismissed 2 undelivered alerts."
    assert words(after).count("It will not be tried again.") == 2
    assert (NOTICE in olga.get("/").text, forms_in(after, "Dismiss")) == (False, [])
    assert AuditEvent.objects.values_list("by", "what", "path").get() == (
        "olga",
        "Dismissed 2 undelivered alerts",
        "/alerts/",
    )


def test_only_the_alerts_that_were_shown_are_dismissed_and_only_once(broken, olga):
    fail_to_send(broken)
    stale = dismissing(olga)
    fail_to_send(broken, "queue")
    rules.store("fresh", "Not yet due.", "/", clock.now() + timedelta(hours=1))
    assert "has changed since that page was shown" in notices(stale.press())

    one, other = dismissing(olga), dismissing(olga)
    assert notices(one.press()) == "Dismissed 2 undelivered alerts."
    assert notices(other.press()) == "No undelivered alert is left to dismiss."
    assert Alert.objects.exclude(next_try_at=None).get().key == "fresh"

    fail_to_send(broken, "second outage")
    assert "already been sent" in notices(one.press())
    assert (NOTICE in olga.get("/").text, AuditEvent.objects.count()) == (True, 1)


@pytest.mark.both_databases
@pytest.mark.parametrize(("refusals", "badge"), [(1, "Dismissed"), (0, "Sent")])
def test_a_send_in_flight_does_not_revive_it(broken, olga, monkeypatch, refusals, badge):
    fail_to_send(broken)
    form, notify = dismissing(olga), delivery.notify
    monkeypatch.setattr(delivery, "notify", lambda *alert: (form.press(), notify(*alert))[1])
    broken.refusals = refusals
    delivery.send_next(), delivery.send_next()

    assert len(broken.messages) == 1 - refusals
    assert f"The disk is full. {badge}" in words(olga.get("/alerts/"))
    assert NOTICE not in olga.get("/").text


def test_a_sender_that_had_only_read_it_does_not_send_it(broken, olga, monkeypatch):
    fail_to_send(broken)
    form, first = dismissing(olga), QuerySet.first

    def read_and_be_overtaken(alerts):
        monkeypatch.setattr(QuerySet, "first", first)
        return (first(alerts), form.press())[0]

    monkeypatch.setattr(QuerySet, "first", read_and_be_overtaken)
    broken.refusals = 0
    delivery.send_next()
    assert (broken.messages, Alert.objects.get().next_try_at) == ([], None)


def test_one_that_reached_some_addresses_says_so(broken, olga, settings):
    settings.CHECKPOINTS_ALERT_URLS.append(f"{broken.address}/second")
    broken.refusals = 1
    rules.store("disk", "The disk is full.", "/", clock.now())
    delivery.send_next()
    assert "It did reach 1 address." in words(dismissing(olga).press())


def test_a_new_failure_is_not_folded_into_one_dismissed_before_its_first_try(
    broken, olga, provider, settings
):
    provider.fail("payment", 402, 402)
    first = finish(order())
    rules.raise_alerts()
    settings.CHECKPOINTS_ALERT_URLS = []
    dismissing(olga).press()
    control.cancel(first.pk, "olga")

    settings.CHECKPOINTS_ALERT_URLS, broken.refusals = [broken.address], 0
    finish(order(order_id="2"))
    assert [message[:7] for message in told(broken)] == ["Order 2"]


def test_a_dismissed_alert_is_pruned_in_its_time(database):
    long_ago = clock.now() - timedelta(days=100)
    times = {"created_at": long_ago, "last_seen_at": long_ago, "is_open": False, "error": "no"}
    Alert.objects.create(**times)
    unsent = Alert.objects.create(next_try_at=long_ago, **times)
    assert checkpoints("prune").returncode == 0
    assert list(Alert.objects.all()) == [unsent]
