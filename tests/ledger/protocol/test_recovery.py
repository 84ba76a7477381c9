"""Restores, mistaken amendments and refunds that cross a run."""

import pytest
from django.core.management import CommandError, call_command
from django.db import connection, transaction

from ledger import amendments, holds
from ledger.models import Amendment, Entry
from ledger.protocol import Effect
from ledger.reconciliation import compare_all
from runs.engine import executor, ledger_runs
from runs.models import Run
from runs.operations import control, follow_ups, waking
from runs.workers.periodic import EVER
from tests.runs.providers.test_stripe_payments import card_order, one_attempt, stripe  # noqa: F401
from tests.support.inline import STAGES, claim, drain, finish, order, resumed
from tests.support.ledger_pages import AmendmentForm, amend, entry_of, needs_a_person
from tests.support.provider import DROP, LOSE
from tests.support.waiting import fresh, reaches, until

pytestmark = pytest.mark.usefixtures("database")

REFUSED = (402, {"refused": "no"})


@pytest.fixture
def provider(provider, settings):
    for config in settings.CHECKPOINTS_PROVIDERS.values():
        config.update(undo=True, lookup=True)
    return provider


def restore():
    """To a backup from before the order."""
    Run.objects.all().delete()
    forget(*(f"ledger_{table}" for table in ("movement", "send", "finding", "amendment", "entry")))


def forget_the_refund():
    Run.objects.filter(agent=ledger_runs.UNDO).delete()
    undo = entry_of("payment:undo").pk
    forget(
        f"ledger_movement WHERE undo_entry_id = {undo}",
        f"ledger_send WHERE entry_id = {undo}",
        f"ledger_entry WHERE id = {undo}",
    )


def forget(*rows):
    with transaction.atomic(), connection.cursor() as cursor:
        for each in rows:
            cursor.execute(f"DELETE FROM {each}")


def differences(**options):
    compared = compare_all(Entry.objects.all(), **options)
    return [each.difference for each in compared if each.difference]


def say(kind, action="payment", **given):
    entry = entry_of(action)
    amendments.amend(entry.pk, entry.version, kind, by="admin", reason="Checked", **given)


def test_after_a_restore_each_stage_is_reconciled_before_the_release(provider):
    finish(order())
    restore()
    provider.dedupes = False
    holds.hold(holds.ALL, "admin")
    run = finish(order())

    for stage in STAGES:
        assert provider.ids()[stage] in differences()[0]
        say("happened", stage, confirmation_id=provider.ids()[stage])
        list(waking.wake_on_news(Amendment, EVER))
        drain()

    assert (finish(run).state, provider.done(), differences()) == ("succeeded", STAGES, [])


def test_after_a_restore_a_check_with_the_provider_brings_out_the_next_stage(
    provider, processes, operator
):
    finish(order())
    restore()
    provider.dedupes = False
    holds.hold(holds.ALL, "admin")
    processes.env.update({f"CHECKPOINTS_{stage.upper()}_LOOKUP": "1" for stage in STAGES})
    run = order()
    processes.work()

    for stage in STAGES:
        until(lambda stage=stage: fresh(run).held_for == stage)
        operator.post(f"{entry_of(stage).get_absolute_url()}check/")

    reaches(run, "succeeded")
    assert (provider.done(), differences(), needs_a_person(operator)) == (STAGES, [], "")


def test_a_run_goes_on_if_its_entry_is_confirmed_as_it_parks_on_a_hold(provider, monkeypatch):
    def confirm_first(attempt, stop):
        monkeypatch.setattr(executor, "_record_stop", record_stop)
        say("happened", confirmation_id="id-1")
        record_stop(attempt, stop)

    record_stop = executor._record_stop
    monkeypatch.setattr(executor, "_record_stop", confirm_first)
    holds.hold(holds.ALL, "admin")
    run = order()

    drain()

    assert (fresh(run).held_for, provider.done()) == ("reservation", [])


def test_a_held_run_takes_an_entry_that_was_made_since_it_looked(provider, monkeypatch):
    def enter_first(effect, seen, **options):
        monkeypatch.setattr(Effect, "_send", send)
        amendments.enter("payment", "1042", "id-1", by="admin", reason="Paid by phone")
        return send(effect, seen, **options)

    send = Effect._send
    monkeypatch.setattr(Effect, "_send", enter_first)
    holds.hold(holds.ALL, "admin")

    assert (finish(order()).held_for, provider.done()) == ("reservation", [])


