"""Whatever needs a person is on the home page, raises an alert and is counted, all three."""

import re
from datetime import timedelta

import pytest
from django.db.models import F

from ledger.base import clock
from ledger.models import Entry
from runs.alerts import rules
from runs.engine import leases, start
from runs.models import Alert, Night, Run, Token, Worker
from runs.operations import control
from runs.status.attention import Need
from tests.runs.alerts.test_alerts import hook, told  # noqa: F401
from tests.support.inline import claim, finish, order, ran
from tests.support.ledger_pages import words


@pytest.fixture
def look(hook, operator):  # noqa: F811
    """Gives the home page's words, the alerts sent so far, and the gauges that are not 0."""
    bearer = {"Authorization": f"Bearer {Token.issue('monitor', ['metrics'], [], 'ada')}"}

    def read():
        rules.raise_loose_end_alert()
        text = operator.get("/metrics", headers=bearer).text
        gauges = {name: float(n) for name, n in re.findall(r"(?m)^checkpoints_(\S+) (\S+)$", text)}
        return words(operator.get("/")), told(hook), {name: n for name, n in gauges.items() if n}

    return read


def needs(gauges):
    return {
        name.split('"')[1]: n for name, n in gauges.items() if name.startswith("needs_a_person")
    }


def cancelled_after_payment(provider, number="1042"):
    provider.fail("reservation", 402)
    control.cancel(finish(order(order_id=number)).pk, "ada")


@pytest.fixture
def bring_about(provider, scheduled, at):
    def stopped_run():
        provider.fail("payment", 402)
        finish(order())

    def stalled_run():
        order()
        leases.release_dead_worker(leases.Death(claim().worker, "was killed"))
        Run.objects.update(changed_at=F("changed_at") - timedelta(minutes=1))

    def paused_run():
        provider.fail("reservation", 402)
        control.pause(control.resume(finish(order()).pk, "ada").pk, "ada")

    def night(moment, **options):
        at("2020-01-01 12:00")
        scheduled(**options)
        at(moment)

    return {
        Need.QUESTION: lambda: ran(lambda run: run.ask("approve", "Ship it?")),
        Need.NO_WORKERS: lambda: Worker.objects.all().delete(),
        Need.UNSERVED_QUEUE: lambda: start(
            "research", input={"question": "?", "sources": [provider.url]}
        ),
        Need.UNSERVED_AGENT: lambda: (order(), Worker.objects.update(agents=["other"])),
        Need.STOPPED_RUN: stopped_run,
        Need.STALLED_RUN: stalled_run,
        Need.PAUSED_RUN: paused_run,
        Need.MISSED_NIGHT: lambda: night("2020-01-02 03:00", missed="skip"),
        Need.LATE_NIGHT: lambda: night("2020-01-02 06:30", due_by="06:00"),
        Need.LOOSE_END: lambda: cancelled_after_payment(provider),
    }


SAID = {
    Need.QUESTION: "Ship it?",
    Need.NO_WORKERS: "No workers are running",
    Need.UNSERVED_QUEUE: "No worker is running for the research queue, where 1 run must wait.",
    Need.UNSERVED_AGENT: "No worker of the default queue has the agent fulfillment, so 1 run must",
    Need.STOPPED_RUN: "The payment for 1042 was refused",
    Need.STALLED_RUN: "Order 1042",
    Need.PAUSED_RUN: "Paused after 1 of 3 steps. The customer has been charged $84.20.",
    Need.MISSED_NIGHT: "Nothing was running when it was due.",
    Need.LATE_NIGHT: "was due by 06:00 UTC, and has not finished.",
    Need.LOOSE_END: "Needs a refund: the customer was charged $84.20",
}


