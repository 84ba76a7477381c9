"""What a real kill costs a step's log."""

import pytest

from runs.engine import start
from tests.crash import logging_agents
from tests.runs.pages.test_step import address, words
from tests.support.forms import signed_in
from tests.support.processes import kill_worker
from tests.support.step_logs import saved, tried
from tests.support.waiting import reaches, until


@pytest.fixture
def go(processes, tmp_path):
    processes.env["CHECKPOINTS_AGENTS"] = logging_agents.__name__

    def begin(agent, key, timeout):
        (folder := tmp_path / key).mkdir()
        return start(agent, key=key, input={"folder": str(folder), "timeout": timeout})

    return begin


def page(run):
    return words(signed_in("viewer").get(address(run, run.steps.get(name="second"))))


@pytest.mark.parametrize(
    ("agent", "keys"),
    [("logs-alone", "a"), pytest.param("logs-among-others", "abc", marks=pytest.mark.thorough)],
)
def test_a_kill_loses_only_the_lines_of_the_try_in_hand(go, processes, tmp_path, agent, keys):
    runs = [go(agent, key, 600) for key in keys]
    host = processes.work()
    until(lambda: all((tmp_path / key / "2").exists() for key in keys), "each second try")

    kill_worker(runs[0])

    for run in runs:
        reaches(run, "succeeded")
        assert saved(run) == {"first": [[f"{run.key}, first"]], "second": [[f"{run.key}, try 3"]]}
        assert tried(run) == [("failed", "not yet", [f"{run.key}, try 1"])]
    assert "a, try 2" in host.log.read_text()
    assert "This run has lost a worker" in page(runs[0])


@pytest.mark.thorough
def test_a_try_that_overran_is_listed_once_and_says_that_its_lines_are_gone(go, processes):
    run = go("logs-alone", "a", 1)
    processes.work()

    reaches(run, "succeeded")

    assert tried(run) == [("failed", "not yet", ["a, try 1"]), ("overdue", "", [])]
    assert "2 failed tries" in (said := page(run))
    assert "stopped at its deadline, and anything that it had logged is not kept" in said
