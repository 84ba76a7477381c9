"""Effects and undos that were made under keys which a restored database no longer knows."""

import pytest
from django.core.management import CommandError, call_command
from django.db import transaction

from ledger import amendments, holds
from ledger.base import clock
from ledger.models import Amendment, Installation
from ledger.protocol import answers, calls
from runs.engine import ledger_runs
from runs.operations import control, waking
from runs.workers.periodic import EVER
from tests.ledger.protocol import test_recovery
from tests.ledger.protocol.test_recovery import REFUSED, differences, restore, say
from tests.runs.providers.test_stripe_payments import one_attempt
from tests.support.inline import STAGES, drain, finish, order, resumed
from tests.support.ledger_pages import AmendmentForm, entry_of, needs_a_person
from tests.support.provider import DROP, LOSE

pytestmark = pytest.mark.usefixtures("database")
provider = test_recovery.provider


def held_by(provider):
    return 8420 * (provider.done().count("payment") - len(provider.undone()))


def in_the_ledger():
    return sum(each.amount for each in entry_of().movements.all())


def refund(movement=None):
    entry = entry_of()
    return finish(ledger_runs.start_undo(entry.pk, entry.version, "admin", "Returned", movement))


def release():
    holds.release(holds.ALL, "admin")
    waking.wake_released()
    drain()


def restore_and_record_each_stage(provider):
    restore()
    holds.hold(holds.ALL, "admin")
    finish(order())
    for stage in STAGES:
        say("happened", stage, confirmation_id=provider.ids()[stage])
        list(waking.wake_on_news(Amendment, EVER))
        drain()


def paid_under_a_key_that_a_restore_forgot(provider):
    """As id-1. The admin records that under the first key, which is all that the ledger has."""
    provider.fail("payment", REFUSED)
    resumed(finish(order()))
    restore()
    holds.hold("payment", "admin")
    finish(order())
    assert "has id-1 under another of its keys" in differences()[0]
    say("happened", confirmation_id="id-1")
    release()


def get_past_the_replay():
    spent_key = entry_of().key
    say("again")
    say("keep")
    entry = entry_of()
    amendments.amend_earlier(
        entry.pk, entry.version, "did-not-happen", spent_key, by="admin", reason="An old charge"
    )


def test_a_charge_under_a_key_that_the_restore_forgot_is_reconciled_by_its_id(provider):
    paid_under_a_key_that_a_restore_forgot(provider)
    assert differences() == []

    say("happened", confirmation_id="mistyped")
    assert differences() == [
        "the ledger says confirmed mistyped, and the provider has no record of it"
    ]


@pytest.mark.parametrize("refunded", [True, False])
@pytest.mark.parametrize("heard_by", ["a send", "a lookup"])
def test_a_forgotten_keys_old_charge_is_not_taken_for_a_new_one(provider, refunded, heard_by):
    paid_under_a_key_that_a_restore_forgot(provider)
    if refunded:
        refund()
    say("again")
    if heard_by == "a lookup":
        finish(ledger_runs.start_check(entry_of(), "operator"))

    run = finish(order())
    assert (run.reason, in_the_ledger()) == ("contradicted", held_by(provider))
    say("keep")
    assert (resumed(run).reason, in_the_ledger()) == ("contradicted", held_by(provider))

    get_past_the_replay()
    assert (resumed(run).state, provider.done().count("payment")) == ("succeeded", 2)
    assert (in_the_ledger(), differences()) == (held_by(provider), [])


def test_the_page_explains_a_replay_and_its_way_out_keeps_the_old_charges_refund(admin, provider):
    paid_under_a_key_that_a_restore_forgot(provider)
    say("again")
    provider.fail("payment/undo", REFUSED)
    refund(entry_of().movements.get().pk)
    run = finish(order())

    page = admin.get(entry_of().get_absolute_url()).text
    assert "<code>id-1</code>, which is counted already" in page
    assert "its contradiction is no longer listed" in page
    say("again")
    say("keep")

    assert resumed(run).state == "succeeded"
    control.settle_undo_runs()
    assert (entry_of("payment:undo").called_off, entry_of().left_standing) == (False, "id-1")
    assert "id-1" in needs_a_person(admin)


def test_a_check_is_not_shown_once_the_entry_has_moved_on(admin, provider):
    finish(order())
    finish(ledger_runs.start_check(entry_of(), "operator"))
    assert ">Checked " in admin.get(entry_of().get_absolute_url()).text

    say("again")

    assert ">Checked " not in admin.get(entry_of().get_absolute_url()).text


