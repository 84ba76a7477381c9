"""Nights whose runs sleep, wait for a signal or take turns."""

from datetime import timedelta

from django.utils import timezone

from runs.engine import agent, start
from runs.engine.executor import execute
from runs.engine.watch import Watch
from runs.models import Night, Run, Schedule
from runs.status.nights import lateness
from tests.support.forms import Tab
from tests.support.inline import claim, drain
from tests.support.waiting import fresh


def test_a_waiting_night_holds_back_the_next_and_both_rows_say_why(at, scheduled, operator):
    agent("settle")(lambda run: run.wait("bank file"))
    at("2020-01-01T00:00")
    scheduled(agent="settle", file="", due_by="06:00")
    at("2020-01-01T02:00")
    drain()
    at("2020-01-02T02:00")

    tab = Tab(operator, "/nights/")

    assert "still going: that of 2020-01-01 is waiting for a signal." in tab.says
    assert "Waiting for the signal “bank file”." in tab.says
    assert "every 15s" in tab.page.text
    late = lateness(Night.objects.get(run__isnull=False), timezone.now())
    assert late.endswith("has not finished: it is waiting for a signal")


def test_a_night_that_sleeps_past_its_hour_is_late_already(at, scheduled):
    agent("settle")(lambda run: run.sleep("rest", timedelta(days=1)))
    at("2020-01-01T00:00")
    scheduled(agent="settle", file="", due_by="06:00")
    at("2020-01-01T02:00")
    execute(claim(), Watch())  # only once, since the database's own clock is past its sleep
    night = Night.objects.get()
    assert lateness(night, night.at).endswith("and is asleep until Thu 02 Jan 02:00")


def test_a_night_takes_its_turn_like_any_run_and_a_correction_changes_its_line(at, scheduled):
    agent("settle", one_at_a_time="{bank}")(lambda run, bank: run.wait("bank file"))
    at("2020-01-01T00:00")
    scheduled(agent="settle", file="", input='{"bank": "north"}')
    start("settle", input={"bank": "north"})
    at("2020-01-01T02:00")
    drain()
    run = Run.objects.get(night__isnull=False)
    assert run.reason == "turn"

    scheduled(Schedule.objects.get(), input='{"bank": "south"}')
    drain()
    assert (fresh(run).reason, fresh(run).turn) == ("signal", "south")