def test_the_sweep_wakes_a_held_run_that_missed_the_news_of_its_entry_and_no_other(provider):
    holds.hold(holds.ALL, "admin")
    run = finish(order())

    for stage in STAGES:
        list(follow_ups.sweep())
        assert (fresh(run).state, fresh(run).held_for) == ("waiting", stage)
        say("happened", stage, confirmation_id=f"id-of-{stage}")
        list(follow_ups.sweep())
        drain()

    assert (fresh(run).state, provider.done()) == ("succeeded", [])


def test_reconcile_gives_no_all_clear_until_a_held_run_has_reached_its_next_stage(provider):
    provider.fail("reservation", REFUSED)
    finish(order())
    restore()
    holds.hold(holds.ALL, "admin")
    finish(order())
    say("happened", confirmation_id=provider.ids()["payment"])

    with pytest.raises(CommandError, match=r"Differences: 0\..* their next stage: 1\."):
        call_command("checkpoints", "reconcile")

    list(waking.wake_on_news(Amendment, EVER))
    drain()
    call_command("checkpoints", "reconcile")


def test_reconcile_gives_no_all_clear_while_a_woken_run_is_on_its_way(provider):
    finish(order())
    restore()
    holds.hold(holds.ALL, "admin")
    run = finish(order())
    say("happened", confirmation_id=provider.ids()["payment"])

    for move, state in [(lambda: list(follow_ups.sweep()), "queued"), (claim, "running")]:
        move()
        assert fresh(run).state == state
        with pytest.raises(CommandError, match=r"Differences: 0\..* their next stage: 1\."):
            call_command("checkpoints", "reconcile")


def test_reconcile_gives_no_all_clear_if_an_entry_is_confirmed_during_its_pass(
    provider, monkeypatch
):
    def overtaken(*args, **kwargs):
        say("happened", confirmation_id=provider.ids()["payment"])
        return compare_all(*args, **kwargs)

    finish(order())
    restore()
    holds.hold(holds.ALL, "admin")
    finish(order())
    monkeypatch.setattr("runs.management.subcommands.reconcile.compare_all", overtaken)

    with pytest.raises(CommandError, match=r"Differences: 0\..* their next stage: 1\."):
        call_command("checkpoints", "reconcile")


@pytest.mark.parametrize("released", [holds.ALL, "payment"])
def test_reconcile_counts_no_run_once_the_hold_is_released(provider, released):
    finish(order())
    restore()
    holds.hold(holds.ALL, "admin")
    run = finish(order())
    say("happened", confirmation_id=provider.ids()["payment"])
    holds.release(released, "admin")

    assert fresh(run).state == "waiting"
    call_command("checkpoints", "reconcile", "--action", "payment")


def test_a_new_scheduler_reads_only_the_news_that_could_wake_a_held_run(provider):
    holds.hold(holds.ALL, "admin")
    finish(order())
    say("happened", confirmation_id="id-1")
    assert len(list(waking.wake_on_news(Amendment, EVER))) == 1

    with connection.cursor() as cursor:
        cursor.execute("UPDATE ledger_amendment SET at = '2020-01-01 00:00:00'")

    assert list(waking.wake_on_news(Amendment, EVER)) == []


def test_reconciling_finds_a_refund_that_the_restore_forgot(provider):
    finish(order())
    finish(ledger_runs.start_undo(entry_of().pk, entry_of().version, "admin", "Returned"))
    forget_the_refund()
    Entry.objects.filter(action="payment").update(state="confirmed")

    assert "the provider has undone it" in differences()[0]


def test_reconciling_finds_an_earlier_key_that_went_through_late(stripe):  # noqa: F811
    run = one_attempt(one_attempt(card_order("pm_slow")))
    say("again")
    stripe.methods["pm_slow"], stripe.search_lags = "succeeded", False
    one_attempt(run)
    stripe.move("pi_1", "succeeded")

    assert "has pi_1 under another of its keys" in differences()[0]


def test_stripe_needs_no_search_to_reconcile_an_id_that_an_admin_gave(stripe):  # noqa: F811
    stripe.fail("confirm", DROP)
    run = one_attempt(card_order())
    say("happened", confirmation_id="pi_1")
    finish(run)
    stripe.fail("search", *[400] * 10)
    assert differences() == []

    stripe.refund({"payment_intent": "pi_1"})
    assert "the provider has undone it as re_1" in differences(restored=True)[0]


def test_a_refund_that_stripe_shows_under_every_key_is_no_difference(stripe):  # noqa: F811
    finish(card_order())
    stripe.refund({"payment_intent": "pi_1", "amount": 420})
    finish(ledger_runs.start_undo(entry_of().pk, entry_of().version, "admin", "Returned"))
    stripe.refunds[0]["status"] = "failed"
    stripe.refund({"payment_intent": "pi_1", "amount": 420})

    assert (stripe.refunded(), differences(restored=True)) == (8420, [])


