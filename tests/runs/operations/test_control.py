import pytest
from django.db import IntegrityError

from ledger.base import clock
from runs.engine.errors import NotPossible
from runs.models import Run
from runs.operations import control
from tests.support.inline import finish, ran, resumed, started
from tests.support.threads import at_once

pytestmark = pytest.mark.usefixtures("database")


def failing(run):
    raise RuntimeError("broken")


@pytest.mark.both_databases
def test_of_people_who_resume_at_once_one_wins_and_the_rest_are_told_who():
    run = ran(failing)

    results = at_once(4, lambda: control.resume(run.pk, "night-shift"))

    told = [str(result) for result in results if not isinstance(result, Run)]
    assert told == [f"{run} was already resumed by night-shift, and is queued."] * 3
    assert finish(run).attempt == 2


def test_a_stale_resume_does_not_answer_a_later_failure():
    run = ran(failing)
    resumed(run)
    with pytest.raises(NotPossible, match="has stopped again since"):
        control.resume(run.pk, "second", attempt=run.attempt)


def test_pause_lets_the_step_in_hand_be_saved_and_starts_no_other():
    calls = []

    def agent(run):
        run.step("a", lambda: calls.append(control.pause(run.id, "operator").state))
        run.step("b", calls.append, "b")

    run = ran(agent)
    assert (run.state, run.steps_done, calls) == ("paused", 1, ["running"])
    assert (resumed(run).state, calls) == ("succeeded", ["running", "b"])


def test_a_pause_holds_when_the_step_in_hand_fails():
    run = ran(lambda run: run.step("a", lambda: control.pause(run.id, "operator").missing))
    assert (run.state, run.attempt) == ("paused", 1)


def test_a_paused_or_cancelled_run_is_never_claimed():
    paused = control.pause(started(failing).pk, "operator")
    cancelled = control.cancel(started(failing).pk, "operator")
    assert (finish(paused).attempt, finish(cancelled).attempt) == (0, 0)


@pytest.mark.parametrize("act", [control.resume, control.pause, control.cancel])
def test_success_is_final(act):
    run = ran(lambda run: None)
    with pytest.raises(NotPossible, match="succeeded"):
        act(run.pk, "operator")
    with pytest.raises(ValueError, match="can't go from succeeded to queued"):
        run.enqueue(clock.now())


@pytest.mark.parametrize(
    ("state", "leased", "due"),
    [("running", 0, 0), ("failed", 1, 0), ("queued", 0, 0), ("waiting", 0, 0), ("paused", 0, 1)],
)
def test_the_database_refuses_a_lease_or_a_due_time_that_does_not_fit_the_state(state, leased, due):
    run = started(lambda run: None)
    times = {"lease_until": run.due_at if leased else None, "due_at": run.due_at if due else None}

    with pytest.raises(IntegrityError):
        Run.objects.update(state=state, **times)
