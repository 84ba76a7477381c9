"""`run.try_effect` and `run.undo`, judged by what the provider did."""

import uuid
from itertools import count

import pytest

from ledger import actions, amendments
from ledger.actions import Refused, action
from ledger.amendments import Kind, NotAmended
from ledger.models import Entry, Movement
from runs.engine import claims, effects
from runs.engine.executor import execute
from runs.engine.watch import Watch
from runs.models import Checkpoint, Run
from runs.operations import control
from runs.status.entries import as_used_by
from tests.ledger.gateway import Reply
from tests.ledger.shop import SIGNED, Shop, nap, refund_as_an_admin, said, say, woken
from tests.runs.engine.test_outages import either_way, losing
from tests.support.inline import claim, drain, finish, ran, resumed
from tests.support.ledger_pages import AmendmentForm, amend, entry_of, needs_a_person, words
from tests.support.threads import at_once
from tests.support.time import skip
from tests.support.waiting import fresh

pytestmark = pytest.mark.usefixtures("database")


@pytest.fixture
def shop(database, monkeypatch):
    monkeypatch.setattr(actions, "_declared", {})
    monkeypatch.setattr(actions, "_described", {})
    return Shop()


@pytest.mark.both_databases
def test_a_refusal_is_refunded_once_and_replays_as_it_was(shop):
    shop.at["undone"] = nap
    run = woken(shop.order())

    assert (run.state, run.result, run.steps_done, said()) == ("succeeded", "no", 4, [])
    assert (shop.refunds(), len(shop.bank.requests)) == (shop.bank.charges(), 2)
    assert len(shop.depot.requests) == 1
    seen = [(receipt, receipt.movement_id) for _, receipt in shop.receipts]
    assert seen[:3] == seen[3:]
    charge, refund = Movement.objects.order_by("pk")
    paid, stock, undone = (receipt for _, receipt in shop.receipts[:3])
    assert (paid.movement_id, stock.movement_id, undone.movement_id) == (charge.pk, None, refund.pk)
    assert (undone.confirmation_id, undone.already) == (shop.bank.record[1].id, False)
    assert (refund.reverses, refund.undo_entry) == (charge, entry_of("payment:undo"))


def test_what_is_not_refused_is_an_ordinary_effect(shop):
    shop.replies["reserve"] = [Reply.NOT_SENT, Reply.DROP]
    assert (shop.order().result, shop.refunds(), len(shop.depot.record)) == (None, [], 1)
    assert not shop.got("tried")[0].already


def test_doubt_is_never_returned_as_a_refusal(shop):
    shop.replies["reserve"] = [Reply.LOSE, Reply.REFUSE]
    assert (shop.order().reason, shop.got("tried"), shop.refunds()) == ("resend_refused", [], [])


def test_a_decline_that_a_lookup_finds_is_a_sure_refusal(shop):
    shop.replies["reserve"] = [Reply.DECLINE]
    assert (shop.order().result, len(shop.depot.requests)) == ("declined", 1)


def test_an_older_refusal_is_sent_again_and_the_first_run_keeps_its_branch(shop):
    shop.at["tried"] = nap
    first = shop.order()
    shop.replies["reserve"] = [Reply.OK]
    second = ran(lambda run: run.try_effect(shop.reserve, "1042").confirmation_id)

    assert (second.result, len(set(shop.depot.requests))) == (shop.depot.record[0].id, 2)
    assert as_used_by(first, first.steps.get(name="reservation:1042")).state == "refused"
    assert (woken(first).result, len(shop.depot.requests), said()) == ("no", 2, [])


def test_a_refusal_of_another_runs_send_under_our_key_is_not_ours(shop):
    shop.replies["reserve"] = [Reply.NOT_SENT, Reply.REFUSE, Reply.OK]
    ours = ran(lambda run: run.try_effect(shop.reserve, "1042").refused, retries=0)
    ran(lambda run: run.effect(shop.reserve, "1042"))
    assert (resumed(ours).state, fresh(ours).result) == ("succeeded", None)


@either_way
@pytest.mark.parametrize("at", ["refusal", "decision"])
def test_a_commit_that_is_lost_changes_nothing(shop, stood, at):
    where = (effects._Sender, "refused") if at == "refusal" else (Checkpoint.objects, "create")
    with losing(*where, stood=stood):
        run = shop.order()
    assert (run.result, run.attempt, run.steps_done) == ("no", 1, 3)
    assert (len(shop.depot.requests), len(shop.refunds()), Entry.objects.count()) == (1, 1, 3)


def test_a_saved_refusal_is_never_returned_by_effect(shop):
    calls = ["try_effect"]

    def checkout(run):
        getattr(run, calls[0])(shop.reserve, "1042")
        nap(run)

    run = ran(checkout)
    calls[0] = "effect"
    assert "Restore the code" in woken(run).error
    calls[0] = "try_effect"
    assert (resumed(run).state, len(shop.depot.requests)) == ("succeeded", 1)


