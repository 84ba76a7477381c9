"""Bad records don't stop the night."""

import pytest
from django.contrib.auth.models import Group
from django.db.models import Value

from runs.engine import Fatal, Reject, Upload, agent, start
from runs.engine.errors import AlreadyDone, NotPossible
from runs.models import Run
from runs.operations import control
from runs.status.run import run_status
from tests.runs.engine.batches.test_shards import batch, outputs
from tests.support.commands import checkpoints
from tests.support.inline import finish, ran, resumed, started
from tests.support.waiting import reaches

pytestmark = pytest.mark.usefixtures("database")


def raising(error, when):
    def work(record):
        if when(record):
            raise error("it is bad")
        return {"record": record}

    return work


def numbers(run, **options):
    return [row["record_number"] for row in outputs(run, rejected=True, **options)]


def limited(function, percent):
    run = started(function)
    Run.objects.update(max_rejected_percent=percent)
    return finish(run)


def test_too_many_rejects_stop_the_run_and_resume_counts_afresh():
    run = limited(batch(range(100), raising(Reject, lambda n: 10 <= n < 30), size=10), 25)
    assert "10 of the last 20 records were rejected, and the limit is 25%" in run.error
    assert "10 of the last 10" in resumed(run).error
    assert resumed(run).result == {"done": 80, "rejected": 20}


def test_the_limit_holds_for_the_last_shard_and_can_be_lifted(operator):
    run = limited(batch(range(20), raising(Reject, bool), size=10), 0)
    assert "no limit on rejects" in operator.get(run.get_absolute_url()).text
    assert (resumed(run).state, run.steps.get().state) == ("failed", "done")

    operator.post(f"/runs/{run.pk}/resume/", {"allow_rejects": ""})
    assert finish(run).result == {"done": 1, "rejected": 19}


@pytest.mark.parametrize(("count", "state"), [(99, "succeeded"), (5000, "failed")])
def test_by_default_only_a_flood_of_rejects_stops_a_run(count, state):
    run = ran(batch(range(count), raising(Reject, lambda n: True)))
    assert (run.state, run.records_rejected) == (state, min(count, 500))


def test_an_outage_is_retried_and_rejects_nothing():
    down = [1, 1, 1]
    run = ran(batch(range(1000), raising(OSError, lambda n: n > 600 and down and down.pop())))
    assert run.result == {"done": 1000, "rejected": 0}


def test_only_the_record_at_fault_is_set_aside():
    calls = []
    work = raising(Fatal, lambda n: calls.append(n) or len(calls) == 3)
    run = ran(batch([1, 2, 7, 7, 5], work, size=2))
    with pytest.raises(NotPossible, match="not stopped at record 4"):
        control.set_aside(run.pk, 4, "operator")

    run = finish(control.set_aside(run.pk, 3, "operator"))

    assert [row["record"] for row in outputs(run)] == [1, 2, 7, 5]
    reason = "Set aside by operator: it is bad"
    assert outputs(run, rejected=True) == [{"record_number": 3, "reason": reason, "record": 7}]
    with pytest.raises(AlreadyDone):
        control.set_aside(run.pk, 3, "operator")


def test_the_right_row_is_set_aside_after_the_rows_before_it_have_gone():
    Group.objects.bulk_create(Group(name=name) for name in "abcd")
    work = raising(Fatal, lambda row: row["name"] == "c")
    run = ran(batch(Group.objects.values("name"), work))
    Group.objects.filter(name="a").delete()

    run = finish(control.set_aside(run.pk, 3, "operator"))

    assert [row["record"]["name"] for row in outputs(run)] == ["b", "d"]


@pytest.mark.parametrize("fault", [{"poison": 777}, {"hang_at": 777}])
@pytest.mark.thorough
def test_a_record_that_kills_or_hangs_its_worker_can_be_set_aside(processes, tmp_path, fault):
    run = start("numbers", input={"log": str(tmp_path / "seen"), "count": 1000, **fault})
    processes.work("batch")
    assert reaches(run, "failed").record_json == "777"

    assert checkpoints("resume", run.pk, "--set-aside", 777).returncode == 0

    assert (reaches(run, "succeeded").result, numbers(run)) == (999, [777])


