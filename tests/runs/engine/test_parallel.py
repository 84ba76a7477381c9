"""`run.parallel`, in the test's own process. Kills and real deadlines are in tests/crash."""

import asyncio
import logging
import threading
import time
from collections import Counter
from datetime import timedelta
from functools import partial

import pytest
from django.contrib.auth.models import Group
from django.db import connection, connections, transaction

from ledger.base import clock
from ledger.base.reasons import Reason
from runs import logs
from runs.engine import Fatal, Limit, RetryLater, agent, parallel
from runs.engine.executor import execute
from runs.engine.step_call import StepCall
from runs.engine.watch import Watch
from runs.llm import ask
from runs.models import Run, Step
from runs.operations import control
from runs.testing import CrashTestFailed, crash_test
from runs.testing.trial import Trial
from tests.support.inline import claim, finish, ran, resumed, started
from tests.support.model import prompt_of
from tests.support.time import skip
from tests.support.waiting import fresh, until

pytestmark = pytest.mark.usefixtures("database")


class Calls(Counter):
    """Counts each call. It raises its errors in turn, and then returns its name."""

    def of(self, **errors):
        return {name: partial(self.call, name, each) for name, each in errors.items()}

    def call(self, name, errors):
        self[name] += 1
        if self[name] <= len(errors):
            raise errors[self[name] - 1]
        return name


def steps(*columns):
    rows = Step.objects.values_list("name", *columns)
    return {name: rest[0] if len(rest) == 1 else tuple(rest) for name, *rest in rows}


def is_saved(name):
    return until(Step.objects.filter(name=name, state="done").exists, f"{name} to be saved", 10)


def test_calls_overlap_up_to_the_concurrency_and_come_back_in_order():
    together, going, most = threading.Barrier(3, timeout=10), set(), []

    def call(number):
        going.add(number)
        together.wait()
        most.append(len(going))
        together.wait()
        going.remove(number)
        return (number,)

    calls = {f"n{number}": partial(call, number) for number in reversed(range(9))}
    run = ran(lambda run: [list(run.parallel(calls, concurrency=3).items()), run.parallel({})])

    assert run.result == [[[f"n{n}", [n]] for n in reversed(range(9))], {}]
    assert (max(most), run.steps_done) == (3, 9)


def test_each_is_saved_as_it_finishes_and_may_be_async():
    async def quick():
        await asyncio.sleep(0)
        return await Group.objects.acount()

    run = ran(lambda run: run.parallel({"slow": partial(is_saved, "quick"), "quick": quick}))

    assert run.result == {"slow": True, "quick": 0}


@pytest.mark.parametrize("first", ["step", "parallel"])
def test_a_run_resumes_whichever_way_its_steps_were_saved(first):
    calls, ways = Calls(), ["parallel" if first == "step" else "step", first]

    def changing(run):
        functions = calls.of(a=[], b=[Fatal("no")])
        if ways.pop() == "step":
            return {name: run.step(name, function) for name, function in functions.items()}
        return run.parallel(functions)

    assert resumed(ran(changing)).result == {"a": "a", "b": "b"}
    assert calls == {"a": 1, "b": 2}


def test_each_has_its_own_tries_and_resume_tries_only_those_that_failed():
    calls = Calls()
    functions = calls.of(down=[OSError("down")] * 3, gone=[Fatal("gone")], flaky=[OSError()], ok=[])
    run = ran(lambda run: run.parallel(functions, retries=2, concurrency=1))

    assert (run.state, run.reason, run.step_name) == ("failed", "step_failed", "down")
    assert "OSError: down" in run.traceback
    assert calls == {"down": 3, "gone": 1, "flaky": 2, "ok": 1}
    assert steps("state", "failures", "error") == {
        "down": ("failed", 3, "down"),
        "gone": ("failed", 1, "gone"),
        "flaky": ("done", 1, ""),
        "ok": ("done", 0, ""),
    }
    assert resumed(run).state == "succeeded"
    assert calls == {"down": 4, "gone": 2, "flaky": 2, "ok": 1}


