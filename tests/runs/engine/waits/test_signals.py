import uuid
from decimal import Decimal

import pytest
from django.db import transaction

from runs.engine import InvalidInput, agent, find_run, send_signal, start
from runs.engine.waits import signals
from runs.models import Run, Signal
from runs.operations import control, follow_ups
from tests.support.inline import finish, ran, resumed, started
from tests.support.threads import at_once
from tests.support.time import skip
from tests.support.waiting import fresh

pytestmark = pytest.mark.usefixtures("database")


def test_a_signal_wakes_only_a_wait_for_its_topic():
    run = ran(lambda run: run.wait("shipped"))
    assert (run.state, run.reason) == ("waiting", "signal")
    send_signal(run, "delivered")
    assert fresh(run).state == "waiting"
    send_signal(str(run.pk), "shipped", {"weight": Decimal("1.10")})
    assert fresh(run).state == "queued"
    assert finish(run).result == {"weight": Decimal("1.10")}
    assert list(run.signals.order_by("pk").values_list("read_by", flat=True)) == ["", "shipped"]


def test_early_signals_are_read_once_each_and_in_order():
    run = started(lambda run: [run.wait(f"scan {n}", topic="scan") for n in range(4)])
    for value in ("first", None, "third"):
        send_signal(run, "scan", value)
    assert finish(run).step_name == "scan 3"
    send_signal(run, "scan", "last")
    assert finish(run).result == ["first", None, "third", "last"]


def test_a_repeated_key_does_nothing_even_once_the_run_is_final():
    run = ran(lambda run: run.wait("shipped"))
    assert sorted(at_once(4, lambda: send_signal(run, "shipped", 1, key="evt"))) == [0, 0, 0, 1]
    assert finish(run).result == 1
    assert send_signal(run, "shipped", 2, key="evt") is False
    with pytest.raises(InvalidInput, match="has succeeded"):
        send_signal(run, "shipped", 2, key="other")
    assert Signal.objects.count() == 1


def test_a_signal_is_rolled_back_with_its_callers_transaction():
    run = ran(lambda run: run.wait("shipped"))
    with transaction.atomic():
        send_signal(run, "shipped")
        transaction.set_rollback(True)
    assert (fresh(run).state, Signal.objects.count()) == ("waiting", 0)


@pytest.mark.parametrize("timeout", [None, 0])
def test_a_signal_that_comes_as_the_run_parks_or_fails_is_not_missed(timeout):
    def unwinds_slowly(run):
        try:
            return run.wait("shipped", timeout=timeout)
        finally:
            send_signal(run.id, "shipped", "just in time", key="once")

    assert ran(unwinds_slowly).result == "just in time"


def test_a_signal_committed_before_the_timeout_is_saved_wins():
    def falls_back(run):
        return run.wait("shipped", timeout=0, fallback=lambda _: send_signal(run.id, "shipped", 7))

    assert ran(falls_back).result == 7


def test_a_late_signal_cannot_change_the_path():
    def gives_up(run):
        said = run.wait("shipped", timeout=60, fallback=str)
        run.sleep("nap", 60)
        return said

    run = ran(gives_up)
    skip(seconds=60)
    send_signal(finish(run), "shipped", "late")
    skip(seconds=60)
    assert finish(run).result == "no signal “shipped” came within 60 s"


def test_with_no_fallback_a_timeout_fails_the_run_and_resume_waits_anew():
    run = ran(lambda run: run.wait("shipped", timeout=3 * 86400))
    for _ in range(2):
        skip(days=2)
        assert finish(run).state == "waiting"
        skip(days=1)
        failed = finish(run)
        assert (failed.state, failed.reason) == ("failed", "timed_out")
        assert failed.error == "no signal “shipped” came within 3 days"
        assert resumed(run).reason == "signal"


def test_a_paused_run_keeps_its_signal_and_stays_paused():
    run = ran(lambda run: run.wait("shipped"))
    control.pause(run.pk, "operator")
    send_signal(run, "shipped", 1)
    assert finish(run).state == "paused"
    assert resumed(run).result == 1


def test_the_sweep_makes_up_for_a_lost_wake_up_and_wakes_no_other(monkeypatch):
    monkeypatch.setattr(follow_ups, "SWEPT_AT_A_TIME", 2)
    runs = [ran(lambda run: run.wait("shipped")) for _ in range(5)]
    with monkeypatch.context() as lost:
        lost.setattr(signals, "wake_if_over", lambda run: False)
        send_signal(runs[0], "other")
        send_signal(runs[-1], "shipped")
    list(follow_ups.sweep())
    assert [fresh(run).state for run in runs] == [*["waiting"] * 4, "queued"]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"run": uuid.uuid4()}, "There is no run"),
        ({"run": None}, "find_run gives None"),
        ({"topic": ""}, "The topic must have"),
        ({"key": 7}, "The key must be a string"),
        ({"value": {"at": object()}}, r"value\['at'\] is of type object"),
        ({"value": "x" * 1_000_000}, "the limit is 1,000,000"),
    ],
)
def test_a_bad_signal_is_refused_and_changes_nothing(changes, cause):
    run = ran(lambda run: run.wait("shipped"))
    with pytest.raises(InvalidInput, match=cause):
        send_signal(**{"run": run, "topic": "shipped"} | changes)
    assert (fresh(run).state, Signal.objects.count()) == ("waiting", 0)


def test_only_unread_signals_count_toward_the_limit(monkeypatch):
    monkeypatch.setattr(signals, "MAX_UNREAD", 1)
    run = started(lambda run: [run.wait("first"), run.wait("second")])
    send_signal(run, "first")
    with pytest.raises(InvalidInput, match="1 unread signals, the limit"):
        send_signal(run, "second")
    assert send_signal(finish(run), "second")


def test_a_run_is_found_by_its_key_and_a_live_one_before_a_cancelled():
    agent("checkout")(lambda run: None)
    assert find_run("checkout", key="1042") is None
    first = control.cancel(start("checkout", key="1042").pk, "operator")
    assert find_run("checkout", key="1042") == first
    second = start("checkout", key="1042")
    Run.objects.create(
        agent="checkout",
        key="1042",
        state="cancelled",
        created_at=first.created_at,
        changed_at=first.created_at,
    )
    assert find_run("checkout", key="1042") == second
    with pytest.raises(InvalidInput, match="Did you mean checkout"):
        find_run("chekout", key="1042")
