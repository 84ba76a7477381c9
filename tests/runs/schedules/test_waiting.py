"""A night that can't start is named, and starts only as its schedule's policy allows."""

import pytest

from ledger.base import clock
from runs.models import Run, Schedule
from runs.operations import control
from runs.schedules import editing, scheduler
from runs.status.nights import count_nights_amiss, nights_amiss
from tests.runs.alerts.test_alerts import told
from tests.runs.schedules.test_scheduler import nights, two_am
from tests.support.forms import Tab
from tests.support.webhook import Webhook

NO_BATCH = {"served": ["default"]}
NO_WORKER = "No worker is running for the batch queue."


@pytest.fixture(autouse=True)
def the_day_before(at):
    at("2020-01-01 12:00")


def amiss(most=50):
    return [(str(row.night.schedule), row.night.slot) for row in nights_amiss(clock.now(), most)]


def test_a_night_with_no_worker_is_named_and_starts_when_one_comes(
    at, scheduled, operator, settings
):
    scheduled()
    at("2020-01-02 02:00", **NO_BATCH)

    assert (nights(), Run.objects.count()) == ([("2020-01-02", "waiting")], 0)
    home = Tab(operator, "/").says
    assert all(each in home for each in (NO_WORKER, "Run now", "Skip it"))
    with Webhook() as hook:
        settings.CHECKPOINTS_ALERT_URLS, settings.CHECKPOINTS_ALERT_SECONDS = [hook.address], 0
        assert [NO_WORKER in message for message in told(hook)] == [True]

    at("2020-01-02 09:00")
    assert (nights(), amiss()) == ([("2020-01-02", "started")], [])


@pytest.mark.parametrize(("comes", "state"), [("02:04", "started"), ("02:06", "missed")])
def test_skip_if_missed_holds_while_it_waits(at, scheduled, comes, state):
    scheduled(missed="skip")
    at("2020-01-02 02:00", **NO_BATCH)
    at(f"2020-01-02 {comes}")
    assert (nights(), Run.objects.exists()) == ([("2020-01-02", state)], state == "started")


def test_skip_if_missed_holds_behind_an_earlier_night_that_has_no_worker_either(at, scheduled):
    scheduled(missed="skip")
    at("2020-01-02 02:00")
    at("2020-01-03 02:00", **NO_BATCH)
    at("2020-01-03 02:06", **NO_BATCH)
    assert nights()[1] == ("2020-01-03", "missed")


def test_waiting_nights_do_not_pile_up_and_one_is_named_for_as_long_as_it_waits(at, scheduled):
    scheduled(cron="0 2 2,3 1 *")
    for moment in ("01-02", "01-03", "02-01"):
        at(f"2020-{moment} 02:00", **NO_BATCH)
    assert nights() == [("2020-01-02", "missed"), ("2020-01-03", "waiting")]
    assert amiss() == [("Customers", "2020-01-03")]


def test_run_now_and_skip_say_what_came_of_a_waiting_night(at, scheduled, operator):
    scheduled()
    at("2020-01-02 02:00", **NO_BATCH)
    first, second, third = (Tab(operator, "/") for _ in range(3))

    assert "Skipped Customers, night of 2020-01-02." in first.press("Skip it").says
    assert "was already skipped by operator" in second.press("Skip it").says
    assert "this press did nothing" in third.press("Run now").says
    assert not Run.objects.exists()

    first, second = Tab(operator, "/nights/"), Tab(operator, "/nights/")
    assert "It waits, since no worker is running for the batch" in first.press("Run now").says
    assert "has already been started" in second.press("Run now").says
    assert Run.objects.count() == 1


def test_schedules_that_never_started_are_listed_until_the_last_is_dealt_with(at, scheduled):
    schedules = [scheduled(name=name) for name in "abcdef"]
    at("2020-01-02 03:00", fire=False)
    assert (len(amiss(4)), count_nights_amiss(clock.now())) == (4, 6)

    for each in schedules[:4]:
        scheduler.skip(each.pk, two_am(2), "operator")
    assert ([name for name, _ in amiss(4)], count_nights_amiss(clock.now())) == (["e", "f"], 2)


def test_an_earlier_overdue_night_stays_when_the_latest_is_skipped(at, scheduled):
    schedule = scheduled()
    at("2020-01-03 03:00", fire=False)
    scheduler.skip(schedule.pk, two_am(3), "operator")
    assert amiss() == [("Customers", "2020-01-02")]


def test_a_night_that_was_tried_early_and_cancelled_can_still_be_overdue(at, scheduled):
    run = scheduler.run_by_hand(scheduled().pk, two_am(2), "operator")
    control.cancel(run.pk, "operator")
    at("2020-01-02 03:00", fire=False)
    assert amiss() == [("Customers", "2020-01-02")]


@pytest.mark.both_databases
@pytest.mark.parametrize("fire", [False, True])
def test_a_frequent_schedule_buries_no_other(at, scheduled, fire):
    scheduled(missed="skip"), scheduled(name="Often", cron="*/10 * * * *", missed="skip")
    at("2020-01-02 09:08", fire=fire)
    assert [name for name, _ in amiss(2)] == ["Often", "Customers"]
    assert count_nights_amiss(clock.now()) == len(amiss()) == 31


@pytest.mark.parametrize("found", [{"fire": False}, NO_BATCH])
def test_switching_off_starts_no_night(at, scheduled, operator, found):
    schedule = scheduled()
    at("2020-01-02 03:00", **found)

    off = Tab(operator, f"/nights/{schedule.pk}/edit/").press("Switch off")
    editing.switch(schedule.pk, "operator", on=True)
    at("2020-01-02 03:01")

    assert "Customers, night of 2020-01-02 was due, and is skipped." in off.says
    assert (nights(), Run.objects.count()) == ([("2020-01-02", "skipped")], 0)
    assert Schedule.objects.get().next_at == two_am(3)
