"""`runs.engine` and `runs.testing`."""

import gzip
import threading
import uuid
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import openpyxl
import pytest
from django.contrib.auth.models import User
from django.db import transaction

from ledger.actions import action
from runs.engine import Fatal, InvalidInput, Reject, RetryLater, RunContext, Upload, agent, start
from runs.testing import CrashTestFailed, crash_test
from tests.upgrade.interface_0_1_0.using import declared, finished, has, ran, unique

pytestmark = pytest.mark.usefixtures("database")


def failing(tries, error):
    def fail(*_):
        tries.append(1)
        raise error

    return fail


def test_start_gives_the_run_and_the_agent_its_context():
    @agent("pinned")
    def pinned(run: RunContext, day: date, count: int):
        return [isinstance(run, RunContext), str(run.id), run.key, day.year, count]

    given = {"day": "2030-01-02", "count": 12}
    run = start(agent="pinned", key="k", input=given, file=None)
    assert (run.agent, run.key, run.state, run.input) == ("pinned", "k", "queued", given)
    assert (run.result, bool(run.error)) == (None, False)

    assert (finished(run).state, run.result) == ("succeeded", [True, str(run.id), "k", 2030, 12])
    assert start("pinned", key="k", input=given).id == run.id
    for key, count in [("k", 13), ("other", "12")]:
        with pytest.raises(InvalidInput):
            start("pinned", key=key, input={**given, "count": count})


def test_a_run_commits_with_the_callers_transaction(command):
    name = declared(lambda run: 1)
    with transaction.atomic():
        kept = start(name)
    with transaction.atomic():
        dropped = start(name)
        transaction.set_rollback(True)
    listed = command("list")
    assert (str(kept.id) in listed, str(dropped.id) in listed) == (True, False)


@pytest.mark.parametrize("steps", [4, lambda count: count * 2])
def test_an_agents_title_steps_and_queue(steps, show, api):
    @agent(name="pinned", queue="pinned-queue", title="Count {count}", steps=steps)
    def pinned(run, count: int):
        return count

    shown = show(start("pinned", input={"count": 2}).id)
    assert (shown["title"], shown["progress"]["total"]) == ("Count 2", 4)
    assert 'checkpoints_queue_runs{queue="pinned-queue"} 1' in api.get("/metrics").text


def test_a_plan_may_refuse_a_file_and_an_upload_describes_it(file, tmp_path):
    def plan(records):
        if "country" not in records.columns:
            raise ValueError("it has no countries")
        return {"country": "Counted"}

    @agent("pinned", plan=plan)
    def pinned(run, records: Upload):
        return [records.name, list(records.columns), len(records)]

    assert finished(start("pinned", file=str(file))).result == ["in.csv", ["id", "country"], 3]
    (tmp_path / "other.csv").write_text("id\n1\n")
    with pytest.raises(InvalidInput, match="it has no countries"):
        start("pinned", file=tmp_path / "other.csv")


@pytest.mark.parametrize(
    ("of_agent", "of_step", "error", "expected"),
    [
        ({}, {}, OSError("down"), 4),
        ({"retries": 1}, {}, OSError("down"), 2),
        ({"retries": 1}, {"retries": 2, "timeout": timedelta(minutes=1)}, OSError("down"), 3),
        ({}, {"retries": None, "timeout": None, "fallback": None}, Fatal("down"), 1),
        ({}, {"timeout": 60}, RetryLater("down"), 13),
        ({}, {"retries": 0}, RetryLater(reason="down", seconds=0), 1),
    ],
)
def test_how_often_a_step_is_tried(of_agent, of_step, error, expected):
    tries = []
    run = ran(lambda run: run.step("call", failing(tries, error), **of_step), **of_agent)
    assert (run.state, len(tries), "down" in run.error) == ("failed", expected, True)


def test_retry_later_waits_and_a_fallback_is_saved():
    tries = []
    run = ran(lambda run: run.step("call", failing(tries, RetryLater("busy", seconds=3600))))
    assert (run.state, len(tries)) == ("waiting", 1)
    assert ran(lambda run: run.step("call", failing([], OSError("x")), fallback=str)).result == "x"


