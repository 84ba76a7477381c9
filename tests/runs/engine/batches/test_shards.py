import threading

import pytest
from django.contrib.auth.models import Group
from django.db import connection

from runs.engine import Fatal, Reject, Upload, agent, start
from runs.engine.batches.outputs import Export
from runs.engine.executor import execute
from runs.engine.watch import Watch
from runs.models import Checkpoint, ShardOutput
from tests.support.inline import claim, finish, ran, resumed, started
from tests.support.waiting import fresh

pytestmark = pytest.mark.usefixtures("database")


def batch(source, work, **options):
    return lambda run: vars(run.shards("all", source, work, **options))


def outputs(run, **options):
    return list(Export(run, **options).rows())


@pytest.mark.parametrize(("count", "shards"), [(0, 1), (1, 1), (500, 1), (501, 2), (1500, 3)])
def test_each_shard_saves_one_small_checkpoint(count, shards):
    run = ran(batch(range(count), lambda number: {"n": number}))

    assert run.result == {"done": count, "rejected": 0}
    assert outputs(run) == [{"n": number} for number in range(count)]
    assert [len(saved.value_json) < 200 for saved in Checkpoint.objects.all()] == [True] * shards
    assert (run.records_done, run.records_total, run.steps_done) == (count, count, 1)


def test_outputs_of_mixed_shapes_keep_their_own_columns_and_order():
    rows = [
        {"a": "1", "b": None},
        {"b": "2", "a": True},
        {"a": "\ud800", "b": "$date"},
        {"a": 4, "b": ["x"]},
        {"a": "5"},
        {},
        {"a": "7", "b": "7", "c": "7"},
    ]
    run = ran(batch(range(len(rows)), rows.__getitem__, size=4))

    assert [list(row.items()) for row in outputs(run)] == [list(row.items()) for row in rows]


def test_rejects_are_set_aside_with_their_number_reason_and_record():
    def work(record):
        if record["n"] % 4 == 0:
            raise Reject("a multiple of four")
        return record

    run = ran(batch([{"n": n, "reason": "theirs"} for n in range(1, 10)], work, size=3))

    assert run.result == {"done": 7, "rejected": 2}
    assert outputs(run, rejected=True) == [
        {"record_number": n, "reason": "a multiple of four", "n": n, "reason_": "theirs"}
        for n in (4, 8)
    ]


def test_a_failure_names_its_record_and_resume_redoes_only_that_shard():
    seen, broken = [], {14}

    def work(number):
        seen.append(number)
        if number in broken:
            raise Fatal("the address service timed out")
        return {"n": number}

    run = ran(batch(range(1, 21), work, size=5))
    assert (run.state, run.record, run.records_done) == ("failed", 14, 10)
    broken.clear()

    assert outputs(resumed(run)) == [{"n": n} for n in range(1, 21)]
    assert seen == [*range(1, 15), *range(11, 21)]


def test_every_shard_gets_its_own_tries():
    failed = set()

    def fail_once(number):
        if number not in failed:
            failed.add(number)
            raise OSError
        return {}

    assert ran(batch(range(6), fail_once, size=1), retries=1).result["done"] == 6


def test_outputs_and_cursor_commit_together_or_not_at_all():
    def fail_at_the_outputs(execute, statement, *rest):
        if "runs_shardoutput" in statement:
            raise OSError("the disk is full")
        return execute(statement, *rest)

    run = started(batch([1], lambda number: {}))
    with connection.execute_wrapper(fail_at_the_outputs), pytest.raises(OSError, match="disk"):
        execute(claim(), Watch())

    assert (Checkpoint.objects.count(), ShardOutput.objects.count()) == (0, 0)
    assert fresh(run).steps_done == 0


def test_rows_that_come_and_go_never_shift_the_others():
    Group.objects.bulk_create(Group(name=f"{number:02}") for number in range(10))
    broken = {"05"}

    def work(row):
        if row["name"] in broken:
            raise Fatal
        return row

    run = ran(batch(Group.objects.order_by("-name").values("name"), work, size=4))
    Group.objects.filter(name__in=["00", "01", "06"]).delete()
    Group.objects.create(name="10")
    broken.clear()
    run = resumed(run)

    assert [int(row["name"]) for row in outputs(run)] == [0, 1, 2, 3, 4, 5, 7, 8, 9, 10]
    assert (run.records_done, run.records_total) == (10, 10)


def test_concurrency_overlaps_records_and_keeps_their_order():
    four_at_once = threading.Barrier(4, timeout=10)

    def work(number):
        four_at_once.wait()
        return {"n": number}

    run = ran(batch(range(16), work, size=8, concurrency=4), retries=0)
    assert outputs(run) == [{"n": number} for number in range(16)]


def test_an_upload_is_read_in_shards_of_any_size_and_a_malformed_row_is_rejected(tmp_path):
    @agent("copy")
    def copy(run, file: Upload):
        return run.shards("all", file, dict, size=333).rejected

    lines = [f"{number},NA" + (",extra" if number == 700 else "") for number in range(1, 1201)]
    (tmp_path / "in.csv").write_text("id,country\n" + "\n".join(lines))
    run = finish(start("copy", file=tmp_path / "in.csv"))

    assert outputs(run) == [{"id": str(n), "country": "NA"} for n in range(1, 1201) if n != 700]
    assert [row["record_number"] for row in outputs(run, rejected=True)] == [700]


@pytest.mark.parametrize(
    ("source", "work", "error"),
    [
        ([1], str, "work must return a dict, not str"),
        ([1], lambda _: {"a": {1}}, "its output's value['a'] is of type set"),
        (iter([1]), dict, "not list_iterator"),
        (Group.objects.all()[:5], dict, "sliced"),
    ],
    ids=["no dict", "unstorable", "iterator", "sliced"],
)
def test_misuse_is_a_clear_error(source, work, error):
    run = ran(batch(source, work))
    assert (run.state, run.attempt) == ("failed", 1)
    assert error in run.error


def test_csv_has_every_column_and_no_formula_while_jsonl_is_exact():
    rows = [{"a": "=1+1", "b": "-33.9"}, {"c": "line\u2028break\n", "a": "@x"}]
    export = Export(ran(batch(rows, dict, size=1)))

    assert "".join(export.as_csv()) == "a,b,c\r\n'=1+1,-33.9,\r\n'@x,,\"line\u2028break\n\"\r\n"
    assert list(export.rows()) == rows
