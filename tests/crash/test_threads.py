"""Many runs in a process: a neighbour's fault costs the others no try, and no effect."""

import os
import signal
import socket
import threading
from unittest.mock import Mock

import psycopg
import pytest
from django.contrib.auth.models import Group
from django.db import connection
from django.db.models.functions import Now

from runs.engine import agent, leases, start
from runs.models import Event, Run, Step, Worker
from runs.workers import sizing
from runs.workers.changes import Changes
from runs.workers.keeper import Keeper
from runs.workers.slots import Slot
from tests.support.inline import STAGES, claim, order
from tests.support.processes import living, worker_pid
from tests.support.threads import at_once
from tests.support.waiting import fresh, reaches, until


@pytest.fixture
def work(processes):
    processes.env["CHECKPOINTS_AGENTS"] = "tests.crash.threaded_agents"

    def spawn(*options, **env):
        return processes.spawn("work", "--queue", "default", "--workers", 1, *options, **env)

    return spawn


def queued(name, **given):
    """Its module is the workers' alone."""
    agent(name)(lambda run, **_: None)
    return start(name, input=given)


def held_neighbours(provider, count):
    gates = [provider.gate(f"a{number}") for number in range(count)]
    urls = ([provider.page(f"{page}{number}") for page in "ab"] for number in range(count))
    return [queued("neighbour", urls=each) for each in urls], gates


def failed_tries(runs):
    return Step.objects.filter(run__in=runs, failures__gt=0).count()


@pytest.mark.both_databases
@pytest.mark.thorough
def test_forty_runs_wait_in_one_process_on_a_few_connections(work, provider, postgres):
    runs, gates = held_neighbours(provider, 40)
    work()
    for gate in gates:
        gate.wait()
    until(lambda: fresh(runs[0]).step_name == "visit 0", "the step in hand to be shown")
    if postgres:
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
            )
            assert cursor.fetchone()[0] <= 10
    for gate in gates:
        gate.open()

    places = {tuple(place) for run in runs for place in reaches(run, "succeeded").result}

    assert [on_main for _, on_main in places] == [False]
    assert Group.objects.filter(name__contains="/pages/").count() == 80


def test_threads_bounds_the_runs_of_a_process(work, provider):
    runs, gates = held_neighbours(provider, 4)
    work("--threads", 3)
    for gate in gates[:3]:
        gate.wait()
    reaches(queued("spoils"), "succeeded")  # so the keeper has looked again
    assert fresh(runs[3]).state == "queued"
    gates[0].open()
    gates[3].wait()


@pytest.mark.both_databases
@pytest.mark.parametrize("fault", ["hang", "lock"])
def test_an_overrun_is_fenced_at_once_and_its_drain_leaves_nothing_in_doubt(
    work, provider, tmp_path, fault
):
    provider.dedupes = False
    charged, paying = provider.gate("payment", after=True), order()
    host = work(CHECKPOINTS_PAYMENT_DEDUPES_SECONDS="0")
    charged.wait()
    draining = worker_pid(paying)

    bad = reaches(queued("bad-neighbour", fault=fault, log=str(tmp_path / "log")), "failed", 15)

    assert (bad.reason, bad.attempt) == ("timed_out", 2)
    reaches(order(order_id="1043"), "succeeded")  # in the process that replaces it
    assert draining in living(host.pid)
    charged.open()
    reaches(paying, "succeeded")
    until(lambda: draining not in living(host.pid), "the drained process to exit")
    assert (provider.asked(), failed_tries([paying])) == (dict.fromkeys(STAGES, 2), 0)
    assert not Event.objects.filter(kind="crashed").exists()
    assert not Group.objects.filter(name="never committed").exists()


@pytest.mark.thorough
def test_a_drain_does_not_wait_for_ever_and_counts_against_no_neighbour(work, provider, tmp_path):
    (run,), (gate,) = held_neighbours(provider, 1)
    short = {f"CHECKPOINTS_{stage.upper()}_URL": "" for stage in STAGES}  # so no send can be long
    work(CHECKPOINTS_DRAIN_SECONDS="0.1", **short)
    gate.wait()
    queued("bad-neighbour", fault="hang", log=str(tmp_path / "log"))

    assert (reaches(run, "succeeded").attempt, failed_tries([run]), run.events.count()) == (2, 0, 0)


