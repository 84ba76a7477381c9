"""Orders paid through the stand-in for Stripe, judged by its own record of charges."""

from datetime import timedelta

import pytest

from ledger.base import clock
from ledger.models import Entry
from runs.engine.errors import NotPossible
from runs.engine.executor import execute
from runs.engine.ledger_runs import start_check
from runs.engine.watch import Watch
from runs.models import Run
from runs.operations import control
from runs.operations.mend import mend
from tests.support.inline import claim, finish, order, resumed
from tests.support.processes import kill_worker
from tests.support.provider import DROP, LOSE
from tests.support.stripe_stand_in import (
    CRASH_AFTER,
    CRASH_BEFORE,
    SECRET_KEY,
    Answer,
    StripeStandIn,
)
from tests.support.time import skip
from tests.support.waiting import fresh, reaches

ONCE = [("pi_1", 8420, "usd")]


@pytest.fixture
def stripe(database, provider, settings):
    with StripeStandIn() as server:
        settings.CHECKPOINTS_PROVIDERS["payment"].update(url=server.url, token=SECRET_KEY)
        yield server


def card_order(payment_method="pm_good", **changes):
    return order(payment_method=payment_method, **changes)


def one_attempt(run):
    Run.objects.filter(pk=run.pk).exclude(due_at=None).update(due_at=run.created_at)
    execute(claim(), Watch())
    return fresh(run)


def waited_out(run):
    for _ in range(20):
        skip(minutes=5)
        if (run := finish(run)).state != "waiting":
            break
    return run


def payment():
    return Entry.objects.get(action="payment", subject="1042")


def lose_the_ledger():
    """What a backup from before the order would hold."""
    Entry.objects.update(subject="forgotten")


def test_an_order_is_paid_in_two_calls(stripe):
    assert finish(card_order(customer="cus_1")).result["payment"] == "pi_1"
    assert (stripe.charges, stripe.asked()) == (ONCE, {"create": 1, "confirm": 1})
    intent = stripe.intents["pi_1"]
    assert (intent["customer"], payment().reference) == ("cus_1", "pi_1")
    assert intent["metadata"] == {"checkpoints_key": payment().key, "checkpoints_subject": "1042"}
    assert not any("telemetry" in str(headers).lower() for _, headers in stripe.requests)


def test_the_amount_is_in_stripes_unit(stripe):
    for currency in ("jpy", "isk"):
        finish(card_order(order_id=currency, amount=500, currency=currency))
    assert stripe.charges == [("pi_1", 500, "jpy"), ("pi_2", 50_000, "isk")]


@pytest.mark.parametrize("changes", [{"payment_method": None}, {"currency": "mga"}])
def test_what_stripe_cannot_take_is_refused_before_any_call(stripe, changes):
    finish(card_order(**changes))
    assert (payment().state, stripe.requests) == ("refused", [])


def test_an_invalid_request_is_refused(stripe):
    assert "refused: No such PaymentMethod" in finish(card_order("pm_missing")).error


@pytest.mark.parametrize(
    ("call", "fault", "state"),
    [
        *[("create", fault, "unsent") for fault in (DROP, LOSE, CRASH_BEFORE, 401, 409, 429, 503)],
        ("create", Answer(400, should_retry="true"), "unsent"),
        *[("confirm", fault, "unsent") for fault in (401, 429, Answer(400, code="rate_limit"))],
        *[("confirm", fault, "unknown") for fault in (DROP, LOSE, CRASH_AFTER, 409, 503)],
        ("confirm", Answer(400, should_retry="true"), "unknown"),
    ],
    ids=str,
)
def test_a_fault_in_either_call_ends_in_one_charge(stripe, call, fault, state):
    stripe.fail(call, fault)
    run = one_attempt(card_order())
    assert (payment().state, stripe.asked()[call]) == (state, 1)
    assert (waited_out(run).state, stripe.charges) == ("succeeded", ONCE)


