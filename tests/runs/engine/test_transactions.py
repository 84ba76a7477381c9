"""`run.transaction`, judged by the shop's own table."""

import threading
from datetime import timedelta
from itertools import count

import pytest
from django.contrib.auth.models import Group, User
from django.db import IntegrityError, OperationalError, connection, connections, transaction

from runs.engine import agent, leases, transactions
from runs.engine.executor import execute
from runs.engine.watch import Watch
from runs.models import Checkpoint, Run
from runs.operations import control
from tests.ledger.protocol.test_first_send import apart
from tests.support.inline import claim, finish, ran, resumed, started
from tests.support.threads import at_once
from tests.support.time import skip
from tests.support.waiting import fresh

pytestmark = pytest.mark.usefixtures("database")

_numbers = count()


def write():
    """Not idempotent: each call that commits leaves a row."""
    return Group.objects.create(name=f"row {next(_numbers)}").name


def rows():
    return list(Group.objects.filter(name__startswith="row ").values_list("name", flat=True))


def end_the_session():
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_terminate_backend(pg_backend_pid())")


def test_its_writes_and_its_value_commit_once():
    hooks = []

    def mark():
        transaction.on_commit(lambda: 1 / 0)
        transaction.on_commit(lambda: hooks.append((rows(), Checkpoint.objects.count())))
        return write()

    def shop(run):
        name = run.transaction("mark", mark)
        run.sleep("nap", 60)
        return name

    run = ran(shop)
    skip(seconds=60)
    assert ([finish(run).result], hooks) == (rows(), [(rows(), 1)])


def test_an_async_function_writes_in_it_too():
    async def mark(fails):
        await Group.objects.acreate(name=f"row {fails}")
        assert not fails

    ran(lambda run: [run.transaction(str(fails), mark, fails) for fails in (False, True)])
    assert rows() == ["row False"]


def swallows_an_error(run):
    try:
        Group.objects.create(name=rows()[0])
    except IntegrityError:
        return


def swallows_a_nested_step(run):
    try:
        run.step("inner", int)
    except BaseException:
        return


def breaks_a_deferred_constraint(run):
    User.groups.through.objects.create(user_id=10**6, group_id=10**6)


@pytest.mark.parametrize(
    ("fault", "error", "tries"),
    [
        (lambda run: 1 / 0, "division by zero", 2),
        (lambda run: object(), "its value", 1),
        (lambda run: transaction.set_rollback(True), "marked for rollback", 2),
        (lambda run: transaction.atomic().__enter__(), "left a transaction.atomic() open", 1),
        (lambda run: connection.close(), "marked for rollback", 2),
        (swallows_an_error, "marked for rollback", 2),
        (swallows_a_nested_step, "can't be nested", 1),
        (breaks_a_deferred_constraint, "foreign key", 2),
    ],
)
def test_a_failure_leaves_nothing_and_resume_tries_again(fault, error, tries):
    calls, mended, hooks = [], [], []

    def mark(run):
        calls.append(write())
        transaction.on_commit(lambda: hooks.append(1))
        return None if mended else fault(run)

    run = ran(lambda run: run.transaction("mark", mark, run, retries=1))
    assert (run.state, error in run.error.lower()) == ("failed", True), run.error
    assert (rows(), hooks, len(calls)) == ([], [], tries)
    mended.append(True)
    assert (resumed(run).state, len(rows()), hooks) == ("succeeded", 1, [1])


def test_a_function_that_commits_by_itself_is_not_run_again():
    def mark():
        write()
        connection.cursor().execute("COMMIT")

    run = ran(lambda run: run.transaction("mark", mark))
    assert ("ended the transaction itself" in run.error, len(rows())) == (True, 1)


def test_another_databases_error_spends_a_try():
    calls = []

    def mark():
        calls.append(1)
        raise OperationalError("the warehouse's database is down")

    assert ran(lambda run: run.transaction("mark", mark, retries=0)).state == "failed"
    assert calls == [1]


def test_its_deadline_is_short_and_on_sqlite_at_most_half_a_lease(settings):
    settings.CHECKPOINTS_LEASE_SECONDS = 20
    most = 10 if connection.vendor == "sqlite" else 60
    assert [transactions.deadline(each) for each in (None, timedelta(minutes=1))] == [5, most]
    assert "timeout must be" in ran(lambda run: run.transaction("a", write, timeout=-1)).error


def test_a_wait_for_the_database_before_it_begins_is_not_counted_against_it(monkeypatch):
    database, watch, limits, in_force = connections["default"], Watch(), [], {}
    watch.enter_step = lambda name, kind, seconds: limits.append(seconds)
    set_autocommit = database.set_autocommit

    def begin(*given, **named):
        if limits:
            in_force.setdefault("at its beginning", limits[-1])
        set_autocommit(*given, **named)

    def mark():
        in_force["in the function"] = limits[-1]

    started(lambda run: run.transaction("mark", mark, timeout=2))
    monkeypatch.setattr(database, "set_autocommit", begin)
    execute(claim(), watch)

    assert in_force == {"at its beginning": 90, "in the function": 2}