def test_a_refusal_that_turns_out_to_have_happened_is_on_home_even_with_no_run(shop, admin):
    shop.order()
    Run.objects.all().delete()
    form = amend(admin, entry_of("reservation"), "It happened", confirmation_id="r-1")
    assert "A run has gone on without it" in form
    assert "went on without it. It has happened after all (r-1)" in needs_a_person(admin)

    amend(admin, entry_of("reservation"), "It has been dealt with")
    say(Kind.HAPPENED, "reservation", confirmation_id="r-2")
    assert said() == []


@pytest.mark.parametrize("maker", ["this run", "another run", "an admin"])
def test_already_says_who_made_it_and_stays_so(shop, maker):
    if maker == "another run":
        shop.order(refunds=False)
    elif maker == "an admin":
        amendments.enter("payment", "1042", "till-7", **SIGNED)
    shop.at["paid"] = nap
    run = shop.order(refunds=False)
    say(Kind.AGAIN)
    woken(run)

    first, second = shop.got("paid")[-2:]
    assert first.already is second.already is (maker != "this run")
    assert [first.movement_id, second.movement_id] == [
        each.pk for each in Movement.objects.order_by("pk")
    ]


def test_a_receipt_that_0_1_0_saved_replays_and_can_be_undone(shop):
    shop.at["paid"] = nap
    run = shop.order()
    old = f'{{"confirmation_id":"{shop.bank.charges()[0]}"}}'
    assert Checkpoint.objects.get().value_json == old
    run.steps.update(request_json=None)
    assert (woken(run).state, shop.refunds()) == ("succeeded", shop.bank.charges())


def test_an_undo_reverses_its_own_movement_and_leaves_a_later_charge(shop):
    def charged_again():
        say(Kind.AGAIN)
        shop.order(refunds=False)

    shop.once("tried", charged_again)
    shop.at["undone"] = nap
    run = woken(shop.order())

    first, second = shop.bank.charges()
    assert (run.state, shop.refunds(), said()) == ("succeeded", [first], [])
    assert (entry_of().state, entry_of().confirmation_id) == ("confirmed", second)
    shown = as_used_by(run, run.steps.get(name="payment:1042"))
    assert (shown.state, shown.confirmation_id) == ("reversed", first)


@pytest.mark.parametrize("slips", [1, 2])
def test_an_undo_follows_an_id_that_is_corrected(shop, slips):
    shop.at["paid"] = nap
    if slips == 1:  # the typo is all that the ledger had
        shop.replies["pay"] = [Reply.DROP]
    run = shop.order()
    say(Kind.HAPPENED, confirmation_id="typo")
    shop.once("tried", lambda: say(Kind.HAPPENED, confirmation_id=shop.bank.charges()[0]))
    assert woken(resumed(run) if slips == 1 else run).state == "succeeded"
    assert shop.refunds() == shop.bank.charges()


@pytest.mark.parametrize("kind", [Kind.REVERSED, Kind.DID_NOT_HAPPEN])
def test_nothing_is_sent_for_what_an_admin_says_no_longer_stands(shop, kind):
    shop.once("tried", lambda: say(kind))
    shop.at["undone"] = nap
    run = woken(shop.order())
    assert (run.state, len(shop.bank.requests), said()) == ("succeeded", 1, [])
    assert [receipt.already for receipt in shop.got("undone")] == [True, True]


@pytest.mark.parametrize("other", ["asleep", "succeeded", "pruned"])
def test_it_blocks_while_another_run_relies_on_it_and_an_admins_undo_counts(shop, other):
    if other == "asleep":
        shop.at["paid"] = nap
    relying = shop.order(refunds=False)
    shop.at.clear()
    if other == "pruned":
        Entry.objects.update(relied_on_at=relying.steps.get().finished_at)
        relying.delete()

    run = shop.order()
    assert (run.state, resumed(run).state, shop.refunds(), said()) == ("blocked", "blocked", [], [])
    assert other == "pruned" or str(relying.pk) in run.error

    if other == "asleep":
        control.cancel(relying.pk, "operator")
    else:
        finish(refund_as_an_admin())
    assert (resumed(run).state, len(shop.refunds())) == ("succeeded", 1)
    assert shop.got("undone")[0].already is (other != "asleep")


def test_a_run_whose_card_was_declined_earlier_does_not_rely_on_it(shop):
    shop.replies["pay"] = [Reply.REFUSE]
    shop.order()
    assert resumed(shop.order()).state == "succeeded"


def test_a_refused_undo_fails_the_run_and_resume_sends_it_again(shop):
    shop.replies["refund"] = [Reply.REFUSE]
    run = shop.order()
    assert (run.reason, entry_of().state, said()) == ("refused", "reversing", [])
    assert (resumed(run).state, len(shop.refunds())) == ("succeeded", 1)


