"""What a step logs is kept with its own try, and nowhere else."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from itertools import count

import pytest
from django.db import OperationalError, connection
from django.test.utils import CaptureQueriesContext

from ledger.actions import action
from runs.engine import Fatal, Limit, parallel, start
from runs.engine.executor import execute
from runs.engine.watch import Watch
from runs.models import Step, Try
from tests.support.inline import claim, ran, resumed, started
from tests.support.step_logs import lines_of, log, saved, tried
from tests.support.threads import at_once

pytestmark = pytest.mark.usefixtures("database")


def failing(times):
    tries = count(1)

    def call():
        log.info("try %d", number := next(tries))
        if number <= times:
            raise ValueError(f"error {number}")

    return call


@pytest.mark.both_databases
def test_each_try_keeps_its_own_lines_and_a_replay_adds_none():
    flaky = failing(2)

    def steps(run):
        log.info("between steps")
        run.step("first", log.info, "once")
        run.step("silent", int)
        run.step("flaky", flaky)

    run = ran(steps)

    assert saved(run) == {"first": [["once"]], "silent": [[]], "flaky": [["try 3"]]}
    assert tried(run) == [("failed", "error 1", ["try 1"]), ("failed", "error 2", ["try 2"])]
    first, second = Try.objects.order_by("number")
    assert (first.attempt, second.attempt) == (1, 2)
    assert "raise ValueError" in first.traceback
    assert first.step.started_at < first.ended_at < second.ended_at


@pytest.mark.both_databases
@pytest.mark.parametrize("kind", ["step", "effect", "transaction", "shards", "parallel"])
def test_lines_cost_a_step_that_succeeds_no_statement_and_no_commit(kind):
    def statements(say):
        send = action(f"logs-{kind}-{say.__name__}")(lambda call: say("said") or "id")
        calls = {
            "step": lambda run: run.step("it", say, "said"),
            "effect": lambda run: run.effect(send, "1"),
            "transaction": lambda run: run.transaction("it", say, "said"),
            "shards": lambda run: run.shards("it", [1], lambda _: say("said") or {}),
            "parallel": lambda run: run.parallel({"it": partial(say, "said")}),
        }
        run, seen = started(lambda run: calls[kind](run) and None), []
        taken = claim()
        if connection.vendor == "sqlite":  # this sees every statement, and each COMMIT
            connection.connection.set_trace_callback(seen.append)
        with CaptureQueriesContext(connection) as queries:
            execute(taken, Watch())
        if connection.vendor == "sqlite":
            connection.connection.set_trace_callback(None)
        return [each.split()[0] for each in seen or (q["sql"] for q in queries)], saved(run)

    statements(log.warning)  # the first reads what later ones remember
    (silent, nothing), (logging_, kept) = statements(log.debug), statements(log.info)

    assert (list(nothing.values()), list(kept.values())) == ([[[]]], [[["said"]]])
    assert silent
    assert logging_ == silent


def test_a_fallback_keeps_the_lines_of_the_try_that_it_stands_in_for():
    def instead(error):
        log.info("instead")

    run = ran(lambda run: run.step("it", failing(9), retries=0, fallback=instead))
    assert saved(run) == {"it": [["try 1", "instead"]]}


@pytest.mark.both_databases
def test_an_effect_keeps_what_its_send_and_its_lookup_log():
    @action("logs-unanswered")
    def send(call):
        log.info("sending")
        raise TimeoutError("no answer")

    @send.lookup
    def find(call):
        log.info("looking")
        return "id"

    run = ran(lambda run: run.effect(send, "1").confirmation_id)

    assert run.state == "succeeded"
    assert [lines for _, _, lines in tried(run)] == [["sending"]]
    assert saved(run) == {"logs-unanswered:1": [["looking"]]}


def test_the_lines_before_a_block_are_kept():
    @action("logs-blocked")
    def send(call):
        log.info("sending")
        raise TimeoutError("no answer")

    run = ran(lambda run: run.effect(send, "1"))

    assert run.state == "blocked"
    assert [lines for _, _, lines in tried(run)] == [["sending"]]


@pytest.mark.parametrize("kind", ["step", "transaction", "parallel"])
def test_the_lines_before_a_mistake_that_stops_the_run_are_kept(kind):
    def steps(run):
        def nests():
            log.info("before")
            run.step("inner", int)

        run.parallel({"it": nests}) if kind == "parallel" else getattr(run, kind)("it", nests)

    run = ran(steps)

    assert tried(run) == [("failed", run.error, ["before"])]
    assert tried(resumed(run)) == [("failed", run.error, ["before"])] * 2


def test_parallel_calls_keep_their_own_lines_sync_or_async():
    together = threading.Barrier(3, timeout=20)

    def plain(name):
        together.wait()
        log.info(name)

    async def awaited():
        await asyncio.to_thread(plain, "on a thread")
        await asyncio.create_task(in_a_task())

    async def in_a_task():
        log.info("in a task")

    calls = {"a": partial(plain, "a"), "b": partial(plain, "b"), "c": awaited, "d": failing(1)}
    run = ran(lambda run: run.parallel(calls))

    assert saved(run) == {
        "a": [["a"]],
        "b": [["b"]],
        "c": [["on a thread", "in a task"]],
        "d": [["try 2"]],
    }
    assert tried(run) == [("failed", "error 1", ["try 1"])]


def test_a_parallel_try_whose_commit_stood_unheard_is_written_once(monkeypatch):
    write, calls = parallel.Parallel._write_the_try, count()

    def unheard(*arguments):
        write(*arguments)
        if next(calls) % 2 == 0:
            connection.close()
            raise OperationalError("the connection was lost")

    monkeypatch.setattr(parallel.Parallel, "_write_the_try", unheard)
    flaky = failing(2)

    run = ran(lambda run: run.parallel({"it": flaky}))

    assert [lines for _, _, lines in tried(run)] == [["try 1"], ["try 2"]]


@pytest.mark.both_databases
def test_runs_that_share_a_process_and_its_loop_keep_their_own_lines():
    together, pool = threading.Barrier(4, timeout=20), ThreadPoolExecutor(1)

    def steps(run):
        def plain():
            together.wait()
            log.info("plain %s", run.id)
            pool.submit(log.info, "nobody's").result()
            pool.submit(copy_context().run, log.info, "pooled %s", run.id).result()
            together.wait()

        async def awaited():
            await asyncio.to_thread(together.wait)
            log.info("awaited %s", run.id)
            await asyncio.to_thread(together.wait)

        run.step("plain", plain)
        run.step("awaited", awaited)

    first = started(steps, threaded=True)
    runs = [first, *(start(first.agent) for _ in range(3))]
    claims = [claim() for _ in runs]
    with pool:
        assert at_once(4, lambda: execute(claims.pop(), Watch())) == [None] * 4

    for run in runs:
        assert saved(run) == {
            "plain": [[f"plain {run.pk}", f"pooled {run.pk}"]],
            "awaited": [[f"awaited {run.pk}"]],
        }


def test_a_thread_logs_to_the_step_that_started_it_and_to_no_later_one():
    def on_a_thread(function, *arguments):
        thread = threading.Thread(target=function, args=arguments)
        thread.start()
        thread.join()

    def late():
        kept.submit(log.info, "late").result()
        kept.submit(on_a_thread, log.info, "from a late one's thread").result()
        on_a_thread(log.info, "its own")

    def steps(run):
        run.step("first", lambda: kept.submit(log.info, "in time").result())
        run.step("second", late)

    with ThreadPoolExecutor(1) as kept:
        assert saved(ran(steps)) == {"first": [["in time"]], "second": [["its own"]]}
        assert lines_of(late) == ["its own"]


def test_each_shard_keeps_the_lines_of_its_threads_and_of_its_save():
    broken = {4}

    def work(number):
        log.info("record %d", number)
        if number in broken:
            raise Fatal("down")
        return {}

    def steps(run):
        save = lambda pairs: log.info("saving")  # noqa: E731
        run.shards("all", [1, 2, 3, 4], work, size=2, concurrency=2, save=save)

    run = ran(steps)
    broken.clear()
    run = resumed(run)

    first, second = ["record 1", "record 2"], ["record 3", "record 4"]
    assert [sorted(each) for each in saved(run)["all"]] == [[*first, "saving"], [*second, "saving"]]
    assert [sorted(lines) for _, _, lines in tried(run)] == [second]


def test_a_batch_that_parks_for_its_limit_keeps_each_line_once():
    limit = Limit("logs-slow", 1, per=3600)

    run = ran(lambda run: run.shards("all", [1, 2], lambda n: log.info(n) or {}, limit=limit))

    assert (run.reason, saved(run), tried(run)) == ("limit", {"all": [["1"]]}, [])


def test_of_many_tries_the_first_and_the_last_are_kept():
    flaky = failing(24)

    run = ran(lambda run: run.parallel({"it": flaky}, retries=30))

    numbers = [*range(1, 6), *range(10, 25)]
    assert [lines for _, _, lines in tried(run)] == [[f"try {each}"] for each in numbers]
    assert Step.objects.get().failures == 24