@pytest.mark.parametrize(
    ("call", "fault", "state", "seconds"),
    [
        ("create", Answer(429), "unsent", 4),
        ("confirm", Answer(429, code="lock_timeout", should_retry="true"), "unsent", 4),
        ("confirm", Answer(429, retry_after="60"), "unsent", 60),
        ("confirm", Answer(409, should_retry="true"), "unknown", 4),
        ("confirm", Answer(503, retry_after="60"), "unknown", 60),
    ],
    ids=str,
)
def test_stripe_is_waited_for_when_it_asks(stripe, settings, call, fault, state, seconds):
    settings.CHECKPOINTS_RETRY_SECONDS = 1
    stripe.fail(call, *[fault] * 5)
    run = finish(card_order())
    assert (run.reason, payment().state, stripe.asked()[call]) == ("provider", state, 1)
    assert seconds / 4 < (run.due_at - clock.now()).total_seconds() <= seconds
    assert (waited_out(run).state, stripe.charges) == ("succeeded", ONCE)


def test_a_429_on_reading_the_intent_is_waited_for_too(stripe):
    stripe.fail("confirm", 429)
    stripe.fail("retrieve", *[429] * 5)
    assert (waited_out(card_order()).state, stripe.charges) == ("succeeded", ONCE)


def test_a_429_that_is_not_to_be_retried_gets_no_patience(stripe):
    stripe.fail("create", *[Answer(429, should_retry="false")] * 5)
    assert (finish(card_order()).reason, stripe.intents) == ("not_sent", {})


@pytest.mark.parametrize(
    "faults", [{}, {"confirm": [DROP]}, {"cancel": [DROP], "retrieve": [None, DROP]}], ids=str
)
def test_a_decline_names_its_code_and_advice_however_it_is_learned(stripe, faults):
    stripe.decline = {"decline_code": "insufficient_funds", "advice_code": "try_again_later"}
    for call, met in faults.items():
        stripe.fail(call, *met)
    assert finish(card_order("pm_declined", customer="cus_1")).error.endswith(
        "refused: Your card was declined. Stripe's code is insufficient_funds, "
        "and its advice is try_again_later (pi_1)"
    )


@pytest.mark.parametrize("fault", [DROP, LOSE])
def test_a_resend_after_stripe_forgot_the_key_pays_the_same_intent(stripe, fault):
    stripe.fail("confirm", fault)
    run = one_attempt(card_order())
    stripe.saved.clear()
    month_ago = payment().key_first_sent_at - timedelta(days=30)
    Entry.objects.update(key_first_sent_at=month_ago)
    stripe.fail("retrieve", DROP, 429, 500)  # the lookup fails twice, and one resend does
    assert (waited_out(run).state, stripe.charges, len(stripe.intents)) == ("succeeded", ONCE, 1)


@pytest.mark.parametrize("method", ["pm_declined", "pm_action", "pm_capture"])
@pytest.mark.parametrize(
    "faults", [{}, {"confirm": DROP}, {"cancel": DROP}, {"cancel": CRASH_BEFORE}], ids=str
)
def test_an_unpaid_intent_is_canceled_before_another_is_made(stripe, method, faults):
    for call, fault in faults.items():
        stripe.fail(call, fault)
    run = finish(card_order(method, customer="cus_1"))
    assert (run.state, payment().state) == ("failed", "refused")
    assert (stripe.intents["pi_1"]["status"], stripe.charges) == ("canceled", [])

    stripe.methods[method] = "succeeded"
    assert (resumed(run).state, stripe.charges) == ("succeeded", [("pi_2", 8420, "usd")])


@pytest.mark.parametrize(
    "faults", [{}, {"confirm": [DROP]}, {"cancel": [DROP], "retrieve": [None, DROP]}], ids=str
)
@pytest.mark.parametrize(
    ("decline", "payer"),
    [
        ({"decline_code": "stolen_card"}, {"customer": "cus_1"}),
        (
            {"decline_code": "do_not_honor", "advice_code": "do_not_try_again"},
            {"customer": "cus_1"},
        ),
        ({"decline_code": "insufficient_funds", "advice_code": "try_again_later"}, {}),
    ],
    ids=["code", "advice", "guest"],
)
def test_where_only_another_method_can_help_only_another_is_tried(stripe, decline, payer, faults):
    stripe.decline = decline
    for call, met in faults.items():
        stripe.fail(call, *met)
    run = finish(card_order("pm_declined", **payer))
    assert (run.reason, "sk for another" in run.error) == ("refused_for_good", True)
    with pytest.raises(NotPossible, match="Resume is off"):
        resumed(run)

    control.cancel(run.pk, "operator")
    assert finish(card_order(**payer)).state == "succeeded"
    assert (stripe.charges, stripe.asked()["confirm"]) == ([("pi_2", 8420, "usd")], 2)