def test_a_replay_is_not_counted_beside_another_confirmation(provider):
    paid_under_a_key_that_a_restore_forgot(provider)
    say("again")
    say("happened", confirmation_id="by-phone")

    finish(ledger_runs.start_check(entry_of(), "operator"))

    entry = entry_of()
    assert (entry.confirmation_id, entry.contradicted, in_the_ledger()) == ("by-phone", True, 16840)


def test_a_replay_is_caught_though_the_backup_had_a_send_in_doubt(provider):
    provider.fail("payment", LOSE)
    control.cancel(one_attempt(order()).pk, "operator")
    provider.perform(Installation.key_for("payment", "1042", 2), {"action": "payment"})
    say("happened", confirmation_id="id-1")
    refund()
    say("again")

    assert (finish(order()).reason, in_the_ledger(), held_by(provider)) == ("contradicted", 0, 0)


def test_a_lookup_by_order_number_does_not_count_the_old_charge_again(provider):
    provider.find, provider.dedupes = lambda key: {"id": "id-1"}, False
    finish(order())
    say("again")
    provider.fail("payment", LOSE)

    run = finish(order())
    assert (run.reason, in_the_ledger(), held_by(provider)) == ("contradicted", 8420, 8420)

    say("did-not-happen")
    say("keep")
    assert (resumed(run).state, in_the_ledger(), held_by(provider)) == ("succeeded", 16840, 16840)


def check_overtaken_by(amendment, monkeypatch):
    """The admin's amendment comes between a lookup's answer and its record."""

    def slow(action, entry):
        answer = look_up(action, entry)
        amendment()
        return answer

    look_up = calls.look_up
    with monkeypatch.context() as patched:
        patched.setattr(calls, "look_up", slow)
        assert finish(ledger_runs.start_check(entry_of(), "operator")).state == "succeeded"


def test_a_late_lookup_by_order_number_leaves_its_key_in_doubt(provider, monkeypatch):
    provider.find, provider.dedupes = lambda key: {"id": "id-1"}, False
    finish(order())
    say("again")
    provider.fail("payment", LOSE)
    control.cancel(one_attempt(order()).pk, "operator")
    doubted = entry_of().key

    check_overtaken_by(lambda: say("again"), monkeypatch)

    assert (in_the_ledger(), held_by(provider), entry_of().left_in_doubt) == (8420, 8420, doubted)


def test_a_late_lookup_ends_the_doubt_about_a_charge_that_an_admin_recorded(provider, monkeypatch):
    provider.fail("payment", DROP)
    control.cancel(one_attempt(order()).pk, "operator")

    check_overtaken_by(lambda: (say("again"), say("happened", confirmation_id="id-1")), monkeypatch)

    assert (in_the_ledger(), held_by(provider), entry_of().left_in_doubt) == (8420, 8420, "")


def test_a_lookup_by_order_number_does_not_excuse_a_replay(provider, monkeypatch):
    paid_under_a_key_that_a_restore_forgot(provider)
    with monkeypatch.context() as patched:
        patched.setattr(provider, "find", lambda key: {"id": "id-1"})
        finish(ledger_runs.start_check(entry_of(), "operator"))
    say("again")

    run = finish(order())

    assert (run.reason, in_the_ledger(), held_by(provider)) == ("contradicted", 8420, 8420)


def test_one_charge_that_is_counted_twice_is_a_difference(provider, monkeypatch):
    paid_under_a_key_that_a_restore_forgot(provider)
    say("again")
    monkeypatch.setattr(answers, "_may_be_a_replay", lambda *_: False)  # as in 0.1.0
    finish(order())

    assert (in_the_ledger(), held_by(provider)) == (16840, 8420)
    assert differences() == [
        "the ledger has the earlier id-1, and the provider has no record of it"
    ]


@pytest.mark.parametrize(("undo", "generation"), [(2, 1), (2, 2), (3, 1)])
def test_a_forgotten_refund_is_found_behind_one_that_was_refused(provider, undo, generation):
    finish(order())
    provider.fail("payment/undo", REFUSED)
    refused = refund()
    # After the backup, that refund was called off, and another was made.
    key = Installation.key_for(f"payment:undo:{undo}", "1042", generation)
    provider.perform(key, {"action": "payment/undo", "undoes": "id-1"})
    holds.hold(holds.ALL, "admin")

    assert differences(restored=True) == [
        "the ledger says being undone, and the provider has undone it as id-4"
    ]

    say("happened", "payment:undo", confirmation_id="id-4")
    assert differences(restored=True) == []
    release()
    assert (finish(refused).state, in_the_ledger(), held_by(provider)) == ("succeeded", 0, 0)


