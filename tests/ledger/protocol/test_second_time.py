"""A second charge, refund or cancel under one order number, judged by the provider's record."""

import csv
from collections import Counter
from decimal import Decimal

import pytest

from ledger import amendments, holds
from ledger.models import Movement
from runs.engine import ledger_runs
from runs.models import Run
from runs.operations import control, waking
from runs.status.loose_ends import loose_ends
from tests.support.inline import STAGES, drain, finish, order, resumed
from tests.support.ledger_pages import AmendmentForm, amend, entry_of, needs_a_person, words
from tests.support.provider import DROP, LOSE

pytestmark = pytest.mark.usefixtures("database")

REFUSAL = (402, {"refused": "no"})


@pytest.fixture(autouse=True)
def _every_send_is_a_charge(provider, settings):
    provider.dedupes = False
    settings.CHECKPOINTS_PROVIDERS["payment"].update(undo=True, dedupes_for=0)


def stated(admin):
    """The statement's amounts, each with its currency."""
    download = admin.get("/ledger/statement.csv?action=payment")
    rows = csv.DictReader(b"".join(download.streaming_content).decode("utf-8-sig").splitlines())
    return [f"{row['amount']} {row['currency']}" for row in rows]


def adds_up(admin, provider):
    sums = Counter()
    for amount, currency in map(str.split, stated(admin)):
        sums[currency] += Decimal(amount) * 100
    for each in provider.effects:
        if each["action"].startswith("payment"):
            sign, request = -1 if "undoes" in each else 1, each["request"]
            sums[request["currency"].upper()] -= sign * request["amount"]
    return not any(sums.values())


def charged_and_cancelled(provider, **terms):
    provider.fail("reservation", REFUSAL)
    control.cancel(finish(order(**terms)).pk, "operator")


def cancelled_in_doubt(provider, fault=DROP, **terms):
    provider.fail("payment", fault)
    finish(control.cancel(finish(order(**terms)).pk, "operator"))


def charged_twice(admin, provider):
    """$84.20 as id-1 for a cancelled order, then €950.00 as id-2 for the one that ships."""
    charged_and_cancelled(provider)
    run = finish(order(amount=95000, currency="eur"))
    amend(admin, entry_of(), "Do it again")
    assert resumed(run).state == "succeeded"


def refund(admin):
    says = amend(admin, entry_of(), "Refund it")
    drain()
    return says


def home():
    return " ".join(end.sentence for end in loose_ends(9))


def test_a_refunded_order_that_is_placed_again_keeps_both_charges(admin, provider):
    charged_and_cancelled(provider, amount=1000)
    refund(admin)
    run = finish(order(amount=95000, currency="eur"))

    assert "will be charged €950.00 again" in amend(admin, entry_of(), "Do it again")

    assert resumed(run).state == "succeeded"
    assert stated(admin) == ["10.00 USD", "-10.00 USD", "950.00 EUR"]
    assert adds_up(admin, provider)
    for each in ("id-1", "id-2", "id-3"):
        assert f'href="{entry_of().get_absolute_url()}"' in admin.get(f"/ledger/?q={each}").text


def test_a_refund_that_failed_and_is_made_again_counts_once(admin, provider):
    finish(order())
    for _ in range(2):
        refund(admin)
        assert adds_up(admin, provider)
        provider.effects[-1]["action"] = "a refund that bounced"
        amend(admin, entry_of(), "It was not undone after all")
        assert (adds_up(admin, provider), home()) == (True, "")

    assert "ALREADY" in refund(admin)

    assert stated(admin) == ["84.20 USD", "-84.20 USD"] * 3
    assert (adds_up(admin, provider), entry_of().state) == (True, "reversed")


def test_it_was_reversed_said_of_a_doubt_writes_both_signs(admin, provider):
    cancelled_in_doubt(provider)
    amend(admin, entry_of(), "It was reversed")
    assert (stated(admin), home()) == (["84.20 USD", "-84.20 USD"], "")

    amend(admin, entry_of(), "It was not undone after all", confirmation_id="id-1")
    assert adds_up(admin, provider)
    refund(admin)
    assert (adds_up(admin, provider), provider.undone()) == (True, ["id-1"])