def test_stripe_is_not_paid_again_once_it_shows_other_terms_under_the_key(stripe):  # noqa: F811
    finish(card_order())
    restore()
    stripe.search_lags = False
    run = finish(card_order(amount=9000))
    assert run.state == "blocked"
    stripe.saved.clear()

    assert (resumed(run).state, len(stripe.charges)) == ("blocked", 1)


def test_an_intent_that_stripe_has_lost_can_be_given_up(stripe):  # noqa: F811
    stripe.fail("confirm", LOSE)
    run = one_attempt(card_order())
    stripe.intents.clear()
    finish(run)
    say("did-not-happen")
    say("again")

    assert (resumed(run).state, len(stripe.charges)) == ("succeeded", 1)


def test_a_second_refund_of_one_charge_takes_a_denial_and_a_warning(admin, provider):
    finish(order())
    amend(admin, entry_of(), "Refund it")
    drain()
    amend(admin, entry_of(), "It was not undone after all")

    assert "ALREADY been undone once" in AmendmentForm(admin, entry_of(), "Refund it").says


def test_a_payment_is_not_refunded_under_a_run_that_is_still_going(admin, provider):
    provider.fail("reservation", 429)
    one_attempt(order())

    assert "Pause or cancel it first" in AmendmentForm(admin, entry_of(), "Refund it").save().text
    assert entry_of().state == "confirmed"


def test_an_old_run_does_not_hide_that_a_new_charge_needs_a_refund(admin, provider):
    finish(order())
    amend(admin, entry_of(), "Refund it")
    drain()
    amend(admin, entry_of(), "Do it again")
    control.cancel(finish(order(items=[{"sku": "B", "quantity": 1}])).pk, "operator")

    assert "Needs a refund" in needs_a_person(admin)


def test_a_finished_order_that_turns_out_unpaid_is_listed(admin, provider):
    finish(order())
    assert "No run is left to resume" in amend(admin, entry_of(), "It didn't happen")
    assert "Start a new run" in needs_a_person(admin)

    amend(admin, entry_of(), "It has been dealt with")
    assert needs_a_person(admin) == ""


def test_a_lookup_outranks_an_admins_mistaken_denial(provider):
    finish(order())
    say("did-not-happen")
    finish(ledger_runs.start_check(entry_of(), "operator"))

    assert (entry_of().confirmation_id, entry_of().contradicted) == ("id-1", True)


def test_a_charge_that_is_to_be_made_again_is_not_forgotten(admin, provider):
    provider.fail("reservation", REFUSED)
    run = finish(order())
    amend(admin, entry_of(), "Do it again")
    control.cancel(run.pk, "operator")
    assert "An earlier payment of $84.20 still stands (id-1)" in needs_a_person(admin)

    amend(admin, entry_of(), "It has been dealt with")
    assert needs_a_person(admin) == ""


def test_another_orders_confirmation_id_is_refused(provider):
    finish(order()), finish(order(order_id="1043"))
    with pytest.raises(amendments.NotAmended, match="belongs to the payment for 1043"):
        say("happened", confirmation_id=entry_of(subject="1043").confirmation_id)


@pytest.mark.parametrize("terms", ['-5, "currency": "usd"', '84.2, "currency": "usd"', "5"])
def test_an_outside_payment_must_be_money(admin, terms):
    given = {"action": "payment", "subject": "1", "confirmation_id": "x", "reason": "By phone"}
    page = admin.post("/ledger/enter/", {**given, "request": f'{{"amount": {terms}}}'})
    assert ("whole minor units" in page.text, Entry.objects.count()) == (True, 0)


def test_an_undo_that_is_called_off_leaves_the_home_page(admin, provider):
    finish(order())
    provider.fail("payment/undo", REFUSED)
    amend(admin, entry_of(), "Refund it")
    drain()
    control.settle_undo_runs()
    assert "Refund for 1042" in needs_a_person(admin)

    amend(admin, entry_of(), "Call off the undo")
    control.settle_undo_runs()
    assert needs_a_person(admin) == ""


def test_reconciling_finds_an_earlier_charges_refund_that_the_restore_forgot(provider):
    finish(order())
    say("again")
    entry = entry_of()
    earlier = entry.movements.get().pk
    finish(ledger_runs.start_undo(entry.pk, entry.version, "admin", "Returned", earlier))
    forget_the_refund()

    assert differences() == [
        "the ledger has the earlier id-1, and the provider has undone it as id-4"
    ]
