"""Refunds and releases through their pages, judged by what the provider undid."""

import pytest

from ledger import holds
from ledger.amendments import NotAmended
from runs.engine import ledger_runs
from runs.engine.errors import NotPossible
from runs.models import Run
from runs.operations import control, waking
from tests.support.inline import drain, finish, order, resumed
from tests.support.ledger_pages import AmendmentForm, amend, entry_of, needs_a_person, words
from tests.support.provider import DROP, LOSE
from tests.support.threads import at_once

pytestmark = pytest.mark.usefixtures("database")

REFUSAL = (402, {"refused": "too late"})


@pytest.fixture(autouse=True)
def payments(provider, settings):
    for name in ("payment", "reservation"):
        settings.CHECKPOINTS_PROVIDERS[name]["undo"] = True
    return settings.CHECKPOINTS_PROVIDERS["payment"]


def cancel_a_paid_order(provider):
    provider.fail("reservation", REFUSAL)
    control.cancel(finish(order()).pk, "operator")


def refund(admin):
    amend(admin, entry_of(), "Refund it")
    return finish(Run.objects.filter(agent=ledger_runs.UNDO).latest("created_at"))


@pytest.mark.parametrize(
    ("name", "link", "says"),
    [("payment", "Refund it", "return $84.20"), ("reservation", "Release the stock", "undo the")],
)
def test_an_undo_that_is_pressed_twice_happens_once(admin, provider, name, link, says):
    finish(order())
    form = AmendmentForm(admin, entry_of(name), link)
    assert says in form.says
    assert "moves no money" not in form.says

    for _ in range(2):
        assert f"Recorded: {link}" in words(form.save())
    drain()
    form.save(version=entry_of(name).version)
    drain()

    assert entry_of(name).amendments.count() == 1
    assert (entry_of(name).state, provider.undone()) == ("reversed", [provider.ids()[name]])
    assert provider.effects[-1]["request"] == entry_of(name).request
    assert finish(order()).state == "blocked"


@pytest.mark.both_databases
def test_admins_who_press_at_once_refund_once(provider):
    finish(order())
    seen = entry_of()
    pressed = at_once(4, lambda: ledger_runs.start_undo(seen.pk, seen.version, "ada", "Returned"))
    drain()
    assert sum(isinstance(each, NotAmended) for each in pressed) == 3
    assert provider.undone() == ["id-1"]


@pytest.mark.parametrize(("fault", "settled_by"), [(DROP, "key"), (LOSE, "key"), (DROP, "lookup")])
def test_a_lost_answer_is_settled_like_any_other(admin, provider, payments, fault, settled_by):
    if settled_by == "lookup":
        provider.dedupes = False
        payments.update(lookup=True, dedupes_for=0)
    finish(order())
    provider.fail("payment/undo", fault)
    assert refund(admin).state == "succeeded"
    assert (entry_of().state, provider.undone()) == ("reversed", ["id-1"])


@pytest.mark.parametrize(
    ("fault", "link", "fields"),
    [(DROP, "It happened", {"confirmation_id": "id-4"}), (LOSE, "It didn't happen", {})],
)
def test_an_undo_in_doubt_waits_for_an_admins_word(admin, provider, payments, fault, link, fields):
    provider.dedupes, payments["dedupes_for"] = False, 0
    finish(order())
    provider.fail("payment/undo", fault)
    run = refund(admin)
    assert "may have been refunded $84.20" in needs_a_person(admin)
    assert "Not until its undo is settled" in admin.get(entry_of().get_absolute_url()).text

    amend(admin, entry_of("payment:undo"), link, **fields)

    # Only an undo that has yet to be sent waits for a Resume.
    assert finish(run).state == ("succeeded" if fault == DROP else "blocked")
    assert fault == DROP or resumed(run).state == "succeeded"
    assert (entry_of().state, provider.undone()) == ("reversed", ["id-1"])


def test_a_refused_undo_needs_a_person_and_can_be_resumed(admin, provider):
    finish(order())
    provider.fail("payment/undo", REFUSAL)
    run = refund(admin)
    assert "too late" in needs_a_person(admin)
    assert (entry_of().state, provider.undone()) == ("reversing", [])

    resumed(run)
    assert (entry_of().state, provider.undone()) == ("reversed", ["id-1"])


@pytest.mark.parametrize("stopped_by", ["a refusal", "a hold"])
def test_an_undo_that_is_called_off_is_never_sent_even_beside_a_later_one(
    admin, provider, stopped_by
):
    finish(order())
    if stopped_by == "a hold":
        holds.hold("payment", "ada")
    else:
        provider.fail("payment/undo", REFUSAL)
    first = refund(admin)
    amend(admin, entry_of(), "Call off the undo")
    holds.release("payment", "ada")
    waking.wake_released()
    drain()
    assert (finish(first).state, entry_of().state) == ("cancelled", "confirmed")
    assert (provider.undone(), needs_a_person(admin)) == ([], "")

    amend(admin, entry_of(), "Refund it")
    with pytest.raises(NotPossible):
        resumed(first)
    drain()
    assert (entry_of().state, provider.undone()) == ("reversed", ["id-1"])


def test_a_payment_that_is_taken_again_can_be_refunded_again(admin, provider):
    finish(order())
    refund(admin)
    amend(admin, entry_of(), "Do it again")
    second = finish(order()).result["payment"]
    refund(admin)
    assert provider.undone() == ["id-1", second]


@pytest.mark.parametrize(
    ("link", "undone"),
    [("Refund it", ["id-1"]), ("It has been dealt with", []), ("It was reversed", [])],
)
def test_a_cancelled_orders_charge_needs_a_person_until_it_is_dealt_with(
    admin, provider, link, undone
):
    cancel_a_paid_order(provider)
    assert "Needs a refund: the customer was charged $84.20" in needs_a_person(admin)

    amend(admin, entry_of(), link)
    drain()
    assert (needs_a_person(admin), provider.undone()) == ("", undone)


def test_a_charge_is_listed_for_as_long_as_its_refund_has_not_happened(admin, provider):
    cancel_a_paid_order(provider)
    provider.fail("payment/undo", REFUSAL)
    control.cancel(refund(admin).pk, "operator")
    assert "no run is going to finish it" in needs_a_person(admin)

    amend(admin, entry_of(), "Call off the undo")
    assert "Needs a refund" in needs_a_person(admin)


def test_a_cancelled_orders_doubt_is_listed_until_it_is_settled(admin, provider, payments):
    payments["dedupes_for"] = 0
    provider.fail("payment", LOSE)
    finish(control.cancel(finish(order()).pk, "operator"))
    assert "may have been charged $84.20. No run is going to" in needs_a_person(admin)

    amend(admin, entry_of(), "It didn't happen")
    drain()
    assert (needs_a_person(admin), provider.done()) == ("", [])


def test_a_provider_with_no_undo_is_not_offered_one(admin, payments):
    payments["undo"] = False
    finish(order())
    assert "Refund it" not in words(admin.get(entry_of().get_absolute_url()))
