"""An agent that pays suppliers gets pages as good as an order's, from what it declares."""

import csv
import re
from decimal import Decimal
from uuid import uuid4

import pytest
from django.core.checks import run_checks

from ledger import actions
from ledger.actions import Wording, action, format_amount
from ledger.models import Entry
from runs.engine import Stage, agent, start
from runs.operations import control
from runs.providers import NoProvider, configured_action
from tests.support.inline import finish, order, ran, resumed
from tests.support.ledger_pages import AmendmentForm, entry_of, needs_a_person, words
from tests.support.provider import DROP
from tests.support.routes import as_a

TRANSFER = {
    "amount": "net",
    "currency": lambda request: request["account"]["currency"],
    "wording": Wording(
        noun="bank transfer",
        party="the supplier",
        verb="paid",
        confirmed="sent",
        undo_noun="recall",
        undo_verb="debited",
        undo_button="Recall it",
        undo_request="take {amount} back from the supplier",
    ),
}
OF_A_SHOP = re.compile(r"\b(orders?|customer|charged|refund|payment)\b", re.I)


@pytest.fixture(autouse=True)
def own_declarations(database, monkeypatch):
    monkeypatch.setattr(actions, "_declared", dict(actions._declared))
    monkeypatch.setattr(
        actions, "_described", {name: list(each) for name, each in actions._described.items()}
    )
    monkeypatch.setattr(actions, "unloaded", {})


@pytest.fixture
def admin():
    return as_a("admin")


@pytest.fixture
def pay_out(provider, settings):
    settings.CHECKPOINTS_WIRE_URL, settings.CHECKPOINTS_WIRE_UNDO = f"{provider.url}/wire", True
    settings.CHECKPOINTS_WIRE_DEDUPES_SECONDS = 0
    settings.CHECKPOINTS_ADVICE_URL = f"{provider.url}/advice"
    wire, advise = configured_action("wire", **TRANSFER), configured_action("advice")
    stages = [
        Stage(
            "wire",
            "Transferred",
            detail=lambda net, **_: format_amount(net, "eur"),
            in_doubt="No advice is sent.",
        ),
        Stage("advice", "Advised", detail=lambda supplier, **_: f"To {supplier}"),
    ]

    @agent("payouts", title="Payout {invoice}", noun="payout", stages=stages)
    def payouts(run, invoice: str, supplier: str, net: int, parts: int = 1):
        run.step("look up", str, supplier)
        for subject in [invoice] if parts == 1 else [f"{invoice}/{n}" for n in range(parts)]:
            # The usual keys hold the gross, which no page may show.
            run.effect(
                wire, subject, net=net, account={"currency": "eur"}, amount=999, currency="usd"
            )
        run.effect(advise, invoice)

    return lambda invoice="77", **more: start(
        "payouts", input={"invoice": invoice, "supplier": "Acme", "net": 95_000, **more}
    )


def said(client, address):
    text = words(client.get(address)).replace("$9.99", "a wrong amount")
    assert not OF_A_SHOP.search(text)
    assert "a wrong amount" not in text
    return text


def test_its_stages_are_on_its_page_and_on_home(admin, provider, pay_out):
    provider.fail("advice", 402)
    stopped, waiting = finish(pay_out()), pay_out("78")

    page = said(admin, stopped.get_absolute_url())
    assert "The supplier has been paid €950.00." in page
    assert "Skips bank transfer (sent as id-1) and 1 saved step. Tries advice again" in page
    assert "The payout Transferred Confirmed €950.00 id-1" in page
    assert "Advice Refused To Acme" in page
    assert "Bank transfer Not begun €950.00" in said(admin, waiting.get_absolute_url())
    assert "Payouts All payouts Bank transfer 1 open Advice 1 open 1 stopped" in said(admin, "/")
    assert admin.get("/search/", {"q": "payout 78"}).url == waiting.get_absolute_url()


def test_an_outage_is_counted_in_its_own_noun(admin, provider, pay_out):
    provider.fail("wire", *[402] * 3)
    for invoice in "123":
        finish(pay_out(invoice))
    assert "3 payouts stopped at bank transfer" in said(admin, "/")


def test_doubt_names_the_party_and_the_amount(admin, provider, pay_out):
    provider.fail("wire", DROP)
    finish(pay_out())
    assert "The supplier may have been paid €950.00. No advice is sent." in said(admin, "/")
    again = AmendmentForm(admin, entry_of("wire", "77"), "Do it again").says
    assert "the supplier will be paid €950.00 again" in again


def test_its_undo_has_its_own_words_and_sign(admin, provider, pay_out):
    provider.fail("advice", 402)
    control.cancel(finish(pay_out()).pk, "ada")
    assert "Needs a recall: the supplier was paid €950.00" in said(admin, "/")
    form = AmendmentForm(admin, entry_of("wire", "77"), "Recall it")
    assert "asked, once, to take €950.00 back from the supplier" in form.says

    provider.fail("wire/undo", DROP)
    form.save()
    finish(entry_of("wire", "77").ledger_runs.get())

    assert provider.undone() == ["id-1"]
    assert "Recall for 77 Blocked" in needs_a_person(admin)
    assert "The supplier may have been debited €950.00." in said(admin, "/")
    rows = b"".join(admin.get("/ledger/export.csv?action=wire").streaming_content).decode()
    found = [(row["amount"], row["requested"]) for row in csv.DictReader(rows.splitlines())]
    assert found == [("950.00", ""), ("", "-950.00")]  # what is in doubt is not summed