def test_each_retry_comes_at_its_own_time_and_a_failure_keeps_its_traceback():
    calls = Calls()
    functions = calls.of(
        hour=[RetryLater("busy", 3600)], gone=[Fatal("gone")], minute=[RetryLater("soon", 60)]
    )
    run = ran(lambda run: run.parallel(functions))
    assert (run.state, run.reason, run.step_name) == ("waiting", "retry", "minute")
    assert 50 < (run.due_at - clock.now()).total_seconds() <= 60

    skip(seconds=60)
    assert (finish(run).step_name, calls) == ("hour", {"hour": 1, "gone": 1, "minute": 2})
    assert 3500 < (fresh(run).due_at - clock.now()).total_seconds() <= 3540

    skip(hours=1)
    run = finish(run)
    assert (run.state, run.step_name, run.error) == ("failed", "gone", "gone")
    assert "in call" in run.traceback
    assert calls == {"hour": 2, "gone": 1, "minute": 2}


def test_pause_and_resume_dont_shorten_a_wait():
    calls = Calls()
    run = ran(lambda run: run.parallel(calls.of(busy=[RetryLater("busy", 3600)])))
    control.pause(run.pk, "operator")

    assert (resumed(run).due_at, calls) == (run.due_at, {"busy": 1})


def test_a_retry_that_is_due_doesnt_wait_for_a_slow_sibling(settings):
    settings.CHECKPOINTS_RETRY_SECONDS = 0.05
    functions = {"slow": partial(is_saved, "flaky"), **Calls().of(flaky=[OSError()])}

    assert ran(lambda run: run.parallel(functions, retries=1)).attempt == 1
    assert steps("failures") == {"slow": 0, "flaky": 1}


def test_the_fallback_gets_the_name_and_the_last_error_and_hides_no_mistake():
    async def fallback(name, error):
        return {"down": f"{name}: {error}"}[name]

    functions = Calls().of(down=[OSError("one"), OSError("two")], worse=[Fatal("no")] * 2)
    run = ran(lambda run: run.parallel({**functions, "odd": object}, retries=1, fallback=fallback))

    assert run.steps.get(name="down").checkpoints.get().value == "down: two"
    found = steps("state", "failures", "error")
    assert found["down"] == ("done", 2, "two")
    assert found["worse"][::2] == ("failed", "KeyError: 'worse'")
    assert found["odd"][:2] == ("failed", 1)


class Stopping(Watch):
    asked = crowded = False

    def stopping(self):
        return self.asked

    def others_are_waiting(self):
        return self.crowded


@pytest.mark.parametrize(
    ("how", "state", "kept"),
    [
        ("pause", "paused", 2),
        ("sigterm", "queued", 2),
        ("slice", "queued", 2),
        ("cancel", "cancelled", 0),
        ("lost lease", "running", 0),
    ],
)
def test_a_stop_launches_nothing_more_and_keeps_what_the_fence_allows(how, state, kept, settings):
    settings.CHECKPOINTS_SLICE_SECONDS = 0
    watch, together, ended = Stopping(), threading.Barrier(2, timeout=10), []

    def first():
        together.wait()
        {
            "pause": lambda: control.pause(run.pk, "operator"),
            "sigterm": lambda: setattr(watch, "asked", True),
            "slice": lambda: setattr(watch, "crowded", True),
            "cancel": lambda: control.cancel(run.pk, "operator"),
            "lost lease": lambda: Run.objects.update(attempt=2),
        }[how]()
        together.wait()

    def second():
        together.wait()
        together.wait()
        time.sleep(0.05)  # it is still in flight when the stop is seen
        ended.append("second")

    calls = {"first": first, "second": second, "third": partial(ended.append, "third")}
    run = started(lambda run: run.parallel(calls, concurrency=2))
    execute(claim(), watch)

    assert (fresh(run).state, len(steps("state")), ended) == (state, kept, ["second"])


def test_a_limit_spaces_the_calls():
    calls = dict.fromkeys("abcde", time.monotonic)
    times = ran(lambda run: run.parallel(calls, limit=Limit("api", 10))).result

    assert times["e"] - times["a"] > 0.3


def test_a_limit_that_parks_the_run_first_lets_the_calls_in_flight_be_saved(monkeypatch):
    limit, asked, parked = Limit("api", 5), [], threading.Event()

    def wait_for_a_place(step_call):
        asked.append((step_call.name, step_call.limit, threading.current_thread()))
        if step_call.name == "b":
            parked.set()
            stop = step_call.stop(Reason.LIMIT, "")
            stop.delay = timedelta(hours=1)
            raise stop

    monkeypatch.setattr(StepCall, "wait_for_a_place", wait_for_a_place)
    run = ran(lambda run: run.parallel({"a": parked.wait, "b": int, "c": int}, limit=limit))

    assert asked == [(name, limit, threading.current_thread()) for name in "ab"]
    assert (run.reason, steps("state")) == ("limit", {"a": "done", "b": "waiting"})


