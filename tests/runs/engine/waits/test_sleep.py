from datetime import UTC, datetime, timedelta

import pytest

from ledger.base import clock
from runs.engine import InvalidInput, RetryLater, agent, start
from runs.operations import control
from tests.support.inline import finish, ran, resumed
from tests.support.time import skip

pytestmark = pytest.mark.usefixtures("database")


def test_a_sleeping_run_is_a_row_that_spends_no_try():
    calls = []

    def cools_off(run):
        run.step("before", calls.append, "before")
        run.sleep("cool off", timedelta(days=400))
        run.step("after", calls.append, "after")

    run = ran(cools_off, retries=0)
    assert (run.state, run.reason, run.step_name, run.worker) == (
        "waiting",
        "sleep",
        "cool off",
        "",
    )
    assert timedelta(days=399) < run.due_at - clock.now() <= timedelta(days=400)
    skip(days=399)
    assert finish(run).state == "waiting"
    skip(days=1)
    assert (finish(run).state, calls) == ("succeeded", ["before", "after"])
    assert run.steps.get(name="cool off").failures == 0


def test_pause_and_resume_neither_shorten_nor_restart_a_sleep():
    run = ran(lambda run: run.sleep("nap", datetime.now(UTC) + timedelta(hours=1)))
    control.pause(run.pk, "operator")
    again = resumed(run)
    assert (again.reason, again.due_at) == ("sleep", run.due_at)


def test_a_time_that_has_passed_does_not_park_the_run():
    run = ran(lambda run: run.sleep("nap", datetime(2020, 1, 1, tzinfo=UTC)))
    assert (run.state, run.attempt) == ("succeeded", 1)


@pytest.mark.parametrize(
    ("until", "cause"),
    [
        (-1, "not -1, which is negative"),
        (datetime(2030, 1, 1), "no time zone"),  # noqa: DTZ001
        ("soon", "not 'soon'"),
    ],
)
def test_a_bad_time_fails_the_run_by_name(until, cause):
    run = ran(lambda run: run.sleep("nap", until))
    assert (run.state, run.steps.count()) == ("failed", 0)
    assert cause in run.error


def test_a_run_that_begins_later_keeps_its_time_through_a_pause():
    agent("later")(lambda run: "done")
    at = datetime.now(UTC) + timedelta(days=2)
    run = finish(start("later", at=at))
    assert (run.state, run.reason, run.due_at, run.attempt) == ("waiting", "sleep", at, 0)
    control.pause(run.pk, "operator")
    assert resumed(run).due_at == at
    skip(days=2)
    assert finish(run).result == "done"


def test_a_start_time_must_have_a_zone_and_gives_no_head_start():
    agent("later")(lambda run: None)
    with pytest.raises(InvalidInput, match="no time zone"):
        start("later", at=datetime(2030, 1, 1))  # noqa: DTZ001
    run = start("later", at=datetime(2020, 1, 1, tzinfo=UTC))
    assert (run.state, run.due_at) == ("queued", run.created_at)


def test_a_change_reaches_only_the_runs_that_had_not_passed_it():
    deployed, wrapped = False, []

    @agent("parcel")
    def parcel(run):
        run.sleep("first", 60)
        if deployed and run.changed("wrap"):
            run.step("wrap", wrapped.append, run.key)
        run.sleep("second", 3600)
        return deployed and run.changed("wrap")

    past = finish(start("parcel", key="past"))
    skip(seconds=60)
    before = finish(start("parcel", key="before"))
    deployed = True
    for _ in range(2):
        skip(hours=1)
        past, before = finish(past), finish(before)
    assert (past.result, before.result, wrapped) == (False, True, ["before"])
    assert (past.steps_done, before.steps_done) == (2, 3)


@pytest.mark.parametrize(
    "wait",
    [
        lambda run, left: run.sleep("until then", left),
        lambda run, left: run.wait("until then", timeout=left, fallback=lambda error: None),
        lambda run, left: run.ask("until then", "Now?", timeout=left).approved,
    ],
)
def test_a_span_that_was_counted_down_to_a_date_may_be_negative_on_replay(wait):
    left = timedelta(days=7)
    run = ran(lambda run: wait(run, left))
    left = timedelta(seconds=-1)
    skip(days=7)
    assert finish(run).state == "succeeded"


def test_pause_and_resume_do_not_hurry_a_transactions_next_try():
    def busy():
        tries.append(1)
        raise RetryLater("locked", 3600)

    tries = []
    run = ran(lambda run: run.transaction("mark", busy))
    control.pause(run.pk, "operator")
    assert (resumed(run).due_at, len(tries)) == (run.due_at, 1)