def test_against_cancel_it_commits_with_its_checkpoint_or_not_at_all():
    for _ in range(8):
        run = started(lambda run: (run.transaction("mark", write), run.sleep("nap", 60)))
        claimed, turn = claim(), count()

        def either(run=run, claimed=claimed, turn=turn):
            if next(turn):
                return execute(claimed, Watch())
            control.cancel(run.pk, "operator")
            return run.steps.filter(name="mark").count()

        (seen_by_cancel,) = (each for each in at_once(2, either) if each is not None)
        assert run.steps.filter(name="mark").count() == seen_by_cancel
        assert len(rows()) == Checkpoint.objects.count()


@pytest.mark.parametrize("meanwhile", ["cancel", "reap"])
def test_neither_cancel_nor_a_lease_waits_for_it(only_postgres, meanwhile):
    calls = []

    def reap():
        Run.objects.update(lease_until=run.created_at)
        leases.reap_expired()

    def mark():
        calls.append(write())
        if len(calls) == 1:
            apart(reap if meanwhile == "reap" else lambda: control.cancel(run.pk, "ada")).result(5)

    run = started(lambda run: run.transaction("mark", mark))
    ending = "succeeded" if meanwhile == "reap" else "cancelled"
    assert (finish(run).state, rows()) == (ending, calls[1:])


@pytest.mark.parametrize("when", ["in the function", "before the commit", "after the commit"])
def test_after_a_lost_connection_it_is_run_again_only_if_it_did_not_commit(
    only_postgres, monkeypatch, when
):
    calls, hooks, database = [], [], connections["default"]

    def lossy_commit():
        monkeypatch.undo()
        if when == "after the commit":
            database._commit()
        end_the_session()

    def mark():
        calls.append(write())
        transaction.on_commit(lambda: hooks.append(1))
        if len(calls) == 1 and when == "in the function":
            end_the_session()
        elif len(calls) == 1:
            monkeypatch.setattr(database, "_commit", lossy_commit)
        return calls[-1]

    run = ran(lambda run: run.transaction("mark", mark), retries=0)

    assert ([run.result], run.attempt, run.steps_done, hooks) == (rows(), 1, 1, [1])
    assert len(calls) == (1 if when == "after the commit" else 2)


def test_a_function_that_always_loses_its_connection_fails_in_the_end(only_postgres, monkeypatch):
    monkeypatch.setattr(transactions, "FREE_REPEATS", 2)
    assert ran(lambda run: run.transaction("mark", end_the_session), retries=0).state == "failed"


def test_a_deadlock_spends_no_try(only_postgres):
    locked, both, calls = (
        [Group.objects.create(name=each) for each in "ab"],
        threading.Barrier(2),
        [],
    )

    def mark(first, second):
        connection.cursor().execute("SET LOCAL deadlock_timeout = 20")
        calls.append(write())
        first.save()
        if len(calls) <= 2:
            both.wait(10)
        second.save()

    runs = [
        started(lambda run, rows=rows: run.transaction("mark", mark, *rows), retries=0)
        for rows in (locked, locked[::-1])
    ]
    assert at_once(2, lambda: execute(claim(), Watch())) == [None, None]

    assert [(fresh(run).state, run.steps.get().failures) for run in runs] == [("succeeded", 0)] * 2
    assert (len(calls), len(rows())) == (3, 2)


def skipping(skipped, then):
    """A run that has done `skipped`, and whose agent no longer asks for that."""
    code = [skipped]
    agent("child")(lambda run: run.sleep("nap", 3600))

    def shop(run):
        for each in code:
            each(run)
        if code:
            run.sleep("nap", 60)
        then(run)

    run = ran(shop)
    code.clear()
    control.pause(run.pk, "operator")
    return resumed(run), code


@pytest.mark.parametrize(
    "skipped",
    [lambda run: run.transaction("old", int), lambda run: run.children("old", "child", [{}])],
    ids=["a transaction", "children"],
)
@pytest.mark.parametrize(
    "then",
    [
        lambda run: run.transaction("new", write),
        lambda run: run.children("new", "child", [{}]),
        lambda run: None,
    ],
    ids=["before a transaction", "before children", "before it succeeds"],
)
def test_a_run_blocks_if_its_agent_no_longer_asks_for_what_it_did(skipped, then):
    run, code = skipping(skipped, then)
    assert (run.reason, run.step_name, rows()) == ("effect_skipped", "old", [])
    assert not run.steps.filter(name="new")
    code.append(skipped)
    assert resumed(run).state == "waiting"


@pytest.mark.parametrize(
    "old",
    [lambda run: run.transaction("old", int, "x"), lambda run: run.children("old", "?", [{}])],
)
def test_one_that_only_failed_may_be_dropped(old):
    code = [old]
    run = ran(lambda run: [each(run) for each in code], retries=0)
    code.clear()
    assert resumed(run).state == "succeeded"
