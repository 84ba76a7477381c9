import sys
import threading
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from enum import StrEnum
from itertools import pairwise
from types import SimpleNamespace

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from ledger.base import clock
from runs.engine import Fatal, attempt, leases
from runs.engine.executor import execute
from runs.engine.watch import Watch
from runs.models import Checkpoint, Run
from runs.operations import control
from tests.support.inline import claim, finish, ran, resumed, started
from tests.support.waiting import fresh

pytestmark = pytest.mark.usefixtures("database")


def fails(error):
    def fail(*_):
        raise error

    return fail


def test_resume_skips_what_is_saved_and_really_tries_what_failed():
    calls, broken = [], [True]

    def work(name):
        calls.append(name)
        if name == "b" and broken:
            raise OSError("the disk is full")
        return name.upper()

    run = ran(lambda run: [run.step(name, work, name) for name in "abc"], retries=2)
    assert (run.state, run.step_name, run.error) == ("failed", "b", "the disk is full")
    assert "OSError" in run.traceback
    assert calls == list("abbb")

    assert resumed(run).state == "failed"  # with all its tries anew
    broken.clear()
    run = resumed(run)

    assert (run.result, run.error, run.steps_done) == (list("ABC"), "", 3)
    assert calls == list("abbbbbbbc")


def test_steps_are_found_by_name_when_the_code_reorders_them():
    names, calls = ["a", "b", "stop"], []

    def work(name):
        calls.append(name)
        return name if name != "stop" else 1 / 0

    run = ran(lambda run: [run.step(name, work, name) for name in names], retries=0)
    names[:] = ["new", "b", "a"]

    assert resumed(run).result == ["new", "b", "a"]
    assert calls == ["a", "b", "stop", "new"]


def test_the_first_execution_and_a_replay_see_the_same_value():
    seen = []

    def agent(run):
        seen.append(run.step("value", lambda: {"pair": (1, Decimal("1.10")), "odd": "\0\ud800é"}))
        run.step("second time", lambda: seen[1])

    assert ran(agent).state == "succeeded"
    assert seen == [{"pair": [1, Decimal("1.10")], "odd": "\0\ud800é"}] * 2


def test_a_value_that_cannot_be_stored_fails_at_once_with_its_path_and_type():
    run = ran(lambda run: run.step("a", lambda: {"rows": [1, {2}]}, fallback=str))
    assert run.error == "its value['rows'][1] is of type set, which can't be stored"
    assert run.attempt == 1
    assert "of type object" in ran(lambda run: object()).error


def test_any_string_survives_in_an_error_and_secrets_do_not():
    error = Fatal("\0 \ud800 é at https://me:hunter2@db.example/x?token=abc123")
    run = ran(lambda run: run.step("a", fails(error)))
    assert run.error == "\\x00 \\ud800 é at https://[redacted]@db.example/x?token=[redacted]"
    stored = [run.traceback, run.steps.get().error, run.events.get().detail]
    assert not any("hunter2" in text or "abc123" in text for text in stored)


def test_waits_between_tries_grow_and_hold_no_worker(settings):
    settings.CHECKPOINTS_RETRY_SECONDS = 10
    run, waits = started(lambda run: run.step("a", fails(OSError()))), []
    while (run := finish(run)).state == "waiting":
        assert run.worker == ""
        waits.append((run.due_at - run.changed_at).total_seconds())
        Run.objects.update(due_at=run.changed_at)
    assert len(waits) == 3
    assert 5 <= waits[0] <= 10
    assert all(first <= second for first, second in pairwise(waits))
    assert 20 <= waits[2] <= 40


def test_the_fallback_is_saved_once_the_tries_are_spent():
    run = ran(lambda run: run.step("a", fails(OSError("down")), retries=1, fallback=str))
    assert (run.result, run.attempt, run.steps.get().failures) == ("down", 2, 2)


def test_sys_exit_in_a_step_fails_the_step_and_not_the_worker():
    assert ran(lambda run: run.step("a", sys.exit, 3), retries=0).error == "SystemExit: 3"


@pytest.mark.parametrize("caught", [Exception, BaseException])
def test_catching_a_failed_step_gains_nothing(caught):
    calls = []

    def agent(run):
        try:
            run.step("a", fails(Fatal("no")))
        except caught:
            with suppress(caught):
                run.step("another way", calls.append, 1)
        return "fine"

    run = ran(agent)
    assert (run.state, run.error, calls) == ("failed", "no", [])


