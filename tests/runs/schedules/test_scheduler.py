from datetime import UTC, date, datetime, timedelta

import pytest

from runs.engine.errors import NotPossible
from runs.models import Night, Run, Schedule
from runs.operations import control
from runs.schedules import calendar, editing, scheduler
from tests.support.commands import checkpoints
from tests.support.inline import drain, finish
from tests.support.threads import at_once
from tests.support.waiting import fresh, reaches, until


def nights():
    return list(Night.objects.order_by("at").values_list("slot", "state"))


def two_am(day):
    return datetime(2020, 1, day, 2, tzinfo=UTC)


@pytest.fixture
def schedule(at, scheduled):
    at("2020-01-01 12:00")
    return scheduled()


@pytest.mark.parametrize("cron", ["30 1 * * *", "30 2 * * *"])
@pytest.mark.parametrize("change", [date(2020, 3, 8), date(2020, 11, 1)])
def test_a_clock_change_gives_one_run_a_date(at, scheduled, cron, change):
    moment = datetime.fromisoformat(f"{change - timedelta(days=1)} 04:00")
    at(str(moment))
    scheduled(cron=cron, time_zone="America/New_York")
    for step in range(3 * 48):
        at(str(moment + step * timedelta(minutes=30)))
        drain()

    dates = [str(change + timedelta(days=days)) for days in (-1, 0, 1)]
    assert nights() == [(day, "started") for day in dates]
    assert Run.objects.count() == 3


def test_the_hour_that_comes_twice_is_not_fired_from_its_second_time():
    schedule = Schedule(cron="30 1 * * *", time_zone="America/New_York")
    second_ten_past_one = datetime(2020, 11, 1, 6, 10, tzinfo=UTC)
    assert next(calendar.firings_after(schedule, second_ten_past_one)).day == 2


@pytest.mark.both_databases
def test_hosts_that_fire_at_once_start_one_run(at, schedule):
    at("2020-01-02 02:00", fire=False)
    assert at_once(4, scheduler.fire_due) == [None] * 4
    assert Run.objects.get().key == "Customers/2020-01-02"


@pytest.mark.parametrize(
    ("missed", "state", "runs"), [("run", "started", 1), ("skip", "missed", 0)]
)
def test_a_missed_night_runs_late_once_or_is_skipped(at, scheduled, missed, state, runs):
    at("2020-01-02 01:55")
    scheduled(missed=missed)
    at("2020-01-02 02:10")
    at("2020-01-02 02:11")
    assert (nights(), Run.objects.count()) == ([("2020-01-02", state)], runs)


def test_after_a_long_outage_only_the_latest_runs(at, scheduled):
    at("2010-01-01 12:00")
    scheduled(cron="* * * * *")
    at("2020-01-05 09:00")
    assert [state for _, state in nights()] == ["missed"] * 29 + ["started"]
    assert nights()[-1][0] == "2020-01-05 09:00 +0000"


def test_tonight_is_held_back_and_shown_while_last_night_is_going(at, schedule, operator):
    at("2020-01-02 02:00")
    at("2020-01-03 02:00")
    assert nights() == [("2020-01-02", "started"), ("2020-01-03", "held")]
    assert all("Held back" in operator.get(path).text for path in ("/", "/nights/"))

    drain()
    at("2020-01-03 03:00")
    assert nights()[1] == ("2020-01-03", "started")


def test_held_nights_do_not_pile_up(at, schedule):
    for day in (2, 3, 4):
        at(f"2020-01-0{day} 02:00")
    assert [state for _, state in nights()] == ["started", "missed", "held"]


def test_a_night_that_never_started_shows_with_no_worker_alive(at, schedule, operator):
    at("2020-01-02 02:05", fire=False)
    assert all("Never started" in operator.get(path).text for path in ("/", "/nights/"))

    for _ in range(2):
        operator.post(f"/nights/{schedule.pk}/act/", {"run": int(two_am(2).timestamp())})
    assert "Never started" not in operator.get("/nights/").text
    scheduler.fire_due()
    assert Run.objects.get().started_by == "operator"