@pytest.mark.parametrize(("fault", "reason"), [("gil", "timed_out"), ("crash", "crashed")])
@pytest.mark.thorough
def test_a_run_that_takes_its_process_down_twice_goes_on_alone(
    work, provider, tmp_path, fault, reason
):
    runs, gates = held_neighbours(provider, 3)
    work()
    for gate in gates:
        gate.wait()

    bad = reaches(queued("bad-neighbour", fault=fault, log=str(tmp_path / "log")), "failed")

    on_the_main_thread = (tmp_path / "log").read_text().split()
    assert (bad.reason, on_the_main_thread[:3]) == (reason, ["False", "False", "True"])
    for run in runs:
        reaches(run, "succeeded")
    assert failed_tries(runs) == 0


def test_sigterm_lets_every_thread_reach_its_checkpoint(work, provider):
    _, gates = held_neighbours(provider, 5)
    host = work()
    for gate in gates:
        gate.wait()
    os.killpg(host.pid, signal.SIGTERM)
    until(lambda: "Stopping" in host.log.read_text())
    for gate in gates:
        gate.open()

    assert host.wait(20) == 0
    assert set(Run.objects.values_list("state", "steps_done", "crashes")) == {("queued", 1, 0)}


def test_a_worker_leaves_the_runs_of_an_agent_that_it_lacks(work, processes):
    unknown = queued("spoils")
    processes.work(CHECKPOINTS_AGENTS="")
    reaches(order(), "succeeded")
    assert (fresh(unknown).attempt, "spoils" in str(Worker.objects.values("agents"))) == (0, False)
    work()
    reaches(unknown, "succeeded")


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("spoils", "folder"),
        ("spoils", "memory"),
        ("spoils", "files"),
        ("spoils-a-shared-process", "memory"),
    ],
)
def test_a_spoiled_worker_is_restored_or_replaced(work, name, how):
    host = work(CHECKPOINTS_WORKER_GROWTH_MB="60")
    first, folder = reaches(queued(name, how=how), "succeeded").result
    if how != "folder":
        until(lambda: first not in living(host.pid), "it to be replaced")

    after = reaches(queued(name), "succeeded")

    assert (after.result[0] == first, after.result[1], after.attempt) == (
        how == "folder",
        folder,
        1,
    )


def test_a_steps_children_behave_as_a_scripts_do(work, tmp_path):
    host = work()
    assert reaches(queued("stops-its-child"), "succeeded").result == -signal.SIGTERM
    own, helper = reaches(queued("leaves-a-helper", file=str(tmp_path / "pid")), "succeeded").result
    other = Worker.objects.get(threads__gt=1)

    os.kill(other.pid, signal.SIGKILL)
    until(lambda: not Worker.objects.filter(pk=other.pk).exists())
    assert helper in living(host.pid)
    os.kill(own, signal.SIGKILL)
    until(lambda: helper not in living(host.pid))


def test_an_agents_module_that_exits_is_named(processes, tmp_path):
    (tmp_path / "leaves.py").write_text("raise SystemExit(0)")
    ended = processes.run("work", CHECKPOINTS_AGENTS="leaves")
    assert (ended.returncode, "Can't import leaves" in ended.stderr) == (1, True)


def test_too_many_workers_for_the_database_are_refused_with_what_fits(only_postgres, processes):
    refused = processes.run("work", "--workers", 50)
    assert refused.returncode == 1
    assert "the database allows 97. Lower --workers to 24 or less" in refused.stderr


def test_a_new_run_is_announced_to_the_keeper(only_postgres):
    changes = Changes()
    assert [changes.any(), changes.any()] == [True, False]
    at_once(1, order)
    until(changes.any, "the notification")
    connection.close()


@pytest.mark.thorough
def test_no_host_takes_anothers_runs_as_the_database_returns(only_postgres, work, provider):
    (run,), (gate,) = held_neighbours(provider, 1)
    own = work(CHECKPOINTS_LEASE_SECONDS="30")
    gate.wait()
    other = work(CHECKPOINTS_LEASE_SECONDS="30")
    until(lambda: Worker.objects.count() == 4)
    with connection.cursor() as cursor:
        os.killpg(own.pid, signal.SIGSTOP)  # so that it is the slower to return
        os.killpg(other.pid, signal.SIGSTOP)
        cursor.execute("UPDATE runs_run SET lease_until = now() - interval '1 minute'")
    only_postgres.crash()
    only_postgres.start()
    connection.close()

    os.killpg(other.pid, signal.SIGCONT)
    until(lambda: "The database is back" in other.log.read_text())
    reaches(queued("spoils"), "succeeded")
    os.killpg(own.pid, signal.SIGCONT)
    gate.open()

    assert reaches(run, "succeeded").attempt == 1


