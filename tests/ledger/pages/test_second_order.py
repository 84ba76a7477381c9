"""The pages name the right amount and ID when one number is ordered, or refunded, twice."""

import csv
import io
import re
from decimal import Decimal

import pytest

from ledger import actions, holds
from ledger.models import AuditEvent
from runs.operations import control, waking
from tests.support.forms import Button
from tests.support.inline import drain, finish, order, ran, resumed
from tests.support.ledger_pages import AmendmentForm, amend, entry_of, needs_a_person, words
from tests.support.routes import as_a


@pytest.fixture
def admin(database, provider, settings):
    settings.CHECKPOINTS_PROVIDERS["payment"]["undo"] = True
    return as_a("admin")


@pytest.fixture
def charged_and_cancelled(provider):
    def make(**changes):
        provider.fail("reservation", 402)
        return control.cancel(finish(order(**changes)).pk, "ada")

    return make


def rows(response):
    return list(csv.DictReader(io.StringIO(response.getvalue().decode(), newline="")))


def amounts(client, path):
    return [row["amount"] for row in rows(client.get(path, {"action": "payment"}))]


def charges(provider):
    return [
        (each["request"]["amount"], each["request"]["currency"])
        for each in provider.effects
        if each["action"] == "payment"
    ]


def refund(admin):
    amend(admin, entry_of(), "Refund it")
    drain()


def test_a_refunded_number_that_is_ordered_again_adds_up(admin, provider, charged_and_cancelled):
    first = charged_and_cancelled(amount=10000)
    refund(admin)
    second = finish(order(amount=6000))
    assert "will be charged $60.00 again" in amend(admin, entry_of(), "Do it again")
    assert resumed(second).state == "succeeded"

    for path in ("/ledger/export.csv", "/ledger/statement.csv"):
        assert sorted(amounts(admin, path), key=Decimal) == ["-100.00", "60.00", "100.00"]
    statement = admin.get("/ledger/statement/?since=2020-01-01")  # a month may end meanwhile
    assert "Total in USD $60.00 3 movements" in words(statement)
    assert "They come to $60.00 in all." in words(admin.get(entry_of().get_absolute_url()))
    for confirmation_id in ("id-1", "id-2", "id-3"):
        for path in ("/search/", "/ledger/"):
            found = words(admin.get(path, {"q": confirmation_id}, follow=True))
            assert "Payment for 1042" in found or "$60.00 id-3" in found, (path, confirmation_id)
    old, new = (words(admin.get(run.get_absolute_url())) for run in (first, second))
    assert re.search(r"Payment Undone \$100.00 id-1 .{23} Undone as id-2", old)
    assert ("$60.00" in old, "$100.00" in new, "Paid Confirmed $60.00 id-3" in new) == (
        False,
        False,
        True,
    )


def test_the_form_and_the_page_name_what_will_be_sent(admin, provider, charged_and_cancelled):
    charged_and_cancelled(amount=1000)
    second = finish(order(amount=95000, currency="eur"))
    assert "Payment Not sent €950.00" in words(admin.get(second.get_absolute_url()))

    assert "will be charged €950.00 again" in amend(admin, entry_of(), "Do it again")

    assert "Amount €950.00" in words(admin.get(entry_of().get_absolute_url()))
    assert "Sends payment of €950.00." in words(admin.get(second.get_absolute_url()))
    resumed(second)
    assert charges(provider) == [(1000, "usd"), (95000, "eur")]


def test_a_held_order_that_is_started_anew_shows_its_own_amount(admin, provider):
    holds.hold("payment", "ada")
    first = control.cancel(finish(order(amount=1000)).pk, "ada")
    second = finish(order(amount=95000, currency="eur"))

    for address in (second.get_absolute_url(), entry_of().get_absolute_url(), "/ledger/"):
        assert "€950.00" in words(admin.get(address)), address
    holds.release("payment", "ada")
    waking.wake_released()
    drain()

    assert charges(provider) == [(95000, "eur")]
    assert "Payment Not sent $10.00" in words(admin.get(first.get_absolute_url()))


def test_a_form_is_stale_once_another_amount_would_be_sent(admin, charged_and_cancelled):
    charged_and_cancelled(amount=1000)
    refund(admin)
    second = finish(order(amount=2000))
    form = AmendmentForm(admin, entry_of(), "Do it again")
    control.cancel(second.pk, "ada"), finish(order(amount=95000))

    said = words(form.save(reason="As agreed"))

    assert ("has changed since" in said, "As agreed" in said) == (True, True)
    assert entry_of().state == "reversed"


def test_the_earlier_payment_is_the_one_that_is_refunded(admin, provider, charged_and_cancelled):
    charged_and_cancelled(amount=10000)
    second = finish(order(amount=6000))
    amend(admin, entry_of(), "Do it again")
    resumed(second)
    assert "id-1" in needs_a_person(admin)

    said = amend(admin, entry_of(), "Refund it")
    drain()

    assert "return $100.00 to the customer" in said
    assert "It undoes the earlier one, id-1." in said
    assert (provider.undone(), entry_of().state) == (["id-1"], "confirmed")
    assert "Payment" not in needs_a_person(admin)