@pytest.mark.thorough
def test_each_doubt_that_do_it_again_leaves_stays_until_someone_speaks_of_it(admin, provider):
    cancelled_in_doubt(provider)
    amend(admin, entry_of(), "Do it again")
    cancelled_in_doubt(provider, LOSE, amount=6000)
    amend(admin, entry_of(), "Do it again")
    assert finish(order(amount=700)).state == "succeeded"
    for amount in ("$84.20", "$60.00"):
        assert f"An earlier payment of {amount} may have happened" in needs_a_person(admin)

    amend(admin, entry_of(), "It happened", confirmation_id="id-1")
    assert ("$84.20 may" in home(), "$84.20 still stands (id-1)" in home()) == (False, True)
    assert "$60.00" in amend(admin, entry_of(), "It didn't happen")
    refund(admin)

    assert (home(), provider.undone(), adds_up(admin, provider)) == ("", ["id-1"], True)


def test_a_charge_that_was_dealt_with_is_listed_again_at_the_next_cancel(admin, provider):
    for _ in range(2):
        charged_and_cancelled(provider)
        assert "Needs a refund: the customer was charged $84.20" in needs_a_person(admin)
        amend(admin, entry_of(), "It has been dealt with")
        assert home() == ""


def test_refund_it_beside_an_earlier_payment_refunds_that_one(admin, provider):
    charged_twice(admin, provider)
    assert "An earlier payment of $84.20 still stands (id-1)" in needs_a_person(admin)

    says = refund(admin)

    assert ("return $84.20" in says, "the earlier one, id-1" in says) == (True, True)
    assert (provider.undone(), entry_of().state, home()) == (["id-1"], "confirmed", "")
    assert stated(admin) == ["84.20 USD", "950.00 EUR", "-84.20 USD"]
    assert adds_up(admin, provider)


def test_an_earlier_payment_whose_refund_was_given_up_can_still_be_refunded(admin, provider):
    charged_twice(admin, provider)
    provider.fail("payment/undo", REFUSAL)
    refund(admin)
    control.cancel(Run.objects.get(agent=ledger_runs.UNDO).pk, "operator")

    refund(admin)

    assert (provider.undone(), home()) == (["id-1"], "")


def test_a_second_refund_of_an_earlier_payment_takes_the_place_of_one_that_waits(admin, provider):
    charged_twice(admin, provider)
    holds.hold("payment", "ada")
    refund(admin)
    assert "takes the place of" in refund(admin)

    holds.release("payment", "ada")
    waking.wake_released()
    drain()

    assert (provider.undone(), home()) == (["id-1"], "")


def test_a_refund_that_was_left_in_doubt_is_named_before_another(admin, provider):
    finish(order())
    provider.fail("payment/undo", DROP)
    refund(admin)
    amend(admin, entry_of("payment:undo"), "Do it again")
    amend(admin, entry_of(), "Call off the undo")

    assert "An earlier refund of $84.20 may have happened" in needs_a_person(admin)
    assert "may ALREADY have been undone" in AmendmentForm(admin, entry_of(), "Refund it").says


def test_an_earlier_charge_that_is_chosen_by_mistake_stays_in_the_statement(admin, provider):
    charged_and_cancelled(provider)
    amend(admin, entry_of(), "Do it again")
    cancelled_in_doubt(provider, amount=6000)
    amend(admin, entry_of(), "It happened", confirmation_id="id-1")

    refused = AmendmentForm(admin, entry_of(), "Correct its confirmation ID").save(
        confirmation_id="id-2"
    )
    assert "still in doubt" in words(refused)
    amend(admin, entry_of(), "It happened", confirmation_id="id-2")
    amend(admin, entry_of(), "Correct its confirmation ID", confirmation_id="id-2")

    assert stated(admin) == ["84.20 USD", "60.00 USD"]
    assert (str(entry_of().money), "still stands (id-1)" in home()) == ("$60.00", True)


def test_an_id_that_is_corrected_to_an_earlier_charge_leaves_the_doubt_as_it_was(admin, provider):
    charged_and_cancelled(provider)
    amend(admin, entry_of(), "Do it again")
    cancelled_in_doubt(provider, amount=6000)
    amend(admin, entry_of(), "It happened", confirmation_id="mistaken")

    amend(admin, entry_of(), "Correct its confirmation ID", confirmation_id="id-1")

    assert "An earlier payment of $60.00 may have happened" in home()


def test_a_reversed_doubt_cannot_stand_again_as_another_charge(admin, provider):
    charged_and_cancelled(provider)
    amend(admin, entry_of(), "Do it again")
    cancelled_in_doubt(provider, amount=6000)
    amendments.amend(entry_of().pk, entry_of().version, "reversed", by="ada", reason="By hand")

    refused = AmendmentForm(admin, entry_of(), "It was not undone after all").save(
        confirmation_id="id-1"
    )

    assert "id-1 is another payment" in words(refused)
    assert stated(admin) == ["84.20 USD", "60.00 USD", "-60.00 USD"]