def test_rejects_run_again_alone_and_keep_their_numbers(tmp_path):
    seen, bad = [], {"2", "600", "1100"}

    @agent("picky")
    def picky(run, file: Upload):
        work = raising(Reject, lambda row: seen.append(row["id"]) or row["id"] in bad)
        return vars(run.shards("all", file, work))

    (tmp_path / "in.csv").write_text("\n".join(["id", *map(str, range(1, 1201))]))
    run = finish(start("picky", file=tmp_path / "in.csv"))
    assert run_status(run).sentence == "Finished, with 3 rejected."
    bad &= {"600"}
    seen.clear()

    again = finish(control.retry_rejects(run.pk, "operator"))

    assert (seen, numbers(again)) == (["2", "600", "1100"], [600])
    assert control.retry_rejects(run.pk, "operator") == again
    bad.clear()
    last = finish(control.retry_rejects(again.pk, "operator"))
    assert outputs(last) == [{"record": {"id": "600"}}]


def test_rejected_rows_are_read_afresh_when_they_run_again():
    Group.objects.bulk_create(Group(name=name) for name in ("good", "bad 1", "bad 2"))
    work = raising(Reject, lambda row: "bad" in row["name"])
    run = ran(batch(Group.objects.values("id", "name"), work))
    Group.objects.filter(name="bad 1").update(name="mended")
    Group.objects.filter(name="bad 2").delete()

    again = finish(control.retry_rejects(run.pk, "operator"))

    assert [row["record"]["name"] for row in outputs(again)] == ["mended"]
    assert outputs(again, rejected=True)[0]["reason"] == "it is no longer in the source"


def test_a_list_that_has_shifted_still_gives_the_rejected_record_again():
    source, bad = ["a", "b"], {"b"}
    run = ran(batch(source, raising(Reject, lambda letter: letter in bad)))
    source.insert(0, "new")
    bad.clear()
    assert outputs(finish(control.retry_rejects(run.pk, "operator"))) == [{"record": "b"}]


def test_one_of_several_equal_rows_is_set_aside():
    Group.objects.bulk_create(Group(name=name) for name in "abcd")
    calls = []
    rows = Group.objects.annotate(same=Value(1)).values("same")
    run = ran(batch(rows, raising(Fatal, lambda row: calls.append(row) or len(calls) == 3)))
    assert finish(control.set_aside(run.pk, 3, "operator")).result == {"done": 3, "rejected": 1}


@pytest.mark.both_databases
@pytest.mark.parametrize(
    ("count", "workers", "said"),
    [
        (1, 1, "Finished, but its one record was rejected: it is bad."),
        (12, 1, "Finished, but all 12 records were rejected. For example: it is bad."),
        (12, 3, "Finished, but all 12 records were rejected. For example: it is bad."),
    ],
)
def test_a_batch_that_rejects_every_record_says_so_and_why(count, workers, said):
    def function(run):
        run.shards("earlier", [0], _rejecting_for_another_reason)
        work = raising(Reject, lambda n: True)
        run.shards("all", range(count), work, size=2, workers=workers)

    run = ran(function)
    assert run.ranges.count() == (0 if workers == 1 else workers)
    assert (run.state, run_status(run).sentence) == ("succeeded", said)


def _rejecting_for_another_reason(record):
    raise Reject("another reason")


def test_a_command_that_waits_tells_of_the_rejects():
    agent("waited-rejects")(batch(range(3), raising(Reject, bool)))
    finish(start("waited-rejects", key="k"))
    ended = checkpoints("start", "waited-rejects", "--key", "k", "--wait")
    assert (ended.returncode, "Finished, with 2 rejected." in ended.stderr) == (0, True)