def test_a_double_click_on_a_refund_is_told_that_it_was_made(admin, provider):
    finish(order())
    form = AmendmentForm(admin, entry_of(), "Refund it")
    form.save(), drain()
    assert "acted only once. The first time: Recorded: Refund it." in words(form.save())
    assert provider.undone() == ["id-1"]


def test_a_refunded_payments_page_offers_no_resume(admin, provider):
    provider.fail("reservation", 402)
    finish(order())
    refund(admin)
    page = admin.get(entry_of().get_absolute_url())
    assert ("Resume is off: the payment is undone." in words(page), "/resume/" in page.text) == (
        True,
        False,
    )


def test_each_amendment_is_logged_under_its_own_name_with_its_amount_and_link(admin):
    finish(order())
    reason = "See https://pay.example.com/payments?id=ch_1&api_key=hunter2"
    amend(admin, entry_of(), "Correct its confirmation ID", confirmation_id="ch_1", reason=reason)
    holds.hold("payment", "ada")
    refund(admin)
    amend(admin, entry_of(), "Call off the undo")

    logged = " ".join(AuditEvent.objects.values_list("what", flat=True))
    history = words(admin.get(entry_of().get_absolute_url()))
    for name in ("Correct its confirmation ID", "Call off the undo"):
        assert f"{name}: the payment for 1042, $84.20." in logged
        assert f"Amended: {name[0].lower()}{name[1:]}." in history
    assert "It happened" not in logged
    assert ("?id=ch_1" in history, "hunter2" in history + logged) == (True, False)


def test_an_outside_payment_needs_its_amount_and_a_subject_that_runs_use(admin, provider):
    button = Button(admin, "/ledger/enter/", "Save entry")
    assert not button.tab.value("action")
    typed = {
        "action": "payment",
        "subject": "#6002",
        "confirmation_id": "tel-1",
        "reason": "By phone",
    }

    said = button.press(**typed)
    assert "A run for “6002” would not match “#6002”, and would do it again." in said
    assert ("Give the amount" in said, "By phone" in said) == (True, True)

    typed |= {"amount": "84.20", "currency": "usd"}
    assert "Entered" not in button.press(**typed, as_typed="#6001")
    assert "Entered the payment for #6002." in button.press(**typed, as_typed="#6002")
    button.press(**typed | {"subject": "6003", "confirmation_id": "tel-2"})
    assert finish(order(order_id="6003")).result["payment"] == "tel-2"
    assert (charges(provider), amounts(admin, "/ledger/statement.csv")) == ([], ["84.20"] * 2)


def test_an_action_that_has_moved_says_how_its_entries_keep_their_undo(admin, monkeypatch):
    monkeypatch.setattr(actions, "_declared", dict(actions._declared))

    def declare(provider):
        actions._declared.pop(("shop.old", "gift"), None)
        gift = actions.action("gift", provider=provider)(lambda call: "g-1")
        gift.undo(lambda call, confirmation_id: "g-2")
        return gift

    monkeypatch.setattr(actions, "_described", dict(actions._described))
    gift = declare("shop.old")
    ran(lambda run: vars(run.effect(gift, "5")))
    declare("shop.new")
    assert 'with provider="shop.old"' in words(admin.get(entry_of("gift", "5").get_absolute_url()))
    declare("shop.old")
    assert "undo the gift" in AmendmentForm(admin, entry_of("gift", "5"), "Undo it").says


def test_a_stale_release_spares_a_hold_that_was_placed_since(admin):
    holds.hold("payment", "ada")
    stale = Button(admin, "/ledger/holds/", "Release all")
    holds.hold("reservation", "bob")
    assert "this press did nothing" in stale.press()
    assert holds.is_held("reservation")


def test_a_cancelled_order_is_not_credited_with_a_later_ones_payment(admin, provider):
    provider.fail("payment", *[429] * 4)
    first = control.cancel(finish(order()).pk, "ada")
    second = finish(order())

    old, new = (words(admin.get(run.get_absolute_url())) for run in (first, second))

    assert ("Payment Not sent $84.20" in old, "id-1" in old) == (True, False)
    assert "Paid Confirmed $84.20 id-1" in new


def test_an_earlier_payment_is_not_said_to_stand_while_its_refund_is_in_doubt(
    admin, provider, charged_and_cancelled
):
    charged_and_cancelled(amount=10000)
    second = finish(order(amount=6000))
    amend(admin, entry_of(), "Do it again")
    resumed(second)
    assert "(id-1) still stands." in words(admin.get(entry_of().get_absolute_url()))

    provider.fail("payment/undo", *[500] * 4)
    refund(admin)

    said = words(admin.get(entry_of().get_absolute_url()))
    assert "(id-1) may have been undone. Settle its undo first." in said
    assert "It was reversed…" not in said


def test_an_outside_payment_is_not_spoken_of_as_sent_or_as_lost(admin):
    typed = {"action": "payment", "subject": "1042", "amount": "20", "currency": "usd"}
    Button(admin, "/ledger/enter/", "Save entry").press(
        **typed, confirmation_id="tel-1", reason="By phone"
    )
    finish(order(amount=3000))

    said = words(admin.get(entry_of().get_absolute_url()))

    assert "$20.00 as it was recorded. A run asks instead for $30.00" in said
    assert "The ledger knows of no send under this key that reached the provider." in said
