"""Past nights run one after another, each once, and no more of them than were shown."""

import pytest

from runs.models import Night, Run, Schedule
from runs.operations import control
from runs.operations.retention import pruning
from runs.schedules import editing, scheduler
from tests.support.commands import checkpoints
from tests.support.forms import Tab, signed_in
from tests.support.inline import drain
from tests.support.threads import at_once


@pytest.fixture(autouse=True)
def schedule(at, scheduled, folder):
    for day in (1, 2, 3, 4, 5, 11):
        (folder / f"in-2020-01-{day:02}.csv").write_text("country\nFR\n")
    at("2020-01-10 12:00")
    return scheduled(due_by="06:00")


def backfill(first, last, *options):
    dates = ["--from", f"2020-01-{first:02}", "--to", f"2020-01-{last:02}"]
    return checkpoints("schedule", "backfill", "Customers", *dates, *options)


def started():
    return [int(key[-2:]) for key in Run.objects.order_by("pk").values_list("key", flat=True)]


def let_it_run():
    for _ in range(6):
        scheduler.fire_due()
        drain()


def test_the_preview_says_why_and_starts_nothing():
    checkpoints("schedule", "run", "Customers", "--date", "2020-01-02")
    checkpoints("schedule", "skip", "Customers", "--date", "2020-01-03")
    drain()
    lines = backfill(2, 6).stdout.splitlines()
    said = ["Already run", "Skipped by", "will run", "will run", "file is missing", "run 2 nights"]
    assert all(words in line for words, line in zip(said, lines, strict=True)), lines
    let_it_run()
    assert started() == [2]


@pytest.mark.both_databases
def test_they_run_one_at_a_time_and_once_and_go_on_past_a_failure(folder):
    (folder / "in-2020-01-02.csv").write_text("%PDF-1")
    backfill(1, 3, "--yes")
    assert "None of those" in backfill(1, 3, "--yes").stdout
    at_once(3, scheduler.fire_due)
    assert started() == [1]
    let_it_run()
    assert started() == [1, 2, 3]
    nights = Night.objects.order_by("at").values_list("run__state", "due_at")
    assert list(nights) == [("succeeded", None), ("failed", None), ("succeeded", None)]


def test_tonight_goes_next(at):
    backfill(1, 3, "--yes")
    at("2020-01-11 01:59")
    at("2020-01-11 02:00")
    let_it_run()
    assert started() == [1, 11, 2, 3]


def test_a_night_that_is_run_or_skipped_meanwhile_is_left_out():
    backfill(1, 3, "--yes")
    checkpoints("schedule", "skip", "Customers", "--date", "2020-01-01")
    checkpoints("schedule", "run", "Customers", "--date", "2020-01-03")
    let_it_run()
    assert started() == [3, 2]


@pytest.mark.parametrize("how", [["backfill", "Customers", "--stop"], ["off", "Customers"]])
def test_it_can_be_stopped(how):
    backfill(1, 3, "--yes")
    scheduler.fire_due()
    assert "backfill" in checkpoints("schedule", *how).stdout
    let_it_run()
    assert started() == [1]


def test_a_stale_or_doubled_press_does_no_more_than_was_shown(schedule, folder):
    page = f"/nights/{schedule.pk}/backfill/?first=2020-01-05&last=2020-01-06"
    tab = Tab(signed_in("operator"), page)
    (folder / "in-2020-01-06.csv").write_text("country\nFR\n")

    anew = tab.press("Run 1 night")
    assert ("did nothing" in anew.says, schedule.backfill.count()) == (True, 0)

    under_way = anew.press("Run 2 nights")
    assert "2 nights still to start" in under_way.says
    under_way.press("Stop the backfill")
    assert "acted only once" in anew.press("Run 2 nights").says
    let_it_run()
    assert started() == []


def test_a_night_whose_run_may_be_forgotten_is_not_run_again(schedule, scheduled, settings):
    backfill(5, 5, "--yes")
    let_it_run()
    editing.remove(schedule, "ada")
    scheduled()
    settings.CHECKPOINTS_KEEP_DAYS = 6
    old, known, _ = backfill(4, 5).stdout.splitlines()
    assert ("may have run" in old, "Already run" in known) == (True, True)


@pytest.mark.parametrize(
    ("changes", "dates", "said"),
    [
        ({}, (3, 2), "--to: This is before"),
        ({}, (3, 11), "still to come"),
        ({}, (3, 32), "--to: Give a date"),
        ({"cron": "* * * * *"}, (3, 3), "at most 366"),
        ({"cron": "0 2 1 * *"}, (3, 4), "doesn't fire"),
        ({"file": "/latest.csv"}, (3, 4), "would read the same"),
    ],
)
def test_a_bad_range_is_refused(changes, dates, said):
    Schedule.objects.update(**changes)
    assert said in backfill(*dates, "--yes").stderr


@pytest.mark.both_databases
def test_a_night_that_was_pruned_early_is_not_offered_again(at):
    backfill(2, 2, "--yes")
    let_it_run()
    at("2100-01-01 12:00")
    assert sum(pruning(1)) == 1
    at("2020-01-10 12:00")

    pruned, later, _ = backfill(2, 3).stdout.splitlines()
    assert ("have been pruned" in pruned, "will run" in later) == (True, True)


@pytest.mark.parametrize("ending", [control.resume, control.cancel])
def test_a_paused_night_holds_back_the_rest(ending):
    backfill(1, 3, "--yes")
    scheduler.fire_due()
    control.pause((first := Run.objects.get()).pk, "ada")
    let_it_run()
    assert started() == [1]
    assert "waits while 2020-01-01 is paused" in checkpoints("schedule", "list").stdout

    ending(first.pk, "ada")
    let_it_run()
    assert started() == [1, 2, 3]
