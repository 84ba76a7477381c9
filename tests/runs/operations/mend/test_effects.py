"""Mending across an effect. Each line of the plan is set against what the provider then sees."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from ledger.actions import NotSent, Refused, RefusedForGood, action
from ledger.amendments import Kind, amend
from ledger.base import clock
from ledger.models import Entry
from ledger.pages.consequences import consequence
from runs.engine.ledger_runs import start_undo
from runs.models import Run, Step
from runs.operations import control
from runs.operations.mend import mend
from runs.status.loose_ends import loose_ends
from runs.status.stages import stages_of
from tests.runs.operations.mend.support import (
    ON_BOTH,
    Bank,
    Script,
    entry,
    mended,
    plan,
    refused,
    say,
    set_aside,
)
from tests.support.inline import drain, finish, order, resumed
from tests.support.routes import as_a
from tests.support.waiting import fresh

pytestmark = ON_BOTH
SENT = "The toll for 7, with the request that the agent now makes"


def test_a_declined_order_is_given_another_payment_method_and_charged_once(provider):
    provider.fail("payment", 402)
    run = finish(order(payment_method="pm_1"))
    assert mended(run, payment_method="pm_2").state == "succeeded"
    assert provider.done() == ["payment", "reservation", "notification"]
    assert provider.effects[0]["request"]["payment_method"] == "pm_2"
    assert len(set(provider.keys("payment"))) == 2


@pytest.mark.parametrize("fault", [Refused("no"), NotSent("down")], ids=["refused", "unsent"])
@pytest.mark.parametrize(
    ("how", "amount"), [({"from_step": "first"}, 1), ({"note": "x"}, 1), ({"amount": 2}, 2)]
)
def test_what_did_not_happen_is_sent_once_for_each_mending(fault, how, amount):
    bank = Bank(fault, fault)
    run = Script(bank.pay, fails=0).run()
    assert plan(run, **how).sent[0] == f"{SENT}."
    assert (mended(run, **how).state, bank.asked) == ("failed", [1, amount])
    assert (mended(run, "toll:7").steps_done, bank.charged) == (3, [amount])


def test_a_request_that_was_refused_for_good_is_never_sent_again():
    bank = Bank(RefusedForGood("stolen"))
    run = Script(bank.pay, fails=0).run()
    assert plan(run, "first").sent[0] == f"{SENT}, unless that is one refused for good."
    for how in ({"from_step": "first"}, {"note": "x"}):
        assert (mended(run, **how).reason, bank.asked) == ("refused_for_good", [1])
    assert (mended(run, amount=2).state, bank.asked) == ("succeeded", [1, 2])


def test_a_refusal_that_the_agent_took_is_kept_by_a_correction_and_tried_again_by_a_redo():
    bank = Bank(Refused("no"))
    run = Script(lambda run, amount: bank.tries(run, amount).refused, fails=2).run()
    assert len(plan(run, amount=2).sent) == 1
    assert "not done again: 'first', 'toll:7'" in plan(run, amount=2).kept[0]
    assert (mended(run, note="x").step_name, bank.asked) == ("last", [1])
    assert plan(run, "toll:7").sent[0] == f"{SENT}."
    run = mended(run, "toll:7")
    assert (run.state, run.result, run.steps_done, bank.charged) == ("succeeded", None, 3, [1])


def test_an_effect_that_stands_is_named_and_a_later_redo_keeps_it():
    bank = Bank()
    run = Script(bank.pay).run()
    assert "The toll for 7 has happened, as ch-1. Redo from a later" in refused(run, "first")
    assert plan(run, "toll:7").obstacles[0].entry == entry()
    assert plan(run, "last").kept[1] == "Nothing that has happened is done twice."
    assert (mended(run, "last").result, bank.asked) == ("ch-1", [1])


def test_a_changed_request_blocks_and_a_second_correction_takes_its_proposal_back():
    bank = Bank()
    run = Script(bank.pay).run()
    assert "the run blocks there" in plan(run, amount=2).kept[2]
    assert (mended(run, amount=2).reason, bool(entry().proposed_json)) == ("request_changed", True)
    assert "has happened" in refused(run, "first")
    seen = entry().version
    mend(run.pk, "ada", input={"amount": 1})
    assert (entry().proposed_json, entry().version) == ("", seen + 1)
    assert (finish(run).result, bank.asked) == ("ch-1", [1])


def test_an_amendments_form_names_no_amount_from_before_a_correction(provider):
    provider.fail("reservation", 402)
    run = finish(order())
    payment = Entry.objects.get(action="payment")
    mend(run.pk, "ada", input={"amount": 100})
    assert "whatever that run asks for" in consequence(payment, Kind.AGAIN)
    drain()
    assert "charged $1.00" in consequence(payment, Kind.AGAIN)


def test_a_correction_of_the_subject_does_not_make_a_second_effect(provider):
    provider.fail("reservation", 402)
    run = mended(finish(order()), order_id="1043")
    assert (run.reason, provider.done()) == ("effect_skipped", ["payment"])


def test_a_doubt_stands_in_the_way_until_it_is_settled():
    bank = Bank(TimeoutError("no answer"))
    run = Script(bank.pay, fails=0).run()
    assert "may have happened. First have an admin settle" in refused(run, "first")
    assert "is settled first" in plan(run, amount=2).sent[0]
    assert (mended(run, amount=2).state, bank.asked) == ("blocked", [1])
    assert "may have happened" in refused(run, "first")
    say(Kind.DID_NOT_HAPPEN)
    assert (mended(run, "first").state, bank.charged) == ("succeeded", [2])


def test_a_doubt_on_an_older_row_stands_in_the_way_of_a_step_that_was_put_before_it():
    bank = Bank(NotSent("down"), TimeoutError("no answer"))
    deployed = []
    run = Script(lambda run, _: bank.pay(run, run.step("price", int, 5) if deployed else 1)).run()
    deployed.append(True)
    assert "The toll for 7 may have happened" in refused(resumed(run), "price")


@pytest.mark.parametrize(
    ("faults", "named"), [((), "has happened, as ch-1"), ([TimeoutError()], "may have happened")]
)
def test_after_do_it_again_the_earlier_one_stands_and_the_plan_owns_up_to_the_next(faults, named):
    bank = Bank(*faults)
    run = Script(bank.pay).run()
    say(Kind.AGAIN)
    assert named in refused(run, "first")
    planned = plan(run, amount=2)
    assert named in planned.kept[0]
    assert not any("twice" in line or "blocks" in line for line in planned.kept)
    assert planned.sent[0].startswith("The toll for 7 again, as an admin has recorded")
    mended(run, amount=2)
    assert bank.asked == [1, 2]


def test_an_effect_can_be_redone_once_it_is_undone_and_an_admin_wants_it_again():
    bank = Bank()
    run = Script(bank.pay).run()
    start_undo(entry().pk, entry().version, "ada", "It was wrong")
    assert "is being undone, and still stands" in refused(run, "first")
    drain()
    assert "is undone. If the agent asks for it again" in plan(run, "first").sent[0]
    assert (mended(run, "first", amount=2).reason, bank.asked) == ("undone", [1])
    say(Kind.AGAIN)
    run = resumed(run)
    assert (run.result, run.steps_done, bank.charged, bank.refunded) == (
        "ch-2",
        3,
        [1, 2],
        ["ch-1"],
    )
    assert not loose_ends(9)


def test_an_effect_that_was_set_aside_and_turns_out_to_stand_is_a_loose_end():
    bank = Bank()
    run = Script(lambda run, amount: amount and bank.pay(run, amount)).run()
    say(Kind.REVERSED)
    assert mended(run, "first", amount=0).state == "succeeded"
    say(Kind.HAPPENED, confirmation_id="ch-1")
    (end,) = loose_ends(9)
    assert end.sentence == "Its run no longer asks for it, but the toll stands."
    assert Kind.KEEP.label in as_a("admin").get(end.entry.get_absolute_url()).text


def test_the_runs_own_undo_stands_in_the_way():
    bank = Bank()
    run = Script(lambda run, amount: run.undo(bank.tries(run, amount)).confirmation_id).run()
    for name in ("first", "undo toll:7"):
        assert "'undo toll:7' is part of an undo" in refused(run, name)
    assert len(plan(run, amount=2).sent) == 1
    assert (mended(run, amount=2).result, bank.asked, bank.refunded) == ("re-1", [1], ["ch-1"])


def test_another_runs_effect_is_not_promised_as_a_send_and_each_keeps_its_proposal():
    bank = Bank()
    script = Script(bank.pay, fails=0)
    _, second, third = (script.run(amount=amount) for amount in (1, 2, 3))
    assert "in the ledger already, with another request" in plan(third, amount=1).sent[0]
    mend(third.pk, "ada", input={"amount": 1})
    assert "2" in entry().proposed_json
    assert (finish(third).result, set_aside(third)) == ("ch-1", ["toll:7"])
    assert (mended(second, "first").reason, bank.asked) == ("request_changed", [1])


def test_a_long_run_takes_no_more_queries_than_a_short_one():
    def queries(effects, steps):
        bank = Bank(*[Refused("no")] * effects)
        subjects = [f"{effects}-{number}" for number in range(effects)]
        run = Script(lambda run, _: [run.try_effect(bank.toll, s, amount=1) for s in subjects])
        run, kinds = run.run(), ["step", "wait", "ask", "runs", "shards"]
        Step.objects.bulk_create(
            Step(run=run, name=n, kind=kinds[n % 5], state="done", started_at=clock.now())
            for n in range(steps)
        )
        with CaptureQueriesContext(connection) as made:
            planned = plan(run, "first", amount=2)
            assert (planned.kept, len(planned.sent)) == ([], 7)
            mend(run.pk, "ada", from_step="first", input={"amount": 2})
        assert len(set_aside(run)) == effects + steps + 2
        control.cancel(run.pk, "ada")
        return len(made)

    assert queries(6, 10) == queries(30, 1000)


def test_a_charge_that_the_mended_run_has_made_is_its_own_while_the_run_is_stopped():
    bank = Bank(Refused("no"), TimeoutError("no answer"))
    run = mended(Script(bank.pay, fails=0).run(), amount=2)
    Run.objects.update(state="failed", reason="no_answer")  # as with a provider that has a lookup
    say(Kind.HAPPENED, confirmation_id="ch-1")
    assert not loose_ends(9)
    control.cancel(run.pk, "ada")
    assert "was cancelled" in loose_ends(9)[0].sentence


@pytest.mark.parametrize("refusals", [[], [RefusedForGood("stolen")]])
def test_a_refunded_charge_is_made_anew_although_a_later_effect_stands(refusals):
    bank, shipped = Bank(), []

    @action("ship", provider=bank.toll.provider)
    def ship(call):
        shipped.append(call.subject)
        return "sh-1"

    run = Script(lambda run, amount: [bank.pay(run, amount), run.effect(ship, "7").already]).run()
    say(Kind.REVERSED)
    say(Kind.AGAIN)
    if refusals:
        bank.faults += refusals
        run = resumed(run)
    assert plan(run, amount=2).sent[0].startswith(SENT)
    run = mended(run, amount=2)
    assert (run.state, run.error, bank.charged, shipped) == ("succeeded", "", [1, 2], ["7"])
    assert not loose_ends(9)


def test_a_second_charge_that_was_refused_for_good_can_be_corrected():
    bank = Bank()
    run = Script(bank.pay).run()
    say(Kind.AGAIN)
    bank.faults.append(RefusedForGood("stolen"))
    assert resumed(run).reason == "refused_for_good"
    assert mended(run, note="The request is the same.").reason == "refused_for_good"
    assert (mended(run, amount=2).state, bank.asked) == ("succeeded", [1, 1, 2])


@pytest.mark.parametrize("refusals", [0, 1])
def test_the_runs_page_names_no_amount_from_before_a_correction(provider, refusals):
    provider.fail("reservation", 402)
    run = finish(order())
    payment = Entry.objects.get(action="payment")
    amend(payment.pk, payment.version, Kind.AGAIN, by="ada", reason="Seen")
    if refusals:
        provider.fail("payment", 402)
        resumed(run)
    page = as_a("admin")
    assert "payment of $84.20 again" in page.get(run.get_absolute_url()).text
    mend(run.pk, "ada", input={"amount": 100})
    control.pause(run.pk, "ada")
    assert "payment again, as a" in page.get(run.get_absolute_url()).text
    assert stages_of([fresh(run)])[0][0].detail == "$1.00"
    assert resumed(run).state == "succeeded"
    assert provider.effects[1]["request"]["amount"] == 100


def test_a_correction_keeps_a_charge_ahead_of_a_later_effect_that_is_to_be_done_again():
    bank, shipped = Bank(), []

    @action("ship", provider=bank.toll.provider)
    def ship(call):
        shipped.append(call.subject)
        return f"sh-{len(shipped)}"

    script = Script(lambda run, n: [bank.pay(run, n), run.effect(ship, "7").already], fails=2)
    run, shipment = script.run(), Entry.objects.get(action="ship")
    amend(shipment.pk, shipment.version, Kind.AGAIN, by="ada", reason="Lost in the post")
    for amount in (2, 3):
        say(Kind.REVERSED)
        say(Kind.AGAIN)
        run = mended(run, amount=amount)
    assert (run.state, run.error, bank.charged, len(shipped)) == ("succeeded", "", [1, 2, 3], 2)
