"""A night's result is in place, whole, before the night has succeeded."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from django.db import connection

from runs.engine import Fatal, Upload, agent, start
from runs.engine.batches.outputs import Export
from runs.engine.executor import execute
from runs.engine.watch import Watch
from runs.files import replacing
from runs.models import Range, Run, Schedule
from runs.operations import control
from runs.schedules.editing import ScheduleForm, initial_values
from runs.status.run import run_status
from tests.support.commands import checkpoints
from tests.support.inline import claim, drain, finish, resumed
from tests.support.waiting import fresh, until

worked = []


def plan(file, **_):
    if "name" not in file.columns and "name" not in file.meanings.values():
        raise ValueError("No column holds names.")
    return "Copies it."


@agent("copies", plan=plan, meanings={"name": "Name"})
def copies(run, file: Upload, workers: int = 1):
    run.shards("rows", file, lambda row: worked.append(row) or row, size=2, workers=workers)
    return workers


@agent("counts")
def counts(run):
    return {"count": 7}


@pytest.fixture
def night(at, scheduled, folder):
    def fire(**given):
        worked.clear()
        (folder / "in-2020-01-02.csv").write_text("name\nAda\n")
        at("2020-01-01 12:00")
        scheduled(**{"agent": "copies", "result": "out/{date}.csv"} | given)
        at("2020-01-02 02:00")
        return Run.objects.order_by("pk").last()

    return fire


@pytest.mark.both_databases
def test_it_is_written_even_if_another_run_has_the_nights_key(night, folder):
    start("counts", key="Customers/2020-01-02")
    run = finish(night(agent="counts", file="", result="{date:%Y}/n.jsonl"))
    assert (run.state, json.loads((folder / "2020/n.jsonl").read_text())) == (
        "succeeded",
        {"count": 7},
    )


@pytest.mark.parametrize("mend", ["the folder", "the schedule"])
def test_a_failure_stops_the_night_and_resume_only_writes(night, scheduled, folder, mend):
    (folder / "out").write_text("in the way")
    run = finish(night())
    assert (run.reason, "out/2020-01-02.csv: File exists" in run.error) == (
        "result_not_written",
        True,
    )
    assert "Only writes" in run_status(run).preview.sentence

    if mend == "the folder":
        (folder / "out").unlink()
    else:
        scheduled(Schedule.objects.get(), result="other/{date}.csv")

    assert (resumed(run).state, len(worked)) == ("succeeded", 1)
    (written,) = folder.glob("*/*")
    assert written.read_text() == "name\nAda\n"


def test_a_night_of_several_ranges_is_written_in_source_order(night, folder):
    run, text = night(workers=3), "name\n" + "".join(f"n{number}\n" for number in range(12))
    (folder / "in-2020-01-02.csv").write_text(text)
    (folder / "out").write_text("in the way")
    assert finish(run).reason == "result_not_written"
    (folder / "out").unlink()

    assert (resumed(run).state, len(worked), Range.objects.count()) == ("succeeded", 12, 3)
    assert (folder / "out/2020-01-02.csv").read_text() == text


def test_a_crash_as_it_writes_leaves_the_old_file_and_the_replay_tidies_up(
    night, folder, monkeypatch
):
    def die(*_):
        raise KeyboardInterrupt

    run, out = night(), folder / "out/2020-01-02.csv"
    out.parent.mkdir()
    out.write_text("old")
    with monkeypatch.context() as dying:
        dying.setattr(replacing.os, "fsync", die)
        dying.setattr(replacing.Path, "unlink", die)
        with pytest.raises(KeyboardInterrupt):
            drain()
    assert (fresh(run).state, out.read_text(), len([*out.parent.iterdir()])) == (
        "running",
        "old",
        2,
    )

    Run.objects.update(state="queued", due_at=run.due_at, lease_until=None, worker="")

    assert (finish(run).state, out.read_text()) == ("succeeded", "name\nAda\n")
    assert ([*out.parent.iterdir()], len(worked)) == ([out], 1)


def test_a_night_that_is_cancelled_as_it_writes_delivers_nothing(night, folder, monkeypatch):
    run = night()
    monkeypatch.setattr(Export, "columns", lambda _: control.cancel(run.pk, "ada") and ["name"])
    assert (finish(run).state, [*folder.glob("out/*")]) == ("cancelled", [])


def test_an_older_night_does_not_replace_a_later_ones_result(night, folder):
    finish(night(result="latest.csv"))
    (folder / "in-2020-01-01.csv").write_text("name\nOld\n")
    checkpoints("schedule", "run", "Customers", "--date", "2020-01-01")
    drain()
    assert (len(worked), (folder / "latest.csv").read_text()) == (2, "name\nAda\n")
    assert {run.state for run in Run.objects.all()} == {"succeeded"}


def test_a_folder_that_has_become_a_link_to_elsewhere_is_refused(night, folder, tmp_path_factory):
    run, elsewhere = night(), tmp_path_factory.mktemp("elsewhere")
    (folder / "out").symlink_to(elsewhere)
    assert ("CHECKPOINTS_FILES" in finish(run).error, [*elsewhere.iterdir()]) == (True, [])


@pytest.mark.parametrize(
    ("field", "typed", "said"),
    [
        ("result", "../out.csv", "CHECKPOINTS_FILES"),
        ("result", "in-{date}.csv", "can't replace"),
        ("result", "in-{yesterday}.csv", "can't replace"),
        ("result", "out.txt", "must end in"),
        ("result", "{day}.csv", "is not {date}"),
        ("workers", "3", "another number"),
        ("columns", "name", "name=its meaning"),
        ("columns", "name=email", "can't mean"),
    ],
)
def test_bad_settings_are_refused_at_their_field(database, folder, field, typed, said):
    given = {
        "name": "N",
        "agent": "copies",
        "file": folder / "in-{date}.csv",
        "input": '{"workers": 2}',
    }
    form = ScheduleForm(
        initial_values(Schedule()) | given | {field: typed}, Schedule(), any_path=True
    )
    assert ([*form.errors], said in form.errors[field][0]) == ([field], True)


def test_the_command_sets_workers_and_other_edits_keep_them(night):
    run = night()
    for options in (["--workers", "4"], ["--due-by", "06:00"]):
        assert checkpoints("schedule", "edit", "Customers", *options).returncode == 0
    assert finish(run).result == 4
    checkpoints("schedule", "edit", "Customers", "--input", '{"workers": 2}')
    assert json.loads(Schedule.objects.get().input_json) == {"workers": 2}


def test_corrected_choices_correct_a_night_that_stopped_for_them(night, folder):
    run = night()
    (folder / "in-2020-01-02.csv").write_text("a,b\nQui,Coin\nAda,France\n")
    assert finish(run).state == "failed"

    options = ["--header-row", "2", "--column", "Coin=none", "--column", "Qui=name"]
    assert checkpoints("schedule", "edit", "Customers", *options).stderr == ""

    assert resumed(run).state == "succeeded"
    assert (folder / "out/2020-01-02.csv").read_text() == "Qui,Coin\nAda,France\n"


def test_a_batch_that_a_deploy_renamed_is_left_out_of_the_result(night, folder):
    names = ["old"]

    def work(number):
        if (names[-1], number) == ("old", 2):
            raise Fatal("a bug")
        return {"n": number}

    agent("renamed")(lambda run: run.shards(names[-1], range(3), work, size=1).done)
    run = finish(night(agent="renamed", file=""))
    names.append("new")
    resumed(run)

    assert (folder / "out/2020-01-02.csv").read_text().split() == ["n", "0", "1", "2"]


@pytest.mark.both_databases
def test_two_nights_take_turns_to_replace_one_result(only_postgres, night, folder, monkeypatch):
    """The older has found the path free when the later one comes."""
    night(result="latest.csv")
    (folder / "in-2020-01-01.csv").write_text("name\nOld\n")
    later = claim()
    checkpoints("schedule", "run", "Customers", "--date", "2020-01-01")
    replace, others = Path.replace, []

    def run_the_later():
        with closing(connection):
            execute(later, Watch())

    def someone_waits():
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT 1 FROM pg_locks WHERE NOT granted"
                " AND pg_backend_pid() = ANY(pg_blocking_pids(pid))"
            )
            return cursor.fetchone()

    def replace_late(draft, path):
        monkeypatch.setattr(Path, "replace", replace)
        others.append(pool.submit(run_the_later))
        until(lambda: others[0].done() or someone_waits(), "the later night")
        return replace(draft, path)

    monkeypatch.setattr(Path, "replace", replace_late)
    with ThreadPoolExecutor(1) as pool:
        execute(claim(), Watch())
        others[0].result()

    assert (folder / "latest.csv").read_text() == "name\nAda\n"