def test_a_refund_on_its_way_is_not_taken_for_a_forgotten_one(provider, monkeypatch):
    def send_and_reconcile(action, call):
        answer = send(action, call)
        seen.append(differences(restored=True))
        return answer

    finish(order())
    # As at Stripe, a refund is found by its charge, whatever the key.
    find, send, seen = provider.find, calls.send, []
    later = Installation.key_for("payment:undo:2", "1042", 1)
    provider.find = lambda key: {"id": "id-4"} if key == later else find(key)
    monkeypatch.setattr(calls, "send", send_and_reconcile)

    assert (refund().state, seen) == ("succeeded", [[]])


def test_a_second_forgotten_charge_is_a_difference(provider):
    provider.fail("payment", REFUSED)
    resumed(finish(order()))
    say("again")
    finish(order())
    restore_and_record_each_stage(provider)
    say("happened", confirmation_id="id-1")
    release()

    assert "has id-4 under another of its keys" in differences()[0]


def test_reconcile_restored_finds_a_charge_beyond_a_confirmed_one(provider, capsys):
    finish(order())
    say("again")
    finish(order())
    restore()
    finish(order())
    call_command("checkpoints", "reconcile")

    with pytest.raises(CommandError, match=r"Differences: 1\."):
        call_command("checkpoints", "reconcile", "--restored")

    assert "has id-4 under another of its keys" in capsys.readouterr().out


def give_every_payment_one_id(provider):
    def perform_under_one_id(key, body):
        answer = perform(key, body)
        if body["action"] != "payment":
            return answer
        for each in provider.effects:
            each["id"] = "paid-1042" if each["action"] == "payment" else each["id"]
        return {"id": "paid-1042"}

    perform, provider.perform, provider.dedupes = provider.perform, perform_under_one_id, False


def test_a_provider_that_repeats_its_id_is_suspected_only_once(provider):
    give_every_payment_one_id(provider)
    amendments.enter("payment", "1042", "paid-1042", by="admin", reason="By phone")
    say("again")
    run = finish(order())
    assert run.reason == "contradicted"

    say("again")
    say("keep")

    assert resumed(run).state == "succeeded"


def test_two_true_charges_under_one_id_are_no_difference(provider):
    give_every_payment_one_id(provider)
    provider.dedupes = True
    provider.fail("payment", REFUSED)
    resumed(finish(order()))
    restore()
    holds.hold("payment", "admin")
    finish(order())
    say("happened", confirmation_id="paid-1042")
    release()
    say("again")
    run = finish(order())
    get_past_the_replay()

    assert (resumed(run).state, in_the_ledger(), held_by(provider)) == ("succeeded", 16840, 16840)
    assert differences() == []


def charged_again_under_one_id_with_no_answer(provider):
    give_every_payment_one_id(provider)
    finish(order())
    say("again")
    provider.fail("payment", DROP)
    control.cancel(one_attempt(order()).pk, "operator")


def test_a_late_lookup_that_is_not_counted_needs_a_person(provider, monkeypatch):
    def deny_it_and_charge_anew():
        say("did-not-happen")
        finish(order(amount=9000))
        assert not entry_of().contradicted

    charged_again_under_one_id_with_no_answer(provider)
    check_overtaken_by(deny_it_and_charge_anew, monkeypatch)
    assert entry_of().contradicted


def test_a_late_lookup_that_is_not_counted_does_not_silence_the_sender(provider, monkeypatch):
    charged_again_under_one_id_with_no_answer(provider)
    key = entry_of().key
    check_overtaken_by(lambda: say("again"), monkeypatch)

    for _ in range(2):
        with transaction.atomic():
            answers.confirm(answers.locked(entry_of().pk), key, "paid-1042", "sender", clock.now())
        assert (in_the_ledger(), held_by(provider), entry_of().left_in_doubt) == (16840, 16840, "")


@pytest.mark.parametrize("refusal_was", ["resumed", "called off"])
def test_a_forgotten_refund_is_found_and_not_taken_for_a_new_one(admin, provider, refusal_was):
    finish(order())
    provider.fail("payment/undo", REFUSED)
    refused = refund()
    if refusal_was == "resumed":
        resumed(refused)
    else:
        say("happened")
        refund()
    restore_and_record_each_stage(provider)

    assert differences(restored=True) == [
        "the ledger says confirmed, and the provider has undone it as id-4"
    ]
    assert "It is on hold" in AmendmentForm(admin, entry_of(), "Refund it").says
    refund()
    say("happened", "payment:undo", confirmation_id="id-4")
    assert differences(restored=True) == []

    release()
    say("again")
    finish(order())
    assert differences(restored=True) == []
    run = refund()
    if refusal_was == "called off":
        assert (run.reason, in_the_ledger()) == ("contradicted", held_by(provider))
        say("again", "payment:undo:2")
        say("keep", "payment:undo:2")
        run = resumed(run)
    assert (run.state, in_the_ledger(), held_by(provider)) == ("succeeded", 0, 0)