@pytest.mark.parametrize("need", sorted(set(Need) - {Need.UNDELIVERED_ALERT}))
def test_home_alerts_and_metrics_agree(look, bring_about, need):
    home, alerts, gauges = look()
    assert ("Nothing needs a person" in home, alerts, needs(gauges)) == (True, [], {})

    bring_about[need]()

    home, alerts, gauges = look()
    assert "Nothing needs a person" not in home
    assert SAID[need] in home.partition("Batches")[0]
    assert [SAID[need] in alert for alert in alerts] == [True]
    assert needs(gauges) == {need: 1}


def test_a_run_says_whether_its_agent_is_missing_or_its_workers_are_busy(look, operator):
    run = order()
    Run.objects.update(changed_at=F("changed_at") - timedelta(minutes=1))
    Worker.objects.update(agents=["other"])
    assert "has the agent fulfillment, so it can" in words(operator.get(run.get_absolute_url()))

    Worker.objects.create(
        id="new", pid=2, queue="default", agents=["fulfillment"], seen_at=clock.now()
    )
    assert "all those that can run it are busy" in words(operator.get(run.get_absolute_url()))
    assert needs(look()[2]) == {}


def test_a_worker_with_threads_shows_how_many_runs_it_has(look):
    for number in "123":
        order(order_id=number)
        claim()
    Run.objects.update(worker="default")
    Worker.objects.update(threads=128)
    workers = look()[0].partition("Queues and workers")[2]
    assert ("3 runs of up to 128" in workers, "Order" in workers) == (True, False)


def test_an_alert_that_does_not_get_through_is_no_all_clear(look):
    later = clock.now() + timedelta(hours=1)
    Alert.objects.create(
        error="no", is_open=False, next_try_at=later, created_at=later, last_seen_at=later
    )
    home, _, gauges = look()
    assert ("Nothing needs a person" in home, needs(gauges)) == (False, {"undelivered_alert": 1})


def test_a_send_whose_host_was_lost_is_counted_as_in_doubt(look, provider):
    cancelled_after_payment(provider)
    Entry.objects.filter(action="payment").update(state="pending", deadline=clock.now())
    home, _, gauges = look()
    assert "The customer may have been charged $84.20." in home
    assert gauges["entries_in_doubt"] == 1


@pytest.mark.thorough
def test_loose_ends_gather_into_one_alert_and_a_later_one_is_news(look, provider):
    for number in "123":
        cancelled_after_payment(provider, number)
    assert [alert[:30] for alert in look()[1]] == ["3 ledger entries need a person"]

    Entry.objects.filter(subject__in="12").update(kept=True)
    assert len(look()[1]) == 1
    cancelled_after_payment(provider, "4")
    assert len(look()[1]) == 1
    Alert.objects.update(created_at=F("created_at") - rules.QUIET)
    assert look()[1][1].startswith("2 ledger entries need a person")

    Entry.objects.update(kept=True)
    look()
    cancelled_after_payment(provider, "5")
    assert look()[1][2].startswith("Payment for 5: Needs a refund")


@pytest.mark.thorough
def test_dealing_with_one_loose_end_does_not_hide_the_next(look, provider):
    cancelled_after_payment(provider, "1")
    look()
    cancelled_after_payment(provider, "2")
    look()
    Entry.objects.filter(subject="1").update(kept=True)
    Alert.objects.update(created_at=F("created_at") - rules.QUIET)
    assert [alert[:13] for alert in look()[1]] == ["Payment for 1", "Payment for 2"]


def test_a_loose_end_that_is_dealt_with_at_once_wakes_nobody(look, provider):
    cancelled_after_payment(provider)
    rules.raise_loose_end_alert()
    Entry.objects.update(kept=True)
    assert look()[1] == []


def test_nights_beyond_those_shown_are_counted(look, at, scheduled):
    at("2020-01-01 12:00")
    for name in "abcdef":
        scheduled(name=name, missed="skip")
    at("2020-01-02 03:00")
    home, _, gauges = look()
    assert (Night.objects.count(), gauges["nights_amiss"], "And 2 more" in home) == (6, 6, True)
