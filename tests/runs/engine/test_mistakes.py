"""An author's mistake is one clear failure, and does no harm to the next run."""

import asyncio
import os
import sys
import time
from datetime import timedelta
from typing import Annotated

import pytest
from django.contrib.auth.models import Group
from django.db import connection, transaction
from pydantic import AfterValidator

from ledger.actions import NotSent, Refused, action
from ledger.base import clock
from ledger.base.redaction import safe_text
from ledger.models import Entry
from runs.engine import Fatal, Reject, RetryLater, Upload, agent
from runs.engine.executor import execute
from runs.engine.watch import Watch
from runs.models import Rejection, Run
from tests.support.inline import claim, finish, ran, started
from tests.support.waiting import fresh

pytestmark = pytest.mark.usefixtures("database")

# The tests that fork do so on purpose, whatever threads earlier tests have left.
forks = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

PLACES = {
    "agent": lambda run, code: code(),
    "step": lambda run, code: run.step("a", code),
    "fallback": lambda run, code: run.step("a", lambda: 1 / 0, fallback=lambda _: code()),
    "shard": lambda run, code: run.shards("a", [1], lambda _: {"n": code()}).done,
    "thread": lambda run, code: run.shards("a", [1], lambda _: {"n": code()}, concurrency=2).done,
    "action": lambda run, code: vars(run.effect(action("act")(lambda call: code()), "1")),
}
everywhere = pytest.mark.parametrize("place", PLACES)


def ran_in(place, code):
    return ran(lambda run: PLACES[place](run, code), retries=0)


def raising(error):
    def fail(*_):
        raise error

    return fail


def grouped(*errors):
    return raising(BaseExceptionGroup("in a TaskGroup", [BaseExceptionGroup("nested", errors)]))


class Odd(BaseException):
    pass


@everywhere
@pytest.mark.parametrize("kind", [asyncio.CancelledError, Odd])
def test_a_base_exception_fails_the_run_with_its_cause(place, kind):
    run = ran_in(place, raising(kind("why")))

    assert (run.state, run.attempt) == ("blocked" if place == "action" else "failed", 1)
    assert f"{kind.__name__}: why" in run.error
    assert place == "action" or "raise error" in run.traceback


def test_a_plan_that_breaks_on_a_worker_fails_the_run(tmp_path):
    def batch(run, file: Upload): ...

    (tmp_path / "in.csv").write_text("n\n1\n")
    agent("badly-planned", plan=lambda file: {}["missing"])(batch)
    run = started(lambda run: None)
    Run.objects.update(agent="badly-planned", file_path=str(tmp_path / "in.csv"))

    assert (finish(run).state, fresh(run).error) == ("failed", "KeyError: 'missing'")


@pytest.mark.parametrize("kind", [RuntimeError, Odd])
def test_a_validator_that_breaks_before_a_file_is_read_fails_the_run(tmp_path, kind):
    def check(region):
        raise kind("why")

    def batch(run, file: Upload, region: Annotated[str, AfterValidator(check)]): ...

    agent("badly-checked")(batch)
    run, unread = started(lambda run: None), str(tmp_path / "in.csv")
    Run.objects.update(agent="badly-checked", input_json='{"region":"EU"}', file_path=unread)

    run = finish(run)

    assert (run.state, run.attempt) == ("failed", 1)
    assert run.error.endswith("why")
    assert "in check" in run.traceback


def test_ctrl_c_still_ends_a_test():
    with pytest.raises(KeyboardInterrupt):
        ran_in("step", raising(KeyboardInterrupt()))


OPENINGS = {
    "autocommit": lambda: transaction.set_autocommit(False),
    "atomic": lambda: transaction.atomic().__enter__(),
    "begin": lambda: connection.cursor().execute("BEGIN"),
}


@everywhere
@pytest.mark.parametrize("opening", OPENINGS)
def test_a_transaction_that_is_left_open_is_rolled_back(place, opening):
    def code():
        OPENINGS[opening]()
        return Group.objects.create(name="half done").name

    run = ran_in(place, code)

    assert (run.state, run.attempt) == ("failed", 1)
    assert "left a transaction open or autocommit off" in run.error
    assert not Group.objects.exists()
    assert place != "action" or Entry.objects.get().state == "confirmed"
    assert ran_in("step", int).state == "succeeded"


def test_a_step_is_refused_once_the_agent_has_turned_autocommit_off():
    run = ran(lambda run: (transaction.set_autocommit(False), run.step("a", int)))

    assert "was called inside a transaction" in run.error


def test_a_step_inside_asyncio_run_is_refused_before_it_runs():
    calls = []

    async def main(run):
        run.step("a", calls.append, 1)

    run = ran(lambda run: asyncio.run(main(run)))

    assert (run.state, run.attempt, calls) == ("failed", 1, [])
    assert "'a' was called from async code" in run.error