def test_a_step_keeps_its_types_and_is_not_repeated_after_a_halt(resumed, api):
    moment = datetime(2030, 1, 2, tzinfo=UTC)
    values = [Decimal("1.10"), moment.date(), moment, uuid.uuid4(), b"\xff", {"a": [1.5, None]}]
    calls = []

    def read(*given):
        calls.append(1)
        return given

    def halting(run):
        saved = run.step("read", read, *values)
        run.note(text="Read it.")
        run.halt(name="look", reason="someone must look")
        return saved

    run = ran(halting)
    assert (run.state, "someone must look" in run.error) == ("failed", True)
    assert (resumed(run).result, calls) == (values, [1])
    thread = api.get(f"/api/runs/{run.id}/notes").json()["items"]
    assert [note["text"] for note in thread].count("Read it.") == 1


def test_shards_save_by_size_and_have_their_own_retries(resumed, exported):
    seen, broken = [], [True]

    def work(number):
        seen.append(number)
        if number == 2:
            raise Reject("it is two")
        if number == 3 and broken:
            raise OSError("down")
        return {"double": number * 2}

    def batch(run):
        totals = run.shards("all", [1, 2, 3], work, size=2, retries=1, timeout=timedelta(hours=1))
        return [totals.done, totals.rejected]

    run = ran(batch)
    assert (run.state, seen) == ("failed", [1, 2, 3, 3])
    broken.clear()
    assert (resumed(run).result, seen[4:]) == ([2, 1], [3])
    assert exported(run.id) == [{"double": 2}, {"double": 6}]
    has(exported(run.id, "--rejected")[0], record_number=2, reason="it is two")


def test_shards_take_a_queryset_and_work_in_threads(exported):
    for name in "ba":
        User.objects.create(username=name)
    both = threading.Barrier(2, timeout=30)

    def work(user):
        both.wait()
        return {"name": user.username}

    people = User.objects.order_by("username")
    run = ran(lambda run: run.shards("all", people, work, concurrency=2, retries=0).done)
    assert exported(run.id) == [{"name": "b"}, {"name": "a"}]


def test_each_format_of_file_is_read(tmp_path, exported):
    @agent("pinned")
    def pinned(run, file: Upload):
        run.shards("all", file, dict)

    texts = [f"id{mark}name\n007{mark}Zoé\n" for mark in ",;\t|"]
    texts += ["sep=;\nid;name\n007;Zoé\n", '{"id": "007", "name": "Zoé"}\n']
    contents = [text.encode() for text in texts]
    contents += [texts[0].encode("utf-16"), gzip.compress(contents[0])]
    book = openpyxl.Workbook()
    book.active.append(["id", "name"])
    book.active.append(["007", "Zoé"])
    book.save(path := tmp_path / "records")
    for content in [*contents, path.read_bytes()]:
        path.write_bytes(content)
        assert exported(finished(start("pinned", file=path)).id) == [{"id": "007", "name": "Zoé"}]


def test_the_crash_test_takes_each_option(file):
    sent, resets, crashes = [], [], []

    @action(unique())
    def send(call):
        sent.append(call.subject)
        return f"sent-{len(sent)}"

    @agent("pinned")
    def pinned(run, file: Upload, subject: str):
        run.effect(send, subject)
        return run.shards("all", file, dict).done

    given = {"input": {"subject": "a"}, "file": file, "max_crashes": 2}
    assert (crash_test(agent="pinned", **given), sent) == (2, [])
    hooks = {"reset": lambda: resets.append(1), "on_crash": lambda: crashes.append(1)}
    assert crash_test("pinned", **given, **hooks, effects=lambda: sent) == 2
    assert len(sent) == len(resets) > len(crashes) == 2


def test_the_crash_test_fails_an_agent_that_takes_another_path():
    with pytest.raises(CrashTestFailed):
        crash_test(declared(lambda run: run.step(uuid.uuid4().hex, int)))
