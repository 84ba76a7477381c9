"""PagerDuty's incidents, judged by the events that apprise sent to a stand-in on loopback."""

from datetime import timedelta

import pytest
from apprise.plugins import pagerduty
from django.core.management import call_command
from django.db.models import F

from ledger.base import clock
from runs.alerts import delivery, rules
from runs.models import Alert, Run, Worker
from runs.operations import control
from tests.runs.alerts.test_alerts import hook as hook
from tests.runs.alerts.test_alerts import told
from tests.support.inline import finish, order, ran, resumed
from tests.support.webhook import Webhook

ADDRESS = "pagerduty://integration@api"


@pytest.fixture
def pager(hook, settings, monkeypatch):
    with Webhook() as server:
        for region in pagerduty.PAGERDUTY_API_LOOKUP:
            url = f"http://127.0.0.1:{server.server_port}/"
            monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, region, url)
        settings.CHECKPOINTS_ALERT_URLS.append(ADDRESS)
        yield server


def events(pager):
    """Each one's action, and its incident, numbered as they came."""
    told(pager)
    delivery.resolve_incidents()
    keys = list(dict.fromkeys(body["dedup_key"] for body in pager.bodies))
    return [f"{body['event_action']} {keys.index(body['dedup_key'])}" for body in pager.bodies]


def severities(pager):
    return [body["payload"]["severity"] for body in pager.bodies if "payload" in body]


def failed(provider, number, *faults):
    provider.fail("payment", *faults or [401] * 4)
    return finish(order(order_id=number))


def test_an_outage_is_one_incident_until_its_last_run_goes_on(pager, hook, provider):
    first = failed(provider, "1")
    assert events(pager) == ["trigger 0"]
    Alert.objects.update(last_seen_at=F("last_seen_at") - rules.QUIET)
    assert events(pager) == ["trigger 0"]
    second = failed(provider, "2")
    assert events(pager) == ["trigger 0", "trigger 0"]
    resumed(first)
    assert len(events(pager)) == 2

    control.cancel(second.pk, "operator")
    assert events(pager)[2:] == events(pager)[2:] == ["resolve 0"]
    failed(provider, "3")
    assert events(pager)[3:] == ["trigger 1"]
    assert [body["type"] for body in hook.bodies] == ["failure"] * 3


def test_each_cause_has_its_own_incident_and_severity(pager, provider):
    failed(provider, "1", 402), events(pager)
    failed(provider, "2"), events(pager)
    workers = list(Worker.objects.all())
    Worker.objects.all().delete()
    events(pager)
    Worker.objects.bulk_create(workers)

    assert events(pager) == ["trigger 0", "trigger 1", "trigger 2", "resolve 2"]
    assert severities(pager) == ["warning", "error", "critical"]


def test_a_question_is_an_incident_for_as_long_as_it_waits(pager):
    run = ran(lambda run: run.ask("approve", "Ship it?").approved)
    assert (events(pager), severities(pager)) == (["trigger 0"], ["warning"])
    control.cancel(run.pk, "operator")
    assert events(pager) == ["trigger 0", "resolve 0"]


def test_a_resolve_follows_a_late_alert_and_is_tried_until_it_is_taken(pager, provider):
    run, pager.refusals = failed(provider, "1"), 1
    told(pager)
    Alert.objects.update(next_try_at=clock.now() + timedelta(minutes=1))
    resumed(run)
    assert events(pager) == []

    Alert.objects.update(next_try_at=clock.now())
    told(pager)
    pager.refusals = 1
    assert events(pager) == ["trigger 0"]
    assert events(pager) == ["trigger 0", "resolve 0"]


def test_a_broken_address_beside_it_keeps_no_incident_open(pager, hook, provider):
    run, hook.refusals = failed(provider, "1"), 99
    events(pager), resumed(run)
    assert events(pager) == ["trigger 0", "resolve 0"]


def test_an_address_keeps_its_own_options(pager, provider, settings):
    settings.CHECKPOINTS_ALERT_URLS = [f"{ADDRESS}?dedup=ours&severity=critical"]
    failed(provider, "1", 402), events(pager)
    assert resumed(Run.objects.get()).state == "succeeded"
    assert (events(pager), severities(pager)) == (["trigger 0"], ["critical"])
    assert pager.bodies[0]["dedup_key"] == "ours"


def test_tests_are_one_incident_and_not_critical(pager):
    call_command("testalert"), call_command("testalert")
    assert (events(pager), severities(pager)) == (["trigger 0"] * 2, ["info"] * 2)
