import pytest

from runs.engine import agent, agents, leases
from runs.models import Run
from runs.operations import control
from tests.support.inline import claim, drain, ran, resumed, started

pytestmark = pytest.mark.usefixtures("database")


@pytest.fixture
def ends(database):
    ends = []

    @agent("ended", on_end="ended")
    def ended(run, **end):
        ends.append(end)

    return ends


def test_each_end_starts_the_handler_once_and_its_own_end_starts_nothing(ends):
    def halts(run):
        run.halt("check", "look first")
        return {"total": 3}

    run = resumed(ran(halts, on_end="ended"))
    usual = {"run_id": str(run.pk), "agent": run.agent, "key": None}
    assert ends == [
        usual | {"state": "failed", "result": None, "error": "look first", "number": 1},
        usual | {"state": "succeeded", "result": {"total": 3}, "error": None, "number": 2},
    ]


def test_a_process_that_lacks_the_agent_still_starts_its_handler(ends):
    run = started(lambda run: None, on_end="ended")
    del agents._registered[run.agent]
    for _ in range(leases.MAX_CRASHES):
        leases.release_dead_worker(leases.Death(claim().worker, "was killed"))
    control.cancel(run.pk, "operator")
    drain()
    assert [(end["state"], end["number"]) for end in ends] == [("failed", 1), ("cancelled", 2)]


def test_a_handler_takes_only_the_fields_that_it_names():
    agent("brief")(lambda run, state: state)
    ran(lambda run: None, on_end="brief")
    assert Run.objects.get(agent="brief").result == "succeeded"


@pytest.mark.parametrize("handler", ["missing", "misfit"])
def test_a_handler_that_cannot_start_fails_by_itself(handler):
    agent("misfit")(lambda run, order_id: None)
    assert ran(lambda run: None, on_end=handler).state == "succeeded"
    failed = Run.objects.get(agent=handler)
    assert failed.state == "failed"
    assert ("order_id is missing" if handler == "misfit" else "no agent named") in failed.error


def test_a_handler_whose_row_cannot_be_saved_does_not_undo_the_end():
    agent("odd", steps=lambda state: state)(lambda run, state: state)
    run = started(lambda run: None, on_end="odd")
    assert control.cancel(run.pk, "operator").state == "cancelled"
    drain()
    assert Run.objects.get(agent="odd").result == "cancelled"
