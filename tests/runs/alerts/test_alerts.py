"""Alerts are judged by what a webhook on loopback was sent."""

from datetime import timedelta

import pytest

from ledger.base import clock
from runs.alerts import delivery, rules
from runs.models import Alert, Checkpoint, Run, Worker
from runs.operations import control
from tests.support.inline import claim, drain, finish, order
from tests.support.provider import DROP
from tests.support.waiting import until
from tests.support.webhook import Webhook


@pytest.fixture
def hook(database, settings):
    with Webhook() as server:
        settings.CHECKPOINTS_ALERT_URLS = [server.address]
        settings.CHECKPOINTS_ALERT_SECONDS = 0
        for queue in ("default", "batch"):
            Worker.objects.create(
                id=queue, pid=1, queue=queue, seen_at=clock.now() + timedelta(days=9)
            )
        yield server


def told(hook):
    rules.raise_alerts()
    for _ in range(Alert.objects.count()):
        delivery.send_next()
    return hook.messages


def test_a_failure_sends_one_sentence_and_a_link_and_its_text_stays_text(hook, provider):
    provider.fail("payment", (402, {"refused": "<!channel> @everyone\nno"}))
    run = finish(order())

    assert (
        told(hook)
        == told(hook)
        == [
            "Order 1042 (failed): The payment for 1042 was refused: ‹!channel› @ everyone no.\n"
            f"http://127.0.0.1:8000/runs/{run.pk}/"
        ]
    )


def test_an_outage_sends_one_alert_however_its_orders_fail(hook, provider, settings):
    settings.CHECKPOINTS_PROVIDERS["payment"]["dedupes_for"] = 0
    provider.fail("payment", *[429] * 60, *[DROP] * 30)
    for wave in range(3):
        for number in range(10):
            order(order_id=f"{wave}-{number}")
        drain()
        told(hook)

    assert {run.state for run in Run.objects.all()} == {"failed", "blocked"}
    assert [message[:33] for message in hook.messages] == ["10 orders have stopped at payment"]
    assert Alert.objects.get().count == 30


def test_a_failure_after_the_last_was_dealt_with_is_news_and_declines_hide_no_outage(
    hook, provider
):
    provider.fail("payment", 402, 402, *[429] * 4)
    first = finish(order())
    told(hook)
    control.cancel(first.pk, "operator")
    finish(order(order_id="2"))
    assert len(told(hook)) == 2
    finish(order(order_id="3"))
    assert len(told(hook)) == 3


def test_an_alert_is_tried_until_each_address_has_it_once(hook, settings, operator):
    with Webhook() as second:
        settings.CHECKPOINTS_ALERT_URLS.append(second.address)
        second.refusals = 2
        finish(order())
        told(hook), told(hook)
        assert "Alerts are not getting through" in operator.get("/").text
        assert second.messages == []

        assert len(told(hook)) == len(second.messages) == 1
    assert Alert.objects.get().sent_at


def test_no_workers_is_said_once_and_a_blip_not_at_all(hook, settings):
    workers = list(Worker.objects.all())
    Worker.objects.all().delete()
    rules.raise_alerts()
    Worker.objects.bulk_create(workers)
    assert told(hook) == []

    Worker.objects.all().delete()
    told(hook)
    assert [message[:22] for message in told(hook)] == ["No workers are running"]


def test_an_unserved_queue_and_a_stalled_run_are_said(hook):
    order(), claim(), order(order_id="1043")
    Run.objects.filter(state="running").update(lease_until=clock.now())
    Worker.objects.filter(queue="default").delete()

    assert sorted(message[:42] for message in told(hook)) == [
        "No worker is running for the default queue",
        "Order 1042 has stalled: its worker was los",
    ]


def test_a_night_that_is_missed_held_back_or_overdue_is_said_once(hook, at, scheduled):
    at("2020-01-01 12:00")
    scheduled(due_by="06:00", missed="skip")
    for moment in ("02 03:00", "03 02:00", "03 06:01", "04 02:00", "04 02:01"):
        at(f"2020-01-{moment}")
        told(hook)

    assert [message.partition("\n")[0] for message in hook.messages] == [
        "Customers, night of 2020-01-02 (missed): Nothing was running when it was due.",
        "Customers, night of 2020-01-03 was due by 06:00 UTC, and has not finished.",
        "Customers, night of 2020-01-04 (held back): An earlier night is still going.",
    ]


def test_a_night_that_will_be_late_is_said_before_it_is(hook, at, scheduled):
    at("2020-01-01 12:00")
    scheduled(due_by="06:00")
    at("2020-01-02 02:00")
    Run.objects.update(records_total=5000)
    step = Run.objects.get().steps.create(
        name="all", kind="shards", saved=3, started_at=clock.now()
    )
    for shard in (1, 2, 3):
        saved = f'{{"done":{shard * 500},"rejected":0,"total":5000,"size":500}}'
        moment = clock.now() + timedelta(minutes=30 * shard)
        Checkpoint.objects.create(step=step, number=shard, value_json=saved, created_at=moment)
    at("2020-01-02 03:30")

    assert "at this rate will finish at about Thu 07:00" in told(hook)[0]


@pytest.mark.thorough
def test_real_workers_alert_and_ping_the_monitor(processes, provider):
    provider.fail("payment", 402)
    order()
    with Webhook() as hook:
        env = {
            "CHECKPOINTS_ALERT_URLS": hook.address,
            "CHECKPOINTS_ALERT_SECONDS": "2",
            "CHECKPOINTS_MONITOR_URL": provider.page("ping"),
            "CHECKPOINTS_MONITOR_SECONDS": "0.2",
        }
        processes.work(**env)
        until(lambda: any("Order 1042 (failed)" in message for message in hook.messages))
        until(lambda: provider.asked()["ping"] > 1)

        hook.refusals = 1
        refused = processes.run("testalert", **env)
        assert "Not delivered" in refused.stderr
        assert hook.SECRET not in refused.stderr
    assert "Address 1 in" in processes.run("work", CHECKPOINTS_ALERT_URLS="nowhere://x").stderr


def test_an_old_decline_does_not_hide_a_second_outage(hook, provider):
    provider.fail("payment", 402, *[429] * 4)
    finish(order())
    first = finish(order(order_id="2"))
    told(hook)
    finish(control.resume(first.pk, "operator"))
    provider.fail("payment", *[429] * 4)
    finish(order(order_id="3"))
    assert len(told(hook)) == 3


def test_a_failure_that_is_dealt_with_at_once_wakes_nobody(hook):
    run = finish(order())
    rules.raise_alerts()
    control.cancel(run.pk, "operator")
    assert told(hook) == []


def test_a_frequent_schedule_that_is_stuck_does_not_flood(hook, at, scheduled):
    at("2020-01-01 12:00")
    scheduled(cron="*/5 * * * *")
    for minute in range(5, 60, 5):
        at(f"2020-01-01 12:{minute:02}")
        told(hook)
    assert len(hook.messages) == 1


def test_a_night_that_starts_after_it_was_due_is_said(hook, at, scheduled):
    at("2020-01-01 12:00")
    scheduled(due_by="06:00")
    at("2020-01-02 06:30")
    assert "was due by 06:00 UTC" in told(hook)[0]
