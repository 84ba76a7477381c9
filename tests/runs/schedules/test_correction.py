"""A night is promised to go on only if it will, and a corrected schedule corrects it."""

import pytest

from runs.engine import agent, start
from runs.models import Run, Schedule
from runs.operations import control
from runs.operations.mend import mend
from runs.schedules import editing, scheduler
from runs.status.night_files import goes_on_by_itself
from runs.status.run import run_status
from tests.support.inline import claim, drain, finish, resumed
from tests.support.waiting import fresh

RECORDS = "country\nFR\n"


@pytest.fixture(autouse=True)
def the_day_before(at, monkeypatch):
    monkeypatch.setattr(scheduler, "QUIET_SECONDS", -1)
    at("2020-01-01 12:00")


def looked_at(run):
    scheduler.resume_for_files()
    return finish(run)


@pytest.mark.parametrize(
    "meanwhile", ["nothing", "off", "removed", "paused", "later", "later waits", "bad input"]
)
def test_the_promise_is_made_just_when_it_is_kept(at, scheduled, folder, meanwhile):
    schedule = scheduled(file="latest.csv")
    if meanwhile == "bad input":
        Schedule.objects.update(input_json='{"renamed":1}')
    at("2020-01-02 02:00")
    run = finish(Run.objects.get())
    {
        "off": lambda: editing.switch(schedule.pk, "ada", on=False),
        "removed": lambda: editing.remove(schedule, "ada"),
        "paused": lambda: control.pause(run.pk, "ada"),
        "later": lambda: at("2020-01-03 02:00"),
        "later waits": lambda: at("2020-01-03 02:00", served=[]),
    }.get(meanwhile, drain)()
    drain()

    promised = "goes on by itself" in run_status(fresh(run)).sentence
    (folder / "latest.csv").write_text(RECORDS)
    for _ in range(2):
        run = looked_at(run)

    assert promised == (run.state == "succeeded") == (meanwhile == "nothing")


def test_a_file_with_the_wrong_columns_is_tried_again_without_a_promise(at, scheduled, folder):
    scheduled(file="in.csv")
    (folder / "in.csv").write_text("a,b\n1,2\n")
    at("2020-01-02 02:00")
    assert not goes_on_by_itself(run := finish(Run.objects.get()))
    (folder / "in.csv").write_text(RECORDS)
    assert looked_at(run).state == "succeeded"


def test_a_run_with_no_path_costs_no_query(django_assert_num_queries):
    run = Run(state="failed", reason="file_missing")
    with django_assert_num_queries(0):
        assert not goes_on_by_itself(run)


def test_a_corrected_path_goes_on_with_a_file_that_was_there_all_along(at, scheduled, folder):
    (folder / "right.csv").write_text(RECORDS)
    (folder / "wrong.csv").write_text("%PDF-1")
    schedule = scheduled(file="wrong.csv")
    at("2020-01-02 02:00")
    assert goes_on_by_itself(run := finish(Run.objects.get()))
    Run.objects.update(changed_at="2099-01-01T00:00Z")  # so both files are older than the failure

    scheduled(schedule, file="right.csv")

    assert looked_at(run).state == "succeeded"


@agent("greets")
def greets(run, day: str):
    return run.step("greet", lambda: 1 / 0 if day == "never" else day)


@pytest.mark.both_databases
@pytest.mark.parametrize("stage", ["overdue", "waiting", "queued", "failed"])
def test_a_night_that_has_not_begun_takes_the_corrected_agent_and_input(at, scheduled, stage):
    schedule = scheduled()
    at("2020-01-02 02:00", fire=stage != "overdue", served=[] if stage == "waiting" else ["batch"])
    if stage == "failed":
        drain()

    scheduled(schedule, agent="greets", file="", input='{"day": "{date}"}')
    at("2020-01-02 02:01")

    run = (resumed if stage == "failed" else finish)(Run.objects.get())
    assert (run.agent, run.queue, run.result) == ("greets", "default", "2020-01-02")


def test_a_corrected_agent_that_has_the_nights_key_already_is_no_obstacle(at, scheduled):
    schedule = scheduled()
    at("2020-01-02 02:00")
    run = Run.objects.get()
    start("greets", key=run.key, input={"day": "other"})
    assert scheduled(schedule, agent="greets", file="", input='{"day": "this"}')
    assert finish(run).result == "this"


@pytest.mark.parametrize("begin", [claim, drain])
def test_a_night_that_has_begun_keeps_its_input(at, scheduled, begin):
    schedule = scheduled(agent="greets", file="", input='{"day": "never"}')
    at("2020-01-02 02:00")
    begin()
    scheduled(schedule, input='{"day": "now"}')
    assert Run.objects.get().input == {"day": "never"}


def test_a_night_whose_own_input_was_corrected_keeps_it_and_takes_the_rest(at, scheduled, folder):
    (folder / "right.csv").write_text(RECORDS)
    schedule = scheduled(file="wrong.csv")
    at("2020-01-02 02:00")
    run = finish(mend(finish(Run.objects.get()).pk, "ada", input={"concurrency": 2}))

    scheduled(schedule, file="right.csv")

    run = looked_at(run)
    assert (run.state, run.input) == ("succeeded", {"concurrency": 2})