@pytest.mark.parametrize(
    "fail",
    [
        lambda: raising(RetryLater("429", timedelta(minutes=1)))(),
        lambda: grouped(OSError(), RetryLater("soon", 1), RetryLater("429", 60))(),
    ],
)
def test_retry_later_waits_as_long_as_it_asks(fail):
    run = started(lambda run: run.step("a", fail))
    execute(claim(), Watch())

    assert (fresh(run).state, fresh(run).error) == ("waiting", "429")
    assert 50 < (fresh(run).due_at - clock.now()).total_seconds() <= 60


@pytest.mark.parametrize("wait", ["60", None])
def test_a_bad_wait_is_one_failure(wait):
    run = ran(lambda run: run.step("a", lambda: raising(RetryLater("429", wait))()))

    assert (run.state, run.attempt) == ("failed", 1)
    assert run.error.endswith(f"number of seconds, not {wait!r} (429)")


def test_fatal_in_a_group_is_shown_and_honoured():
    run = ran(lambda run: run.step("a", grouped(OSError("down"), Fatal("no such account"))))

    assert (run.state, run.attempt, run.error) == ("failed", 1, "no such account")
    assert "OSError: down" in run.traceback


def test_other_errors_in_a_group_are_shown():
    assert ran_in("step", grouped(OSError("down"), KeyError("a"))).error == "down; KeyError: 'a'"


def test_reject_in_a_group_sets_the_record_aside():
    assert ran_in("shard", grouped(Reject("odd"))).state == "succeeded"
    assert Rejection.objects.get().reason == "odd"


@pytest.mark.parametrize(
    ("errors", "state"),
    [
        ([Refused("no")], "refused"),
        ([NotSent("down"), NotSent("down")], "unsent"),
        ([Refused("no"), TimeoutError()], "unknown"),
    ],
)
def test_a_group_proves_that_nothing_happened_only_if_all_its_errors_do(errors, state):
    ran_in("action", grouped(*errors))

    assert Entry.objects.get().state == state


def test_the_engines_stop_passes_through_a_group():
    def agent(run):
        try:
            run.step("a", raising(Fatal("no")))
        except BaseException as stop:
            grouped(stop, OSError())()

    run = ran(agent)

    assert (run.state, run.step_name, run.error) == ("failed", "a", "no")


@forks
@everywhere
@pytest.mark.parametrize(("ending", "status"), [(str, 0), (sys.exit, 0), (lambda: 1 / 0, 1)])
def test_a_forked_child_ends_as_in_a_script(place, ending, status):
    parent = os.getpid()

    def code():
        connection.ensure_connection()
        inherited = connection.connection
        if child := os.fork():
            return str(statuses.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])))
        if connection.connection is inherited:
            os._exit(98)
        connection.close()
        return ending()

    statuses = []
    try:
        run = ran_in(place, code)
    finally:
        if os.getpid() != parent:
            os._exit(99)

    assert (run.state, run.attempt, statuses) == ("succeeded", 1, [status])


@forks
def test_a_forked_child_cannot_take_a_step():
    def agent(run):
        if child := os.fork():
            return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        run.step("a", int)
        os._exit(99)

    run = ran(agent)

    assert (run.result, run.steps.count()) == (1, 0)


def test_a_huge_error_is_cut_quickly_and_keeps_its_cause():
    def fail():
        raise ValueError(f"the answer was {'a word ' * 3_500_000}with no end") from OSError("down")

    began = time.process_time()
    run = ran_in("step", fail)

    assert time.process_time() - began < 5
    assert run.error.startswith("the answer was")
    assert run.error.endswith("with no end")
    assert "OSError: down" in run.traceback
    assert "in fail" in run.traceback


@pytest.mark.parametrize(
    "secret",
    [
        "https://user:ZZZZZZZZZZZZZZZZ@host",
        "sk_live_ZZZZZZZZZZZZZZZZ",
        "Bearer ZZZZZZZZZZZZZZZZ",
        "password='ZZ ZZ ZZ ZZ ZZ'",
        f"password='{'ZZ ' * 6000}'",
        f"Cookie: {'ZZ ' * 6000}\n",
        f"?token={'Z' * 18_000}",
    ],
    ids=lambda secret: secret[:14],
)
def test_no_secret_shows_wherever_a_long_text_is_cut(secret):
    filler = "a word " * 3000
    for shift in range(4950, 5010, 3):
        # It shrinks when masked, which brings what lies at the cut into view.
        shrinks = f" ?a={'b' * shift} "
        assert "Z" not in safe_text(f"{shrinks}{secret} {filler}")
        assert "Z" not in safe_text(f"{filler}{secret}{shrinks}")
        assert "Z" not in safe_text(f"{filler}{secret} end")
