"""An admin speaks of a payment or a refund that the ledger already knows something of."""

import pytest

from ledger import actions, amendments, holds
from ledger.amendments import Kind
from ledger.models import AuditEvent, Entry, Movement
from runs.agents.fulfillment.actions import order_action
from runs.engine import ledger_runs
from runs.models import Run
from runs.operations import control, waking
from runs.status.facts import run_facts
from runs.status.run import run_status
from tests.ledger.protocol.test_second_time import (
    REFUSAL,
    charged_and_cancelled,
    charged_twice,
    home,
    refund,
    stated,
)
from tests.support.inline import drain, finish, order, ran, resumed
from tests.support.ledger_pages import AmendmentForm, amend, entry_of, words
from tests.support.provider import DROP, LOSE
from tests.support.waiting import fresh


@pytest.fixture(autouse=True)
def _payments_have_an_undo(database, provider, settings):
    settings.CHECKPOINTS_PROVIDERS["payment"]["undo"] = True


def refund_run():
    return Run.objects.filter(agent=ledger_runs.UNDO).latest("pk")


def page(admin, of):
    return words(admin.get(of.get_absolute_url()))


def refunded_under_an_earlier_key(admin, provider, second_reply):
    charged_and_cancelled(provider)
    provider.fail("payment/undo", DROP, *[LOSE] * 3)
    refund(admin)
    amend(admin, entry_of("payment:undo"), "Do it again")
    provider.fail("payment/undo", second_reply, *[LOSE] * 3)
    resumed(refund_run())
    amend(admin, entry_of("payment:undo"), "It happened", confirmation_id="id-2")
    assert (entry_of().state, entry_of("payment:undo").state) == ("reversed", "unknown")


def test_a_refund_in_doubt_is_not_resent_once_its_payment_is_refunded(admin, provider):
    refunded_under_an_earlier_key(admin, provider, LOSE)

    assert "Resume is off" in page(admin, refund_run())
    assert (resumed(refund_run()).state, provider.undone()) == ("blocked", ["id-1"])

    amend(admin, entry_of("payment:undo"), "It didn't happen")
    assert (refund_run().state, home()) == ("cancelled", "")
    assert AuditEvent.objects.get(what__startswith="Cancelled: Refund").by.startswith("Checkpoints")


def test_a_payment_that_was_refunded_twice_needs_a_person(admin, provider):
    refunded_under_an_earlier_key(admin, provider, DROP)

    said = amend(admin, entry_of("payment:undo"), "It happened", confirmation_id="id-3")

    assert "ALREADY been undone, by id-2. This records ANOTHER refund of $84.20" in said
    assert home() == "The payment of $84.20 has been undone more than once (id-2, id-3)."
    amend(admin, entry_of("payment:undo"), "It has been dealt with")
    assert home() == ""


@pytest.mark.parametrize(("taken", "noun"), [("id-1", "payment"), ("id-2", "refund")])
def test_a_second_refund_needs_an_id_of_its_own(admin, provider, taken, noun):
    charged_and_cancelled(provider)
    refund(admin)
    run = finish(order(amount=6000))
    amend(admin, entry_of(), "Do it again")
    resumed(run)
    provider.fail("payment/undo", *[LOSE] * 4)
    refund(admin)

    refused = AmendmentForm(admin, entry_of("payment:undo:2"), "It happened").save(
        confirmation_id=taken
    )

    assert f"{taken} is the ID of a {noun} that the ledger has already" in words(refused)
    assert entry_of().state == "reversing"


def test_a_refund_takes_the_place_of_an_admins_word_for_it(admin, provider):
    charged_and_cancelled(provider)
    provider.fail("payment/undo", REFUSAL)
    refund(admin)
    amend(admin, entry_of(), "It was reversed")

    said = amend(admin, entry_of("payment:undo"), "It happened", confirmation_id="re_1")

    assert "takes the place of that one" in said
    assert stated(admin) == ["84.20 USD", "-84.20 USD"] * 2
    assert (entry_of().state, home()) == ("reversed", "")


def test_a_called_off_refund_is_not_taken_for_a_second_one_unawares(admin, provider):
    charged_and_cancelled(provider)
    provider.fail("payment/undo", REFUSAL)
    refund(admin)
    amend(admin, entry_of(), "Call off the undo")
    refund(admin)

    assert (
        "records ANOTHER refund"
        in AmendmentForm(admin, entry_of("payment:undo"), "It happened").says
    )


def test_it_happened_books_what_the_waiting_run_asks_for(admin, provider):
    provider.fail("payment", *[429] * 4)
    first = control.cancel(finish(order(amount=1000)).pk, "ada")
    holds.hold("payment", "ada")
    second = finish(order(amount=95000, currency="eur"))

    said = amend(admin, entry_of(), "It happened", confirmation_id="tel-1")
    holds.release("payment", "ada")
    waking.wake_released()

    assert (said.count("€950.00"), "$10.00" in said) == (2, False)
    assert (stated(admin), finish(second).result["payment"]) == (["950.00 EUR"], "tel-1")
    (shown,) = run_facts(run_status(first))["ledger"]
    assert (shown["state"], shown["confirmation_id"]) == ("unsent", None)
    assert shown["request"]["amount"] == 1000


