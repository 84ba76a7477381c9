"""Correcting a stopped run's input, and redoing it from a step."""

import pytest

from runs.engine import Fatal, agent, start
from runs.operations.mend import mend
from tests.support.inline import drain
from tests.support.waiting import fresh

pytestmark = pytest.mark.django_db(transaction=True)
answers = []


@agent("mend-sums")
def sums(run, base: int):
    first = run.step("first", lambda: base)
    second = run.step("second", answers.pop)

    def check():
        if second < 0:
            raise Fatal("it is negative")

    run.step("check", check)
    return [base, first, second]


def test_a_redo_replaces_the_wrong_answer_and_a_correction_keeps_saved_steps():
    answers[:] = [5, -1]
    run = start("mend-sums", key="a", input={"base": 1})
    drain()
    assert fresh(run).state == "failed"
    mend(run.pk, "ada", from_step="second", input={"base": 2}, why="It was wrong.")
    drain()
    run = fresh(run)
    assert (run.result, run.steps_done) == ([2, 1, 5], 3)
    assert [step.name for step in run.mendings.get().steps.order_by("pk")] == ["second", "check"]
    assert {start("mend-sums", key="a", input={"base": base}) for base in (1, 2)} == {run}
