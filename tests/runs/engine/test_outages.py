"""Finished work waits out a lost connection, and is saved once."""

import time
from contextlib import contextmanager

import psycopg
import pytest
from django.db import OperationalError, connection, transaction

from ledger.models import Entry
from runs.engine import Fatal, Reject, Upload, agent, effects, executor, sql, start
from runs.engine.ledger_runs import start_undo
from runs.engine.step_call import StepCall
from runs.engine.waits import children
from runs.files import Choices
from runs.models import Checkpoint, Rejection, Run, ShardOutput, Snapshot, Step
from tests.support.inline import STAGES, finish, order, ran, started

pytestmark = pytest.mark.usefixtures("database")


def in_a_step(run, work):
    return run.step("a", work, 1)


def in_a_shard(run, work):
    return run.shards("a", [1], work).done


def before_a_note(run, work):
    work(1)
    run.note("Done")
    return 1


def before_the_result(run, work):
    return work(1)


def before_a_stop(run, work):
    def fail():
        work(1)
        raise Fatal("no")

    run.step("a", fail)


@pytest.fixture(params=["restart", "idle_session_timeout"])
def outage(request, only_postgres):
    def restart():
        only_postgres.crash()
        only_postgres.start()

    def idle():
        with connection.cursor() as cursor:
            cursor.execute("SET idle_session_timeout = 20")
        with psycopg.connect(only_postgres.url.replace("/checkpoints", "/postgres")) as other:
            other.autocommit, pid = True, connection.connection.info.backend_pid
            while other.execute("SELECT FROM pg_stat_activity WHERE pid = %s", [pid]).rowcount:
                time.sleep(0.01)

    return restart if request.param == "restart" else idle


@pytest.mark.parametrize(
    "where", [in_a_step, in_a_shard, before_a_note, before_the_result, before_a_stop]
)
def test_what_is_finished_is_saved_after_an_outage(outage, where):
    calls = []

    def work(number):
        calls.append(number)
        outage()
        return {"n": number}

    run = ran(lambda run: where(run, work))

    ending = ("failed", "no") if where is before_a_stop else ("succeeded", "")
    assert (run.state, run.error, run.attempt, calls) == (*ending, 1, [1])


@contextmanager
def losing(owner, name, *, stood, meanwhile=lambda: None):
    """The first commit that `owner.name` is part of fails: unmade, or with only its answer lost."""
    real, lost = getattr(owner, name), []

    def lose():
        meanwhile()
        raise OperationalError("the connection was lost")

    def lossy(*args, **options):
        if lost:
            return real(*args, **options)
        lost.append(True)
        if stood and connection.in_atomic_block:
            connection.run_on_commit.insert(0, (set(), lose, False))
            return real(*args, **options)
        if stood or connection.in_atomic_block:
            real(*args, **options)
        return lose()

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(owner, name, lossy)
        yield
    assert lost


either_way = pytest.mark.parametrize("stood", [False, True])


@either_way
@pytest.mark.parametrize("turns", [0, 1])
def test_a_step_and_what_it_spent_are_saved_once(stood, turns):
    def agent(run):
        run.step("a", lambda: turns and run._attempt.usage.add(turns=turns))
        run.step("b", int)

    with losing(sql, "checkpoint", stood=stood):
        run = ran(agent)

    assert (run.state, run.attempt, run.steps_done, run.turns) == ("succeeded", 1, 2, turns)
    assert Checkpoint.objects.count() == 2


@either_way
def test_a_shard_is_saved_once(stood):
    def work(number):
        if number == 2:
            raise Reject("it is even")
        return {"n": number}

    with losing(Rejection.objects, "bulk_create", stood=stood):
        run = ran(lambda run: vars(run.shards("all", [1, 2, 3], work, size=2)))

    assert (run.result, run.attempt, run.records_done) == ({"done": 2, "rejected": 1}, 1, 3)
    assert sorted(ShardOutput.objects.values_list("number", flat=True)) == [1, 2]
    assert Rejection.objects.count() == 1


@either_way
def test_a_stop_is_saved_once(stood):
    def agent(run):
        run.step("a", lambda: (run._attempt.usage.add(turns=1), 1 / 0))

    with losing(executor, "end", stood=stood):
        run = ran(agent, retries=0)

    assert (run.state, run.turns, run.steps.get().failures) == ("failed", 1, 1)
    assert run.events.filter(kind="failed").count() == 1


@either_way
def test_the_result_is_saved(stood):
    with losing(sql, "succeed", stood=stood):
        run = ran(lambda run: 7)

    assert (run.result, run.attempt) == (7, 1)


@either_way
def test_a_file_that_has_been_copied_is_given_to_its_run_once(stood, tmp_path):
    def counts(run, file: Upload):
        return len(file)

    (tmp_path / "in.csv").write_text("n\n1\n2\n")
    agent("counts-records")(counts)
    run, chosen = started(lambda run: None), Choices(header_row=1).stored()
    Run.objects.update(
        agent="counts-records", file_path=tmp_path / "in.csv", file_choices_json=chosen
    )

    with losing(executor, "note_reading", stood=stood):
        run = finish(run)

    assert (run.result, run.attempt, Snapshot.objects.count()) == (2, 1, 1)
    assert run.events.filter(detail__contains="was read as chosen").count() == 1


def test_a_file_is_found_again_after_an_outage(tmp_path):
    (tmp_path / "in.csv").write_text("country\nFR\n")
    run = start("enrichment", file=tmp_path / "in.csv")

    with losing(Snapshot.objects, "get", stood=False):
        run = finish(run)

    assert (run.records_done, run.attempt) == (1, 1)


def test_an_effect_waits_out_an_outage_as_its_replay_is_checked(provider):
    with losing(effects, "check_all_replayed", stood=False):
        run = finish(order())

    assert (run.state, run.attempt, provider.done()) == ("succeeded", 1, STAGES)


def test_a_refund_waits_out_an_outage_as_it_reads_its_entry(provider, settings):
    settings.CHECKPOINTS_PROVIDERS["payment"]["undo"] = True
    finish(order())
    charge = Entry.objects.get(action="payment")
    refund = start_undo(charge.pk, charge.version, "ada", "Returned")

    with losing(Entry.objects, "get", stood=False):
        refund = finish(refund)

    assert (refund.state, refund.attempt, provider.undone()) == ("succeeded", 1, ["id-1"])


def test_children_wait_out_an_outage_as_their_replay_is_checked():
    agent("child")(lambda run: 7)

    with losing(children, "check_all_replayed", stood=False):
        run = ran(lambda run: [end.result for end in run.children("all", "child", [{}])])

    assert run.result == [7]


def test_nothing_is_saved_if_the_run_was_taken_meanwhile():
    @transaction.atomic
    def take():
        Run.objects.update(attempt=2)

    with losing(StepCall, "checkpoint", stood=False, meanwhile=take):
        run = ran(lambda run: run.step("a", int))

    assert (run.state, Step.objects.count()) == ("running", 0)