def test_it_happened_after_do_it_again_books_the_new_amount(admin, provider):
    charged_and_cancelled(provider, amount=10000)
    run = finish(order(amount=6000))
    amend(admin, entry_of(), "Do it again")

    said = amend(admin, entry_of(), "It happened", confirmation_id="tel-1")

    assert (said.count("$60.00"), stated(admin)) == (2, ["100.00 USD", "60.00 USD"])
    assert "Needs a refund" not in page(admin, run)
    assert resumed(run).state == "succeeded"


def test_it_happened_names_what_was_sent_if_anything_was(admin, provider):
    provider.fail("payment", REFUSAL)
    control.cancel(finish(order(amount=1000)).pk, "ada")
    holds.hold("payment", "ada")
    finish(order(amount=6000))

    said = amend(admin, entry_of(), "It happened", confirmation_id="tel-1")

    assert (said.count("$10.00"), "$60.00" in said, stated(admin)) == (2, False, ["10.00 USD"])


@pytest.mark.parametrize("the_later_one", ["is cancelled", "is accepted", "is sent"])
def test_each_blocked_runs_request_comes_before_the_admin(admin, provider, the_later_one):
    charged_and_cancelled(provider, amount=10000)
    earlier, later = finish(order(amount=6000)), finish(order(amount=7000))
    if the_later_one == "is cancelled":
        control.cancel(later.pk, "ada")
    else:
        link = "Do it again" if the_later_one == "is sent" else "Accept the new request"
        amend(admin, entry_of(), link)
        resumed(later)

    assert "for $60.00" in amend(admin, entry_of(), "Accept the new request")

    assert "Needs a refund" not in page(admin, earlier)
    assert resumed(earlier).state == "succeeded"


def test_home_names_the_current_payment_and_what_is_known_of_the_earlier(admin, provider):
    charged_and_cancelled(provider, amount=10000)
    amend(admin, entry_of(), "Do it again")
    charged_and_cancelled(provider, amount=6000)
    assert home() == (
        "An earlier payment of $100.00 still stands (id-1), and may need undoing. "
        "Needs a refund: the customer was charged $60.00, and the run was cancelled."
    )

    amend(admin, entry_of(), "Refund it")
    assert home().startswith("The refund of an earlier payment of $100.00 (id-1) is under way.")
    provider.fail("payment/undo", *[LOSE] * 4)
    drain()
    assert home().startswith("The refund of an earlier payment of $100.00 (id-1) is in doubt.")


def test_a_payment_whose_request_is_lost_is_not_refunded_blind(admin, provider):
    charged_twice(admin, provider)
    # As the upgrade leaves an entry for which 0.1.0 took an earlier key's payment.
    Movement.objects.create(
        entry=entry_of(),
        action="payment",
        subject="1042",
        provider=entry_of().provider,
        kind="confirmed",
        key="old",
        confirmation_id="old-1",
        sign=1,
        at=entry_of().created_at,
    )
    Entry.objects.filter(pk=entry_of().pk).update(confirmation_id="old-1", left_standing="")
    entry = entry_of()

    assert amendments.UNKNOWN_REQUEST in page(admin, entry)
    assert "€950.00" not in AmendmentForm(admin, entry, "It has been dealt with").says
    with pytest.raises(amendments.NotAmended, match="doesn't know what was asked for"):
        ledger_runs.start_undo(entry.pk, entry.version, "ada", "Returned")


def test_an_outside_payment_with_no_request_can_be_refunded_and_was_never_sent(monkeypatch):
    signed = {"by": "ada", "reason": "By phone"}
    amendments.enter("payment", "1042", "tel-2", request_json='{"amount":1}', **signed)
    assert "was already recorded with a different request" in finish(order()).error
    pay = order_action("payment")  # with several providers, none would be known to be its own
    monkeypatch.setattr(actions, "_declared", {(pay.provider, pay.name): pay})
    assert amendments.can_undo(amendments.enter("payment", "7", "tel-1", **signed))


@pytest.mark.parametrize("chosen", [False, True])
def test_an_old_keys_effect_is_undone_by_the_provider_that_made_it(admin, monkeypatch, chosen):
    monkeypatch.setattr(actions, "_declared", dict(actions._declared))
    monkeypatch.setattr(actions, "_described", dict(actions._described))
    undone = []

    def sent_through(provider, answer):
        gift = actions.action("gift", provider=provider)(lambda call: answer)
        gift.undo(lambda call, made: undone.append((provider, made)) or "undo-1")
        return ran(lambda run: vars(run.effect(gift, "5")))

    control.cancel(sent_through("old", None).pk, "ada")
    drain()
    amend(admin, entry_of("gift", "5"), "Do it again")
    assert fresh(sent_through("new", "new-1")).state == "succeeded"
    amend(admin, entry_of("gift", "5"), "It happened", confirmation_id="old-1")
    entry = entry_of("gift", "5")
    if chosen:
        said = {"by": "ada", "reason": "That one", "confirmation_id": "old-1"}
        entry = amendments.amend(entry.pk, entry.version, Kind.HAPPENED, **said)

    old = entry.movements.get(confirmation_id="old-1")
    ledger_runs.start_undo(entry.pk, entry.version, "ada", "Returned", old.pk)
    drain()

    assert undone == [("old", "old-1")]