def twice(run):
    run.step("a", int), run.step("a", int)


def nested(run):
    def outer():
        with suppress(BaseException):
            run.step("b", int)

    run.step("a", outer)


def in_a_transaction(run):
    with transaction.atomic():
        run.step("a", int)


def on_a_thread(run):
    def call():
        with suppress(BaseException):
            run.step("a", int)

    (thread := threading.Thread(target=call)).start()
    thread.join()


@pytest.mark.parametrize(
    ("agent", "error", "saved"),
    [
        (twice, "'a' is used twice", 1),
        (nested, "'b' was called inside the step 'a'", 0),
        (in_a_transaction, "inside a transaction", 0),
        (on_a_thread, "from another thread", 0),
        (lambda run: run.step(7, int), "name must be a string, not int", 0),
        (lambda run: run.step("a\0", int), "can't hold NUL", 0),
        (lambda run: run.step("a", int, timeout="1"), "timeout must be", 0),
    ],
)
def test_misuse_is_a_clear_error(agent, error, saved):
    run = ran(agent)
    assert (run.state, run.attempt, run.steps_done) == ("failed", 1, saved)
    assert error in run.error


def test_an_attempt_that_lost_its_lease_writes_nothing():
    def lose_the_lease():
        Run.objects.update(lease_until=clock.now() - timedelta(seconds=1))
        leases.reap_expired()
        claim()

    for agent in (
        lambda run: run.step("checkpoint", lose_the_lease),
        lambda run: run.step("failure", lambda: lose_the_lease() + 1),
        lambda run: run.shards("shard", [1], lambda _: lose_the_lease() or {}),
        lambda run: lose_the_lease(),
    ):
        run = started(agent)
        execute(claim(), Watch())
        assert (fresh(run).state, fresh(run).attempt, run.steps.count()) == ("running", 2, 0)
        control.cancel(run.pk, "operator")
        run.delete()


def test_a_checkpoint_is_committed_before_the_next_step_and_no_transaction_is_open():
    def count_from_another_connection():
        assert not connection.in_atomic_block
        other = connection.copy()
        with other.cursor() as cursor:
            cursor.execute("SELECT count(*) FROM runs_checkpoint")
            (count,) = cursor.fetchone()
        other.close()
        return count

    run = ran(lambda run: [run.step(name, count_from_another_connection) for name in "abc"])
    assert run.result == [0, 1, 2]


def test_replay_reads_any_number_of_steps_in_one_query():
    def agent(run):
        for number in range(200):
            run.step(str(number), int)
        if not run_once:
            run_once.append(True)
            raise RuntimeError

    run_once = []
    run = ran(agent)
    control.resume(run.pk, "operator")
    claimed = claim()

    with CaptureQueriesContext(connection) as queries:
        execute(claimed, Watch())

    assert [query["sql"].split()[0] for query in queries] == ["SELECT", "UPDATE"]
    assert (fresh(run).state, Checkpoint.objects.count()) == ("succeeded", 200)


def test_a_checkpoint_renews_the_lease():
    def agent(run):
        Run.objects.update(lease_until=clock.now())
        run.step("one", int)
        return Run.objects.get().is_stalled(clock.now())

    assert ran(agent).result is False


def test_the_time_spent_replaying_does_not_use_up_the_slice(settings, monkeypatch):
    class Crowded(Watch):
        def others_are_waiting(self):
            return True

    def agent(run):
        elapsed[0] += 100
        for number in range(3):
            run.step(str(number), int)

    elapsed = [0]
    monkeypatch.setattr(attempt, "time", SimpleNamespace(monotonic=lambda: elapsed[0]))
    run = started(agent)
    execute(claim(), Crowded())

    assert fresh(run).state == "succeeded"


def test_a_note_is_added_once_and_a_halt_lets_a_resume_past():
    def agent(run):
        run.note("Before")
        run.halt("approval", "it needs a look")
        run.step("noting", run.note, "After")

    run = ran(agent)
    assert (run.state, run.error) == ("failed", "it needs a look")

    assert resumed(run).state == "succeeded"
    assert [note.detail for note in run.events.filter(kind="note").order_by("pk")] == [
        "Before",
        "After",
    ]


def test_a_step_named_by_an_enum_is_replayed_too():
    names, calls = StrEnum("Names", ["first"]), []
    run = ran(lambda run: (run.step(names.first, calls.append, 1), run.halt("halt", "no")))
    assert (resumed(run).state, calls) == ("succeeded", [1])