@pytest.mark.parametrize("method", ["pm_declined", None])
def test_a_guests_order_is_given_another_method_and_charged_once(stripe, method):
    run = finish(card_order(method))
    with pytest.raises(NotPossible, match="correct the run's input"):
        resumed(run)

    mend(run.pk, "admin", input={"payment_method": "pm_good"})
    assert finish(run).state == "succeeded"
    assert stripe.charges == [(payment().confirmation_id, 8420, "usd")]
    assert stripe.asked()["confirm"] == (2 if method else 1)


def test_a_guests_method_is_used_up_by_a_call_for_authentication_too(stripe):
    assert finish(card_order("pm_action")).reason == "refused_for_good"


def test_a_decline_stays_in_doubt_until_it_is_canceled(stripe):
    stripe.fail("cancel", *[429] * 10)
    assert "Your card was declined." in one_attempt(one_attempt(card_order("pm_declined"))).error
    assert (payment().state, stripe.asked()["confirm"]) == ("unknown", 1)


def test_an_intent_that_is_paid_just_before_its_cancel_is_a_payment(stripe):
    stripe.fail("cancel", lambda: stripe.move("pi_1", "succeeded"))
    assert (finish(card_order("pm_action")).state, stripe.charges) == ("succeeded", ONCE)


def test_a_replayed_500_on_confirm_cancels_the_intent(stripe):
    stripe.fail("confirm", CRASH_BEFORE)
    run = finish(card_order())
    assert (stripe.intents["pi_1"]["status"], stripe.asked()["confirm"]) == ("canceled", 2)

    finish(start_check(payment(), "operator"))
    assert payment().state == "refused"
    for _ in range(2):  # the first may only show the refusal
        run = run if run.state == "succeeded" else resumed(run)
    assert stripe.charges == [("pi_2", 8420, "usd")]


def test_a_500_that_is_not_to_be_retried_cancels_the_intent_at_once(stripe):
    stripe.fail("confirm", Answer(500, should_retry="false"))
    one_attempt(card_order())
    assert (payment().state, stripe.intents["pi_1"]["status"]) == ("refused", "canceled")


@pytest.mark.parametrize(
    ("status", "state"), [("succeeded", "confirmed"), ("requires_payment_method", "refused")]
)
def test_processing_is_waited_for(stripe, status, state):
    run = one_attempt(one_attempt(one_attempt(card_order("pm_slow"))))
    assert (run.state, payment().state) == ("waiting", "unknown")

    stripe.move("pi_1", status)
    one_attempt(run)
    assert (payment().state, stripe.asked()["confirm"]) == (state, 1)


@pytest.mark.parametrize("faults", [[], [CRASH_AFTER, None, CRASH_BEFORE], [503]], ids=str)
def test_a_restored_database_comes_to_the_same_intent(stripe, faults):
    stripe.fail("create", *faults)
    paid = finish(card_order()).result["payment"]
    lose_the_ledger()
    assert finish(card_order()).result["payment"] == paid
    assert (len(stripe.charges), stripe.asked()["confirm"]) == (1, 1)


def test_another_amount_under_a_restored_key_is_doubt_and_not_a_refusal(stripe):
    finish(card_order())
    lose_the_ledger()
    stripe.search_lags = False
    finish(card_order(amount=100))
    assert (payment().state, stripe.charges) == ("unknown", ONCE)


def test_search_finds_a_payment_whose_reference_and_key_are_both_gone(stripe):
    stripe.fail("confirm", DROP)
    run = one_attempt(card_order())
    Entry.objects.update(reference="")
    stripe.saved.clear()
    stripe.search_lags = False
    assert (finish(run).state, stripe.charges) == ("succeeded", ONCE)


def test_an_intent_that_this_account_does_not_have_stays_in_doubt(stripe):
    stripe.fail("confirm", DROP)
    run = one_attempt(card_order())
    stripe.intents.clear()
    assert (finish(run).state, payment().state, stripe.intents) == ("failed", "unknown", {})


def test_a_worker_killed_after_the_confirm_charges_once(stripe, processes):
    charged, run = stripe.gate("confirm", after=True), card_order()
    processes.work(CHECKPOINTS_PAYMENT_URL=stripe.url, CHECKPOINTS_PAYMENT_TOKEN=SECRET_KEY)
    charged.wait()
    kill_worker(run)
    assert reaches(run, "succeeded").result["payment"] == "pi_1"
    assert (stripe.charges, stripe.asked()["confirm"]) == (ONCE, 1)