def test_a_night_run_or_skipped_by_hand_takes_its_own_slot(at, schedule):
    scheduler.run_by_hand(schedule.pk, two_am(2), "operator")
    scheduler.skip(schedule.pk, two_am(3), "operator")
    drain()
    at("2020-01-02 02:00")
    at("2020-01-03 02:00")

    assert nights() == [("2020-01-02", "started"), ("2020-01-03", "skipped")]
    assert Run.objects.count() == 1
    with pytest.raises(NotPossible, match="doesn't fire at"):
        scheduler.run_by_hand(schedule.pk, two_am(4) + timedelta(hours=1), "operator")


def test_a_cancelled_night_can_be_run_again(schedule):
    first = control.cancel(scheduler.run_by_hand(schedule.pk, two_am(2), "operator").pk, "operator")
    assert scheduler.run_by_hand(schedule.pk, two_am(2), "operator") != first


def test_moving_the_time_later_does_not_run_the_date_twice(at, schedule, scheduled):
    at("2020-01-02 02:30", fire=False)
    scheduled(schedule, cron="0 3 * * *")
    drain()
    at("2020-01-02 03:00")
    assert Run.objects.count() == 1


def test_nights_that_pass_while_it_is_off_are_not_made_up(at, schedule):
    editing.switch(schedule.pk, "operator", on=False)
    at("2020-01-04 12:00")
    editing.switch(schedule.pk, "operator", on=True)
    at("2020-01-04 12:01")
    assert nights() == []


def test_a_missing_file_fails_the_night_which_goes_on_once_it_is_there(
    at, schedule, folder, monkeypatch
):
    at("2020-01-02 02:00")
    run = finish(Run.objects.get())
    assert f"{folder}/in-2020-01-02.csv: there is no such file" in run.error

    (folder / "in-2020-01-02.csv").write_text("country\nFR\n")
    scheduler.resume_for_files()
    assert fresh(run).state == "failed"  # it may still be growing
    monkeypatch.setattr(scheduler, "QUIET_SECONDS", -1)
    scheduler.resume_for_files()

    assert finish(run).result == {"done": 1, "rejected": 0}


def test_a_file_with_the_wrong_columns_is_read_again_after_it_is_mended(at, schedule, folder):
    (file := folder / "in-2020-01-02.csv").write_text("a,b\n1,2\n")
    at("2020-01-02 02:00")
    assert "no email, phone or country" in finish(run := Run.objects.get()).error

    file.write_text("a,country\n1,FR\n")
    assert finish(control.resume(run.pk, "operator")).state == "succeeded"


def test_dates_are_filled_in_and_due_by_is_the_next_such_time():
    given = {"a": ["{date}/{yesterday:%Y%m%d}", 1], "b": "{date.__class__}"}
    assert calendar.dated(given, date(2020, 3, 1)) == {**given, "a": ["2020-03-01/20200229", 1]}
    schedule = Schedule(time_zone="UTC", due_by=datetime.fromisoformat("2020-01-01 01:00").time())
    assert calendar.due_at(schedule, two_am(2)) == two_am(3) - timedelta(hours=1)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"cron": "at two"}, "five fields"),
        ({"cron": "0 25 * * *"}, "Bad hour"),
        ({"cron": "0 2 30 2 *"}, "Bad day-of-month"),
        ({"time_zone": "Paris"}, "Paris is not one like"),
        ({"file": "../elsewhere.csv"}, "CHECKPOINTS_FILES"),
        ({"file": "{date:../%Y}/elsewhere.csv"}, "CHECKPOINTS_FILES"),
        ({"file": "{day}.csv"}, "{day} is not"),
        ({"file": "in-{date.csv"}, "{date.csv is not"),
        ({"file": "in-date}.csv"}, "} is not"),
        ({"file": "{{date}}.csv"}, "{} is not"),
        ({"file": "{date:YYYYMMDD}.csv"}, "{date:YYYYMMDD} gives no date"),
        ({"file": "{date:%Y%Q}.csv"}, "gives no date"),
        ({"file": ""}, "needs a file"),
        ({"input": "{"}, "not valid JSON"),
        ({"input": '{"a": 1}'}, "is not one of its fields"),
        ({"name": "Customers"}, "Another schedule has that name"),
    ],
)
def test_a_bad_schedule_is_refused_with_its_cause(schedule, operator, given, cause):
    usual = {"name": "Other", "agent": "enrichment", "file": "in.csv", "cron": "0 2 * * *"}
    posted = {**usual, "time_zone": "UTC", "missed": "run", "save": "", **given}
    assert cause in operator.post("/nights/new/", posted).text
    assert Schedule.objects.count() == 1


