"""Undoing a Stripe payment, judged by the stand-in's own record of refunds."""

import pytest

from ledger.models import Entry
from runs.engine.ledger_runs import start_undo
from tests.runs.providers.test_stripe_payments import card_order, one_attempt, payment, waited_out
from tests.runs.providers.test_stripe_payments import stripe as stripe
from tests.support.inline import finish, resumed
from tests.support.provider import DROP, LOSE
from tests.support.stripe_stand_in import CRASH_AFTER, CRASH_BEFORE, Answer

BY_HAND = {"payment_intent": "pi_1"}


@pytest.fixture
def undo(stripe):
    finish(card_order())
    return start_undo(payment().pk, payment().version, "admin", "returned")


def refund():
    return Entry.objects.get(action="payment:undo")


@pytest.mark.parametrize("forgotten", [False, True], ids=["key kept", "key forgotten"])
@pytest.mark.parametrize("fault", [DROP, LOSE, CRASH_BEFORE, CRASH_AFTER, 409, 429])
def test_a_fault_in_a_refund_ends_in_one_refund(stripe, undo, fault, forgotten):
    stripe.fail("refund", fault)
    one_attempt(undo)
    assert refund().state == ("unsent" if fault == 429 else "unknown")
    if forgotten:
        stripe.saved.clear()
    stripe.fail("list_refunds", DROP)
    assert (waited_out(undo).result, payment().state) == ({"undo": "re_1"}, "reversed")
    assert (stripe.refunded(), len(stripe.refunds)) == (8420, 1)


@pytest.mark.parametrize("call", ["list_refunds", "refund"])
def test_a_refund_waits_out_stripes_limit(stripe, undo, call):
    stripe.fail(call, *[429] * 5)
    assert (waited_out(undo).state, len(stripe.refunds)) == ("succeeded", 1)


def test_a_pending_refund_is_waited_for(stripe, undo):
    stripe.refund_status = "pending"
    assert (one_attempt(one_attempt(undo)).state, payment().state) == ("waiting", "reversing")
    stripe.refunds[0]["status"] = "succeeded"
    assert (one_attempt(undo).state, stripe.asked()["refund"]) == ("succeeded", 1)


@pytest.mark.parametrize("at_first", ["pending", "failed"])
def test_a_failed_refund_is_refused_and_resume_makes_another(stripe, undo, at_first):
    stripe.refund_status = at_first
    one_attempt(undo)
    stripe.refunds[0]["status"], stripe.refund_status = "failed", "succeeded"
    assert (finish(undo).state, refund().state) == ("failed", "refused")
    assert (resumed(undo).result, stripe.refunded()) == ({"undo": "re_2"}, 8420)


def test_a_refund_that_stripe_rejects_is_refused(stripe, undo):
    stripe.fail("refund", Answer(400, code="charge_disputed"))
    assert (finish(undo).state, refund().state, stripe.refunds) == ("failed", "refused", [])


@pytest.mark.parametrize("amounts", [[420], [8420], [420, 8000]])
def test_refunds_made_by_hand_count(stripe, undo, amounts):
    for amount in amounts:
        stripe.refund({**BY_HAND, "amount": amount})
    assert finish(undo).result == {"undo": stripe.refunds[-1]["id"]}
    assert (stripe.refunded(), stripe.asked()["refund"]) == (8420, amounts == [420])


def test_a_refund_that_gets_in_first_is_not_a_refusal(stripe, undo):
    stripe.fail("refund", lambda: stripe.refund(BY_HAND))
    assert (finish(undo).result, stripe.refunded()) == ({"undo": "re_1"}, 8420)
