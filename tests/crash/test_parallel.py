"""Parallel calls in real workers: who is blamed for an overrun, and what a kill costs."""

import pytest
from django.contrib.auth.models import Group

from runs.engine import start
from runs.models import Step, Worker
from tests.crash.test_threads import queued
from tests.support.hosts import Hosts
from tests.support.processes import kill_worker, living
from tests.support.waiting import fresh, reaches, until

in_both_kinds_of_process = pytest.mark.parametrize("kind", ["solo", "shared"])


@pytest.fixture
def go(processes, provider):
    """Each call is a pause and then a fault."""
    processes.env["CHECKPOINTS_AGENTS"] = "tests.crash.parallel_agents"

    def begin(kind, timeout, concurrency=8, **calls):
        given = {name: [provider.page(name), *each] for name, each in calls.items()}
        run = queued(kind, calls=given, timeout=timeout, concurrency=concurrency)
        return run, processes.work()

    return begin


def failures():
    return dict(Step.objects.filter(failures__gt=0).values_list("name", "failures"))


@pytest.mark.both_databases
@in_both_kinds_of_process
@pytest.mark.thorough
def test_an_overrun_costs_the_others_nothing_and_its_process_is_replaced(go, provider, kind):
    # "late" is in flight at the deadline, and "early" can't be saved on SQLite until then.
    calls = {"hangs": (0, "hang"), "locks": (2.1, "lock"), "a": (1.5, ""), "early": (2.4, "")}
    run, host = go(kind, 3, 4, **calls, late=(2.4, ""), last=(0, ""))

    result = reaches(run, "succeeded").result

    assert result["hangs"] == result["locks"] == "it took longer than its limit of 3 s"
    assert failures() == {"hangs": 1, "locks": 1}
    assert provider.asked() == dict.fromkeys(result, 1)
    assert not Group.objects.exists()
    assert not run.events.filter(kind="crashed").exists()
    until(lambda: result["late"] not in living(host.pid), "the process to end")


def test_a_call_that_keeps_overrunning_fails_the_run_by_name(go, processes, provider):
    run = queued("bare", url=provider.page("hangs"))
    processes.work()

    run = reaches(run, "failed")

    assert (run.reason, run.step_name, failures()) == ("timed_out", "hangs", {"hangs": 2})
    assert provider.asked() == {"hangs": 2}


@pytest.mark.thorough
@in_both_kinds_of_process
@pytest.mark.parametrize("fault", ["gil", "loop"])
def test_a_call_that_freezes_the_others_is_found_and_alone_spends_a_try(go, kind, fault):
    run, _ = go(kind, 1, first=(0.5, "async"), freezes=(0.1, fault))

    result = reaches(run, "succeeded", 60).result

    assert result == {"first": None, "freezes": "it took longer than its limit of 1 s"}
    assert failures() == {"freezes": 1}


def test_sigterm_saves_the_calls_in_flight_and_launches_no_more(go, provider):
    gates = [provider.gate(name) for name in "ab"]
    run, host = go("shared", 30, 2, a=(0, ""), b=(0, ""), c=(0, ""))
    for gate in gates:
        gate.wait()
    idle = until(Worker.objects.filter(threads=1).first, "the idle worker")

    host.terminate()
    until(lambda: "Stopping" in host.log.read_text())
    # The supervisor says that first, and reports an exit only once it has told every worker.
    until(lambda: not Worker.objects.filter(pk=idle.pk).exists(), "the idle worker's exit")
    for gate in gates:
        gate.open()
    host.wait(30)

    assert (fresh(run).state, fresh(run).steps_done) == ("queued", 2)
    assert provider.asked() == {"a": 1, "b": 1}


@pytest.mark.both_databases
def test_research_killed_loses_one_fetch_for_each_host(processes):
    with Hosts(3) as hosts:
        sources = [host.page(number) for host in hosts for number in range(1, 13)]
        tenths = [host.gate("10") for host in hosts[:2]]
        run = start("research", input={"question": "What outlives a crash?", "sources": sources})
        processes.work("research", CHECKPOINTS_FETCH_ALLOW=hosts.network)
        for gate in tenths:
            gate.wait()
        until(lambda: fresh(run).steps_done == 9 + 9 + 10)

        kill_worker(run)

        report = reaches(run, "succeeded").result["report"]
    again, once = [*range(1, 11), 10, 11, 12], [*range(1, 13)]
    assert [[int(name) for name, _ in host.requests] for host in hosts] == [again, again, once]
    assert all(f'{n}. "{url.split("/")[-1]}" <{url}>' in report for n, url in enumerate(sources, 1))
