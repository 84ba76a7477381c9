"""On real workers, neither an author's mistake nor a database's restart costs a process."""

import pytest
from django.db import connection

from runs.engine import agent, start
from tests.support.waiting import reaches

pytestmark = pytest.mark.both_databases

NAMES = ("careless-alone", "careless-threaded")


@pytest.fixture
def begin(processes):
    for name in NAMES:  # their module is the workers' alone
        agent(name)(lambda run, how: None)
    processes.work(CHECKPOINTS_AGENTS="tests.crash.careless_agents")
    return lambda name, how: start(name, input={"how": how})


def test_each_mistake_costs_one_attempt_of_its_own_run(begin):
    for name in NAMES:
        for how, said in (("cancelled", "CancelledError"), ("autocommit", "autocommit off")):
            run = reaches(begin(name, how), "failed")
            assert (said in run.error, run.attempt) == (True, 1)
        for how in ("fork", "orm"):
            run = reaches(begin(name, how), "succeeded")
            assert (run.result, run.attempt) == (0, 1)


def test_a_step_that_outlasts_a_database_crash_runs_once(only_postgres, begin, provider):
    gates = [provider.gate(name) for name in NAMES]
    runs = [begin(name, provider.page(name)) for name in NAMES]
    for gate in gates:
        gate.wait()

    only_postgres.crash()
    for gate in gates:
        gate.open()
    only_postgres.start()
    connection.close()

    assert [reaches(run, "succeeded").attempt for run in runs] == [1, 1]
    assert provider.asked() == dict.fromkeys(NAMES, 1)