def test_the_form_shows_the_next_five_firings(at, operator):
    at("2020-03-27 12:00")
    page = operator.post("/nights/new/", {"cron": "30 2 * * *", "time_zone": "Europe/Paris"}).text
    assert page.count(" 2020, 0") == 5
    assert "<li>Sat 28 Mar 2020, 02:30 CET</li><li>Sun 29 Mar 2020, 03:00 CEST</li>" in page


@pytest.mark.both_databases
@pytest.mark.thorough
def test_a_schedule_made_by_command_is_fired_once_by_two_real_hosts(processes, tmp_path):
    (tmp_path / "in.csv").write_text("country\nFR\n")
    add = ("schedule", "add", "Customers", "--agent", "enrichment", "--file", "in.csv", "--cron")
    assert checkpoints(*add, "soon").stderr.startswith("--cron: 'soon' is not a cron line")
    # Half a year ago, so that the next firing can't come while the hosts run.
    past = datetime.now(UTC) - timedelta(days=180)
    assert len(processes.run(*add, f"0 0 1 {past.month} *").stdout.splitlines()) == 6
    Schedule.objects.update(next_at=datetime(past.year, past.month, 1, tzinfo=UTC))
    processes.work("batch"), processes.work("batch")

    run = reaches(until(Run.objects.first), "succeeded")

    assert str(run.pk) in checkpoints("schedule", "list").stdout
    again = checkpoints("schedule", "run", "Customers", "--date", run.night.slot)
    assert "already been started" in again.stdout
    assert Run.objects.count() == 1


def test_a_file_with_no_date_in_its_name_is_only_the_latest_nights(
    at, scheduled, folder, monkeypatch
):
    monkeypatch.setattr(scheduler, "QUIET_SECONDS", -1)
    at("2020-01-01 12:00")
    scheduled(file="latest.csv")
    for day in (2, 3):
        at(f"2020-01-0{day} 02:00")
        drain()
    (folder / "latest.csv").write_text("country\nFR\n")
    for _ in range(2):
        scheduler.resume_for_files()
        drain()
    assert [night.run.state for night in Night.objects.order_by("at")] == ["failed", "succeeded"]


def test_correcting_the_path_rescues_the_night(at, schedule, scheduled, folder):
    (folder / "right.csv").write_text("country\nFR\n")
    at("2020-01-02 02:00")
    run = finish(Run.objects.get())
    scheduled(schedule, file="right.csv")
    assert finish(control.resume(run.pk, "operator")).state == "succeeded"


def test_moving_the_time_to_one_that_has_passed_shows_the_date_as_missed(at, schedule, scheduled):
    at("2020-01-02 01:30")
    scheduled(schedule, cron="0 1 * * *")
    assert nights() == [("2020-01-02", "missed")]


def test_a_slot_that_was_run_early_stays_used_when_the_schedule_gains_a_time(
    at, schedule, scheduled
):
    finish(scheduler.run_by_hand(schedule.pk, two_am(2), "operator"))
    at("2020-01-02 01:00")
    scheduled(schedule, cron="0 2,14 * * *")
    at("2020-01-02 02:00")
    assert Run.objects.count() == 1


def test_a_night_that_was_tried_early_and_cancelled_or_unskipped_still_fires(at, schedule):
    control.cancel(scheduler.run_by_hand(schedule.pk, two_am(2), "operator").pk, "operator")
    scheduler.skip(schedule.pk, two_am(3), "operator")
    scheduler.unskip(schedule.pk, two_am(3), "operator")
    for day in (2, 3):
        at(f"2020-01-0{day} 02:00")
        drain()
    assert [night.run.state for night in Night.objects.all()] == ["failed", "failed"]


def test_a_schedule_that_cannot_be_read_stops_no_other(at, schedule, scheduled, operator):
    scheduled(name="Sound")
    Schedule.objects.filter(pk=schedule.pk).update(time_zone="Gone/Away")
    at("2020-01-02 02:05")
    assert Night.objects.get().schedule.name == "Sound"
    assert "Never started" in operator.get("/").text