def test_dealing_with_one_charge_says_nothing_of_another_that_takes_its_place(admin, provider):
    charged_and_cancelled(provider)
    amend(admin, entry_of(), "Do it again")
    charged_and_cancelled(provider, amount=6000)
    for _ in ("the earlier one", "the later one"):
        amend(admin, entry_of(), "It has been dealt with")

    amend(admin, entry_of(), "Correct its confirmation ID", confirmation_id="id-1")

    amend(admin, entry_of(), "It was reversed")  # of id-2, which is now the earlier one

    assert "Needs a refund: the customer was charged $84.20" in home()


def test_a_new_run_after_a_cancelled_refusal_asks_the_provider(provider):
    provider.fail("payment", REFUSAL, REFUSAL)
    for asked in (1, 2):
        run = finish(order())
        assert (run.reason, len(set(provider.keys("payment")))) == ("refused", asked)
        control.cancel(run.pk, "operator")

    assert (finish(order()).state, provider.done()) == ("succeeded", STAGES)


def test_a_new_run_does_not_get_round_a_refusal_that_another_is_stopped_on(provider):
    provider.fail("payment", REFUSAL)
    assert [finish(order()).reason for _ in range(2)] == ["refused"] * 2
    assert provider.asked()["payment"] == 1


def test_it_happened_said_of_a_refund_in_doubt_needs_no_resume(admin, provider):
    charged_and_cancelled(provider)
    provider.fail("payment/undo", DROP)
    refund(admin)

    amend(admin, entry_of("payment:undo"), "It happened", confirmation_id="id-2")

    assert finish(Run.objects.get(agent=ledger_runs.UNDO)).state == "succeeded"
    assert (needs_a_person(admin), provider.asked()["payment/undo"]) == ("", 1)
    assert stated(admin) == ["84.20 USD", "-84.20 USD"]


@pytest.mark.parametrize(
    "tamper",
    [
        lambda movement: movement.save(),
        lambda movement: movement.delete(),
        lambda movement: Movement.objects.update(amount=1),
        lambda movement: Movement.objects.bulk_update([movement], ["amount"]),
        lambda movement: Movement.objects.update_or_create({"amount": 1}, pk=movement.pk),
        lambda movement: Movement.objects.bulk_create(
            [movement], update_conflicts=True, unique_fields=["id"], update_fields=["amount"]
        ),
        lambda movement: Movement(**vars_of(movement)).save(),
        lambda movement: movement.entry.movements.update(amount=1),
        lambda movement: movement.entry.movements.all().delete(),
        lambda movement: movement.entry.delete(),
    ],
)
def test_a_movement_cannot_be_changed_or_deleted(tamper):
    finish(order())
    movement, before = entry_of().movements.get(), list(Movement.objects.order_by("pk").values())
    movement.amount = 1

    with pytest.raises(TypeError, match="never"):
        tamper(movement)

    assert list(Movement.objects.order_by("pk").values()) == before


def vars_of(movement):
    return {field.attname: getattr(movement, field.attname) for field in Movement._meta.fields}


def test_a_charge_that_is_chosen_for_the_order_is_not_then_refunded(admin, provider):
    charged_twice(admin, provider)
    holds.hold("payment", "ada")
    refund(admin)

    amend(admin, entry_of(), "Correct its confirmation ID", confirmation_id="id-1")
    holds.release("payment", "ada")
    waking.wake_released()
    drain()

    assert (provider.undone(), entry_of().state) == ([], "confirmed")
    assert "still stands (id-2)" in home()


def test_dealing_with_a_charge_does_not_claim_to_settle_an_earlier_doubt(admin, provider):
    cancelled_in_doubt(provider)
    amend(admin, entry_of(), "Do it again")
    charged_and_cancelled(provider)
    assert "in doubt stays listed" in amend(admin, entry_of(), "It has been dealt with")


def test_home_names_the_charge_of_a_cancelled_order_beside_an_earlier_one(admin, provider):
    charged_and_cancelled(provider)
    amend(admin, entry_of(), "Do it again")
    charged_and_cancelled(provider, amount=6000)

    assert "still stands (id-1)" in needs_a_person(admin)
    assert "Needs a refund: the customer was charged $60.00" in needs_a_person(admin)