def test_an_undo_that_is_called_off_stays_off_until_an_admin_undoes_it(shop):
    shop.replies["refund"] = [Reply.REFUSE]
    run = shop.order()
    say(Kind.HAPPENED)
    assert (resumed(run).reason, resumed(run).reason) == ("undo_called_off",) * 2
    assert said() == [
        "Needs a refund: the customer was charged $84.20, and the run asked for it to be undone."
    ]

    refund_as_an_admin()
    assert (resumed(run).state, len(shop.refunds()), said()) == ("succeeded", 1, [])


@pytest.mark.parametrize(
    ("reply", "left"),
    [(Reply.OK, None), (Reply.NOT_SENT, "no run is going to finish"), (Reply.LOSE, "refunded")],
)
def test_a_cancel_leaves_a_loose_end_only_if_the_refund_is_not_made(shop, reply, left):
    shop.replies["refund"], shop.at["undone"] = [reply], nap
    control.cancel(shop.order().pk, "operator")
    drain()
    assert left in " ".join(said()) if left else said() == []


def test_a_refund_that_fails_later_is_on_home_although_its_run_succeeded(shop, admin):
    shop.order()
    amend(admin, entry_of(), "It was not undone after all")
    assert "asked for it to be undone" in needs_a_person(admin)
    amend(admin, entry_of(), "It has been dealt with")
    assert said() == []


def test_a_run_that_refunded_is_not_expected_to_pay_again(shop):
    shop.order()
    assert shop.order().reason == "undone"
    control.cancel(Run.objects.get(state="blocked").pk, "operator")
    say(Kind.AGAIN)
    assert said() == []


def test_an_agent_that_no_longer_undoes_is_not_told_that_its_charge_stands(shop):
    undoes = [True]

    def checkout(run):
        paid = run.effect(shop.pay, "1042", amount=8420, currency="usd")
        if undoes:
            run.undo(paid)

    shop.replies["refund"] = [Reply.REFUSE]
    run = ran(checkout)
    undoes.clear()
    assert (resumed(run).reason, fresh(run).step_name) == ("effect_skipped", "undo payment:1042")


@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        (lambda run, paid, stock: run.undo(paid.confirmation_id), "takes a receipt"),
        (lambda run, paid, stock: run.undo(run.undo(paid)), "takes a receipt"),
        (lambda run, paid, stock: (run.undo(paid), run.undo(paid)), "used twice"),
        (lambda run, paid, stock: run.undo(stock), "nothing to undo"),
    ],
)
def test_a_mistake_fails_the_run_even_if_it_is_caught(shop, mistake, error):
    def checkout(run):
        paid = run.effect(shop.pay, "1042", amount=8420, currency="usd")
        try:
            mistake(run, paid, run.try_effect(shop.reserve, "1042"))
        except Exception:
            return

    run = ran(checkout)
    assert (run.reason, error in run.error) == ("agent_error", True)


def test_an_action_with_no_undo_says_so(shop):
    shop.replies["reserve"] = [Reply.OK]
    assert "declares no undo" in ran(lambda run: run.undo(run.effect(shop.reserve, "1"))).error


def test_a_refusal_with_no_words_is_still_true(shop):
    @action("silent")
    def silent(call):
        raise Refused

    assert ran(lambda run: run.try_effect(silent, "1").refused).result == "Refused"


def test_an_admins_undo_is_refused_under_a_run_that_sleeps_and_names_it(shop, admin):
    shop.at["paid"] = nap
    run = shop.order(refunds=False)
    form = AmendmentForm(admin, entry_of(), "Refund it")
    for page in (form.says, words(form.save())):
        assert f"{run} is asleep until {run.due_at.year}-" in page
        assert "Pause or cancel it first" in page
    assert entry_of().state == "confirmed"

    control.pause(run.pk, "operator")
    amend(admin, entry_of(), "Refund it")
    drain()
    assert (resumed(run).reason, len(shop.refunds())) == ("undone", 1)


@pytest.mark.both_databases
@pytest.mark.parametrize("given_up", [False, True])
def test_a_runs_undo_against_an_admins_refunds_once(shop, given_up):
    """Once the run has given its charge up, nothing keeps the admin from trying too."""

    def press():
        try:
            refund_as_an_admin(shop.subject)
        except NotAmended:
            return
        while found := claim():
            execute(found, Watch())

    for number in range(6):
        shop.subject = str(number)
        relying = shop.order(refunds=False) if given_up else None
        run = shop.order() if given_up else shop.start()
        if given_up:
            relying.delete()
            control.resume(run.pk, "operator")
        claimed, turn = claims.claim("default", uuid.uuid4().hex), count()

        def either(claimed=claimed, turn=turn):
            if next(turn):
                return execute(claimed, Watch())
            return Entry.objects.filter(subject=shop.subject, state="confirmed") and press()

        assert not any(at_once(2, either))
        skip(seconds=5)
        drain()
        assert fresh(run).state == "succeeded", fresh(run).error
    assert (sorted(shop.refunds()), said()) == (sorted(shop.bank.charges()), [])
    assert Entry.objects.filter(undoes__isnull=False).count() == 6
