"""Real workers, killed around a refund or a transaction. The provider and the table judge."""

import pytest
from django.contrib.auth.models import Group
from django.db import connection

from ledger.models import Movement
from runs.models import Event
from runs.status.loose_ends import loose_ends
from tests.crash.test_threads import queued
from tests.support.processes import living, worker_pid
from tests.support.waiting import reaches, until

pytestmark = pytest.mark.both_databases

# Two commits for each of the payment, the refusal and the refund, and one for each of the
# decision to refund and the transaction.
SIDES = 16


@pytest.fixture
def work(processes):
    processes.env["CHECKPOINTS_AGENTS"] = "tests.crash.branching_agents,tests.crash.threaded_agents"
    return processes.work


def rows():
    return sorted(Group.objects.filter(name__startswith="order ").values_list("name", flat=True))


@pytest.mark.thorough
def test_a_kill_on_each_side_of_each_commit_refunds_once_and_marks_once(work, provider, tmp_path):
    runs = [queued("refunds", nth=nth, folder=str(tmp_path)) for nth in range(1, SIDES + 4)]
    work(workers=2, CHECKPOINTS_PAYMENT_UNDO="1")

    charges, already, marks = zip(*(reaches(run, "succeeded").result for run in runs), strict=True)

    assert len(list(tmp_path.glob("killed-*"))) in range(SIDES, len(runs))
    assert (sorted(provider.undone()), sorted(marks)) == (sorted(charges), rows())
    assert len(provider.effects) == Movement.objects.count() == 2 * len(runs)
    assert (any(already), loose_ends(1)) == (False, [])


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["overruns", "overruns-in-a-thread"])
def test_an_overrun_spends_its_own_try_and_writes_nothing(work, provider, postgres, name):
    """Its neighbour is in a long step, which only on PostgreSQL is waited for."""
    gate, neighbour = provider.gate("a"), queued("neighbour", urls=[provider.page("a")])
    host = work(CHECKPOINTS_LEASE_SECONDS="2")
    gate.wait()
    shared = worker_pid(neighbour)

    run = reaches(queued(name, how="query" if postgres else "sleep"), "failed", 15)

    assert (run.reason, f"limit of {0.3 if postgres else 1} s" in run.error) == ("timed_out", True)
    killed_at_once = not postgres and name == "overruns-in-a-thread"
    until(lambda: (shared in living(host.pid)) != killed_at_once, "the shared process's fate", 2)
    gate.open()
    assert not reaches(neighbour, "succeeded").steps.get().failures
    assert (rows(), Event.objects.filter(kind="crashed").count()) == ([], 0)
    if postgres:
        until(lambda: not sleeping_queries(), "its statement to be ended", 5)


def sleeping_queries():
    with connection.cursor() as cursor:
        cursor.execute("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'")
        return cursor.fetchone()[0]


@pytest.mark.thorough
def test_many_threads_each_commit_their_own_transaction(work):
    runs = [queued("marks", order=str(number)) for number in range(60)]
    work()
    assert sorted(reaches(run, "succeeded").result for run in runs) == rows()