def restart(postgres):
    postgres.crash()
    postgres.start()


def stall(postgres):
    """Statements wait and then succeed, as behind a pooler that is paused for a switchover."""
    other = psycopg.connect(postgres.url)
    other.execute("LOCK TABLE runs_run")

    def let_go():
        with other:
            waits = "SELECT 1 FROM pg_locks WHERE NOT granted"
            until(lambda: other.execute(waits).fetchone(), "the keeper's statement")
            other.execute("SELECT pg_sleep(1.6)")  # over half a lease

    threading.Thread(target=let_go).start()


@pytest.mark.thorough
@pytest.mark.parametrize("outage", [restart, stall])
def test_an_outage_that_raised_no_error_still_gives_other_hosts_their_time(
    only_postgres, provider, settings, outage
):
    def state_after_a_survey():
        keeper.survey_by = keeper.survey_from = 0
        keeper._tick()
        return fresh(run).state

    run = order()
    claim()
    settings.CHECKPOINTS_LEASE_SECONDS = 3
    exits, supervisors_end = socket.socketpair()
    with exits, supervisors_end:
        keeper = Keeper(Slot.shared(), sizing.pools_for(["default"], 1, 1, 0), exits)
        keeper.changes = Mock(any=lambda: False)  # nothing is announced behind a pooler
        state_after_a_survey()
        with connection.cursor() as cursor:
            cursor.execute("UPDATE runs_run SET lease_until = now() - interval '1 minute'")
        outage(only_postgres)

        assert state_after_a_survey() == "running"
        until(lambda: state_after_a_survey() == "queued", "their time to end", every=0.1)


@pytest.mark.both_databases
def test_a_keeper_whose_renewal_outlasted_the_lease_frees_no_run(database, provider, settings):
    def lapsed():
        return Run.objects.filter(lease_until__lt=Now()).exists()

    def slow_renewal():
        leases.renew([fresh(run).worker])
        until(lapsed, "the lease to lapse, as behind a slow disk")

    settings.CHECKPOINTS_LEASE_SECONDS = 0.3
    run = order()
    claim()
    exits, supervisors_end = socket.socketpair()
    with exits, supervisors_end:
        keeper = Keeper(Slot.shared(), sizing.pools_for(["default"], 1, 1, 0), exits)
        keeper.changes, keeper._renew = Mock(any=lambda: False), slow_renewal
        keeper._tick()

    assert fresh(run).state == "running"


@pytest.mark.parametrize(("count", "after_the_commit"), [(5, False), (15, True)])
def test_runs_that_hold_on_to_connections_hold_up_no_other(work, provider, count, after_the_commit):
    gates = [provider.gate(str(number)) for number in range(count)]
    for number in range(count):
        queued("holds-a-connection", url=provider.page(number), after_the_commit=after_the_commit)
    work()
    for gate in gates:
        gate.wait()
    reaches(queued("neighbour", urls=[provider.page("a")]), "succeeded")


@pytest.mark.thorough
def test_a_blocking_call_on_the_event_loop_spends_no_neighbours_try(work, provider):
    waiting, blocking = provider.gate("a"), provider.gate("b")
    work()
    reaches(queued("awaits", url=provider.page("first")), "succeeded")
    healthy = queued("awaits", url=provider.page("a"))
    waiting.wait()
    queued("awaits", url=provider.page("b"), blocking=True)
    blocking.wait()
    waiting.open()

    assert (reaches(healthy, "succeeded").attempt, failed_tries([healthy])) == (2, 0)
    assert healthy.events.get().detail == "Its worker had its event loop blocked."


def test_an_agent_may_cap_its_queues_threads(work):
    work("--queue", "few")
    until(lambda: Worker.objects.count() == 4)
    shared = Worker.objects.filter(threads__gt=1).values_list("queue", "threads")
    assert dict(shared) == {"default": 128, "few": 2}
