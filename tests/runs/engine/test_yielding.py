"""Started work finishes first."""

from datetime import timedelta

import pytest

from ledger.actions import action
from runs.engine.executor import execute
from runs.engine.watch import Watch
from runs.models import Run
from tests.support.inline import claim, started
from tests.support.waiting import fresh

pytestmark = pytest.mark.usefixtures("database")

charge = action("yielding-charge")(lambda call: "ch_1")


class Crowded(Watch):
    def others_are_waiting(self):
        return True


@pytest.fixture(autouse=True)
def short_slices(settings):
    settings.CHECKPOINTS_SLICE_SECONDS = 0


def steps(run):
    for number in range(200):
        run.step(str(number), int)


def charged(run):
    run.effect(charge, "1")
    steps(run)


def test_a_run_with_an_effect_does_not_give_way_to_a_later_one():
    first, _ = started(charged), started(steps)
    execute(claim(), Crowded())

    assert fresh(first).state == "succeeded"


def test_a_run_with_none_goes_to_the_back():
    _, second = started(steps), started(steps)
    execute(claim(), Crowded())

    assert claim().run_id == second.pk


def test_a_run_with_an_effect_gives_way_to_an_earlier_one_and_keeps_its_place():
    run, earlier, later = started(charged), started(steps), started(steps)
    claimed = claim()
    Run.objects.filter(pk=earlier.pk).update(due_at=run.created_at - timedelta(seconds=1))
    execute(claimed, Crowded())

    assert [claim().run_id for _ in range(3)] == [earlier.pk, run.pk, later.pk]