def test_calls_keep_their_log_context_and_their_model_usage(model):
    model.script = prompt_of
    together = threading.Barrier(2, timeout=10)

    def call(run, word):
        ask(run, "Repeat it.", word)
        run.note(f"Asked for {word}.")
        together.wait()
        return logs.about(logging.makeLogRecord({}))

    run = ran(lambda run: run.parallel({word: partial(call, run, word) for word in ("ab", "cd")}))

    assert run.result["cd"] == {"run": str(run.pk), "attempt": 1, "step": "cd"}
    assert {name: said[-2:] for name, said in steps("summary").items()} == {"ab": "ab", "cd": "cd"}
    assert (run.turns, run.events.filter(kind="note").count()) == (2, 2)


def test_threads_leave_no_connection_and_no_transaction():
    used, before = [], set(threading.enumerate())

    def query(leave_open):
        used.append(connections["default"])
        transaction.set_autocommit(not leave_open)
        Group.objects.create(name=str(leave_open))

    run = ran(lambda run: run.parallel({"a": partial(query, False), "b": partial(query, True)}))

    assert (run.reason, run.step_name) == ("agent_error", "b")
    assert "left a transaction open" in run.error
    assert [each.connection for each in used] == [None, None]
    assert [group.name for group in Group.objects.all()] == ["False"]
    until(lambda: set(threading.enumerate()) <= before, "the threads to end", 5)


@pytest.mark.parametrize(
    "inner", [lambda run: run.step("in", int), lambda run: run.parallel({"in": int})]
)
def test_run_inside_a_call_is_an_error_even_if_it_is_swallowed(inner):
    tried = threading.Event()

    def nests(run):
        with pytest.raises(BaseException):  # noqa: B017, PT011
            inner(run)
        tried.set()

    run = ran(lambda run: run.parallel({"fine": tried.wait, "outer": partial(nests, run)}))

    assert run.error == "The step 'in' was called inside the step 'outer'. Steps can't be nested."
    assert steps("state") == {"fine": "done"}


@pytest.mark.parametrize(
    ("more", "options", "error"),
    [
        ({"": int}, {}, "must have 1 to 500 characters"),
        ({7: int}, {}, "must be a string, not int"),
        ({"before": int}, {}, "is used twice"),
        ({"b": 3}, {}, "'b' must be a function, not int"),
        ({}, {"fallback": "none"}, "fallback must be a function"),
        ({}, {"concurrency": 257}, "at most 256"),
        ({}, {"concurrency": 0}, "1 or more"),
        (dict.fromkeys(map(str, range(10_000)), int), {}, "at most 10,000 calls, not 10,001"),
        (None, {}, "takes a dict of functions, not list"),
    ],
)
def test_a_mistake_is_refused_before_any_call(more, options, error):
    calls = Calls()
    functions = [int] if more is None else calls.of(a=[]) | more
    run = ran(lambda run: [run.step("before", int), run.parallel(functions, **options)])

    assert (run.reason, calls) == ("agent_error", {})
    assert error in run.error


def test_statements_are_linear_in_the_calls_and_many_retries_share_a_wake_up(monkeypatch):
    monkeypatch.setattr(parallel, "SLACK_SECONDS_A_CALL", 10)

    def statements(count):
        errors = {f"n{n}": [RetryLater("busy", 60 + n)] for n in range(count)}
        functions, made = Calls().of(**errors), []
        with connection.execute_wrapper(lambda do, *args: made.append(1) or do(*args)):
            run = ran(lambda run: len(run.parallel(functions)))
            assert (run.due_at - clock.now()).total_seconds() > 55 + count
            skip(minutes=5)
            assert finish(run).result == count
        return len(made)

    assert statements(40) <= 4 * statements(10)


def test_crash_test_crashes_on_each_side_of_each_call_and_sees_what_calls_carry(monkeypatch):
    seen, boundary = [], Trial.boundary
    monkeypatch.setattr(Trial, "boundary", lambda *args: (seen.append(args[1]), boundary(*args)))
    agent("at-once")(lambda run: run.parallel({"a": int, "b": str}))
    agent("careless")(lambda run: list(run.parallel({"a": partial(str, time.time_ns())})))

    assert crash_test("at-once") == {"a": 0, "b": ""}
    for name in "ab":
        assert f"before the step '{name}'" in seen
        assert f"after the step '{name}', before it is saved" in seen
    with pytest.raises(CrashTestFailed, match="another path"):
        crash_test("careless")
