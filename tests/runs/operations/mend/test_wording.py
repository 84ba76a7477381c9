"""What a person is told about a paid order that they mend."""

import pytest

from runs.engine.agents import find_agent
from runs.status.run import run_status
from runs.status.stages import unfinished_by_stage
from tests.runs.operations.mend.support import Bank, Script, mended, plan, refused
from tests.support.inline import finish, order

pytestmark = pytest.mark.usefixtures("database")


@pytest.fixture
def untold(provider):
    provider.fail("notification", 402)
    return finish(order())


def test_a_refusal_names_the_payment_behind_a_later_effect(untold):
    said = refused(untold, "payment:1042")
    assert "The reservation for 1042 has happened" in said
    assert "The payment for 1042 ($84.20) has happened" in said


def test_a_later_step_is_offered_only_if_there_is_one():
    bank = Bank()
    assert "Redo from a later step" in refused(Script(bank.pay).run(), "first")
    halts = Script(lambda run, amount: [bank.pay(run, amount), 1 / 0]).run()
    assert "as ch-1. First have an admin undo it" in refused(halts, "first")


def test_a_corrected_subject_is_foreseen_and_then_blamed(untold):
    assert "from order_id, it is for the new one" in plan(untold, order_id="1099").sent[0]
    assert "subject" not in plan(untold, email="ada@example.com").sent[0]
    run = mended(untold, order_id="1099")
    assert "1042 has happened in this run" in run.error
    assert "its corrected input" in run.error
    assert "It blocks again, unless" in run_status(run).preview.sentence


def test_home_counts_it_at_the_stage_where_the_correction_blocked_it(untold):
    assert mended(untold, amount=99).stage == "payment"
    assert [each.stopped for each in unfinished_by_stage(find_agent("fulfillment"))] == [1, 0, 0]
