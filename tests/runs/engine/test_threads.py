"""Many attempts at once, each on a thread of one process."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from runs import logs
from runs.engine.executor import execute
from runs.engine.watch import Watch
from tests.support.inline import claim, ran, started
from tests.support.threads import at_once
from tests.support.waiting import fresh

pytestmark = pytest.mark.usefixtures("database")


def where():
    return logs.about(logging.makeLogRecord({}))


def together(function, count):
    runs = [started(function) for _ in range(count)]
    assert at_once(count, lambda: execute(claim(), Watch())) == [None] * count
    return [fresh(run) for run in runs]


def test_each_attempt_logs_its_own_run():
    all_inside, seen = threading.Barrier(4, timeout=20), {}

    def look(run):
        all_inside.wait()
        seen.setdefault(run.id, []).append(where())
        all_inside.wait()
        return {}

    def function(run):
        run.step(f"step {run.id}", look, run)
        run.shards("batch", [1], lambda _: look(run), concurrency=2)

    for run in together(function, 4):
        own = {"run": str(run.id), "attempt": 1}
        assert seen[run.id] == [own | {"step": f"step {run.id}"}, own | {"step": "batch"}]
    assert where() == {}


def test_a_steps_own_thread_logs_the_run_that_has_the_process_to_itself():
    with ThreadPoolExecutor(1) as pool:
        run = ran(lambda run: run.step("a", lambda: pool.submit(where).result()))

        assert run.result == {"run": str(run.id), "attempt": 1, "step": "a"}
        assert pool.submit(where).result() == {}