def test_one_confirmed_entry_of_a_stage_hides_no_other(admin, provider, pay_out):
    provider.fail("wire", None, DROP)
    page = said(admin, finish(pay_out(parts=3)).get_absolute_url())
    assert "Bank transfer In doubt One of 2, for 77/1." in page
    assert "Bank transfer for 77/0 Confirmed €950.00" in page


def test_its_entries_keep_their_words_where_its_provider_is_not_set(admin, pay_out, settings):
    finish(pay_out())
    actions._declared.clear(), actions._described.clear()
    settings.CHECKPOINTS_WIRE_URL = ""
    with pytest.raises(NoProvider, match="CHECKPOINTS_WIRE_URL is not set"):
        configured_action("wire", **TRANSFER)
    assert "Bank transfer for 77 Confirmed €950.00" in said(admin, "/ledger/")


def test_a_server_that_cannot_import_its_module_says_so_and_shows_no_amount(
    admin, pay_out, settings
):
    finish(pay_out())
    actions._declared.clear(), actions._described.clear()
    settings.CHECKPOINTS_AGENTS = [f"payouts_{uuid4().hex}"]
    for address in ("/", "/runs/", "/start/", "/tokens/", "/ledger/"):
        page = words(admin.get(address))
        assert "This server can't import payouts_" in page
        assert "$9.99" not in page


def test_two_declarations_of_one_name_never_speak_for_each_other(provider):
    finish(order())
    action("payment", provider="mine", amount="net", wording=TRANSFER["wording"])(
        lambda call, net: ""
    )
    assert entry_of().what_befalls("was", entry_of().money) == "the customer was charged $84.20"
    Entry.objects.update(provider="one that is not set up here")
    assert (entry_of().money, entry_of().what_befalls("was", None)) == (None, "")
    action("notification", provider="mine", resendable=False)(print)
    assert not actions.description_of("mine", "notification").resendable


def test_an_action_that_declares_nothing_shows_its_amount_and_claims_no_more(admin):
    grant = action("grant")(lambda call, **request: "g-1")
    grant.undo(lambda call, confirmation_id: "g-2")
    run = ran(lambda run: (run.effect(grant, "5", amount=1250, currency="gbp"), run.halt("a", "b")))
    control.cancel(run.pk, "ada")
    assert "Its run was cancelled, but the grant of £12.50 stands." in said(admin, "/")
    assert (
        "to undo the grant of £12.50."
        in AmendmentForm(admin, entry_of("grant", "5"), "Undo it").says
    )


def test_an_action_never_takes_the_amount_of_another_of_its_name(pay_out):
    mine = action("wire", provider="mine")(lambda call, **request: "w-1")
    ran(
        lambda run: vars(
            run.effect(mine, "5", net=1, account={"currency": "eur"}, amount=700, currency="usd")
        )
    )
    assert str(entry_of("wire", "5").money) == "$7.00"


@pytest.mark.parametrize(
    ("given", "shown"),
    [(Decimal("12.5"), "$12.50"), (Decimal("0.125"), "None"), (12.5, "None"), ("x", "None")],
)
def test_a_declared_decimal_is_in_major_units_and_is_never_rounded(given, shown):
    fee = action("fee", amount="total", currency=lambda request: "usd")(lambda call, total: "f-1")
    ran(lambda run: vars(run.effect(fee, "5", total=given)))
    assert str(entry_of("fee", "5").money) == shown


def test_a_declaration_that_fails_on_old_data_leaves_the_page_open(admin):
    fee = action("fee", amount=lambda request: request["since renamed"])(lambda call: "f-1")
    stages = [Stage("fee", "Paid", detail=lambda **given: given["since renamed"])]
    run = ran(lambda run: (run.effect(fee, "5"), run.halt("a", "b"))[1], stages=stages)
    assert "Paid Confirmed f-1" in said(admin, resumed(run).get_absolute_url())


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: action("a", amount="cnets")(lambda call, cents: ""), "takes no 'cnets'"),
        (lambda: action("a", amount=100), "amount must be a key of the request or a function"),
        (lambda: action("a", wording={"noun": "b"}), "wording must be a Wording"),
        (lambda: Wording(verb="paid"), "needs a party"),
        (lambda: agent("a", stages=["wire"]), "stages must be a list of Stage"),
        (lambda: agent("a", stages=[Stage("b", "B")] * 2), "two stages for one action"),
        (lambda: Stage(action("a")(print), "Done"), "given by its name"),
        (
            lambda: agent("a", stages=[Stage("b", "B", detail=lambda i: i["c"])])(lambda run, c: c),
            "gets the input as keywords",
        ),
        (lambda: agent("a", noun=""), "noun must have 1 to 60 characters"),
    ],
)
def test_a_mistake_in_a_declaration_is_named(declare, message):
    with pytest.raises((TypeError, ValueError), match=message):
        declare()


def test_a_stage_that_names_no_action_is_warned_of():
    action("fee")(lambda call: "f-1")
    agent("a", stages=[Stage("fee", "Paid"), Stage("fees", "Paid")])(lambda run: None)
    (warning,) = run_checks(tags=["checkpoints"])
    assert (warning.id, "'fees'" in warning.msg) == ("checkpoints.W003", True)


def test_holds_and_filters_call_an_action_by_its_noun(admin, pay_out):
    for address in ("/ledger/holds/", "/ledger/", "/ledger/statement/", "/ledger/enter/"):
        assert "bank transfer (wire)" in words(admin.get(address)).lower()


def test_a_steps_noun_never_counts_an_effect(admin):
    fee = action("fee")(lambda call: "f-1")
    run = ran(
        lambda run: [run.step("a", str), vars(run.effect(fee, "5")), run.halt("b", "c")],
        step_noun="check",
    )
    assert "Saved by checkpoints: 2 steps" in words(admin.get(resumed(run).get_absolute_url()))
