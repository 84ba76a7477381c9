"""Histories that 0.1.0 made get the movements that they would have today, and can go on."""

from collections import defaultdict
from datetime import timedelta
from importlib import import_module
from pathlib import Path

import pytest
from django.db import connection, transaction
from django.db.migrations.loader import MigrationLoader

from ledger import amendments
from ledger.book import Book
from ledger.models import Entry, Movement, Send
from ledger.reconciliation import compare
from runs.agents.fulfillment.actions import order_action
from runs.engine import agent, ledger_runs
from runs.models import Run
from runs.operations import control
from runs.status.loose_ends import loose_ends
from tests.support.inline import drain
from tests.support.routes import as_a
from tests.upgrade.contents import PROVIDERS
from tests.upgrade.loading import load_histories, migrate

pytestmark = pytest.mark.both_databases

migration = import_module("ledger.migrations.0004_movements_of_old_entries")
HISTORIES = Path(__file__).with_name("histories_0_1_0.jsonl")

# Each subject's movements. A, B and so on are its effects in the provider's record, in order. A
# correction begins with ~, an unknown amount is ?, and ! marks what rests on an admin's word.
MOVEMENTS = {
    "refunded_then_ordered_for_less": "A +100, B -100, C +60",
    "refunded_then_ordered_in_euros": "A +10, B -10, C +950 EUR, D -950 EUR",
    "held_then_ordered_for_more": "A +500 JPY",
    "refused_then_ordered_for_less": "A +60",
    "refunded_twice": "A +100, B -100, ~B +100!, C -100",
    "reversed_by_hand": "A +100, -100!",
    "reversed_in_doubt": "+100!, -100!",
    "reversed_in_doubt_then_not": "+100!, -100!, ~ +100!, ~ -100!, A +100!",
    "reversed_in_doubt_then_named": "+100!, -100!, ~ +100, ~ -100, A +100, -100",
    "done_again": "A +100, B +100",
    "done_again_for_less": "A +?, B +60",
    "done_again_and_dealt_with": "A +100, B +100",
    "the_new_one_refunded": "A +?, B +60, C -60",
    "the_earlier_one_taken": "A +100",
    "the_earlier_one_taken_after_a_refund": "A +100, B +100, C -100",
    "doubt_done_again": "",
    "doubt_done_again_for_less": "B +60",
    "notified_again": "B +100, C +100",
    "late_under_an_old_key": "B +100, A +100",
    "late_after_a_denial": "A +100",
    "late_after_a_typing_error": "mistyped +100!, A +100, ~mistyped -100!",
    "found_by_a_lookup": "A +100",
    "denied_then_resent": "A +100, ~A -100!, ~A +100",
    "denied": "A +100, ~A -100!",
    "lost_and_denied": "A +100",
    "corrected": "wrong +100!, ~wrong -100!, A +100!",
    "accepted": "A +100",
    "released": "",
    "proposal_of_a_cancelled_run": "",
    "proposal_of_a_blocked_run": "A +100",
    "cancelled_and_dealt_with": "A +100",
    "cancelled_again": "A +100",
    "outside_with_no_request": "till-8 +?!, A +60",
    "outside_and_done_again": "till-9 +?!, A +25",
    "refund_called_off": "A +100",
    "refund_refused": "A +100",
    "refund_in_doubt": "A +100",
    "refund_in_doubt_then_seen": "A +100, B -100!",
    "refund_in_doubt_done_again": "A +100",
    "refund_late_under_an_old_key": "A +100, B -100",
    "refund_late_after_a_new_order": "A +100, C +60, B -100",
    "ordered_again_through_another_provider": "A +100, B -100, C +60",
    "cancelled_in_mid_send": "A +100",
    "cancelled_and_never_answered": "",
}
LEFT_STANDING = {
    "done_again": "A",
    "done_again_for_less": "A",
    "the_new_one_refunded": "A",
    "late_under_an_old_key": "A",
    "outside_with_no_request": "till-8",
    "outside_and_done_again": "till-9",
}


@pytest.fixture
def record(database, provider, settings):
    """The provider as 0.1.0 left it, beside a database that is still to be migrated."""
    for config in settings.CHECKPOINTS_PROVIDERS.values():
        config.update(PROVIDERS)
    order_action("payment")

    @agent("stored-payment")
    def pay(run, subject: str, action: str, amount: int, currency: str):
        run.effect(order_action(action), subject, amount=amount, currency=currency)
        run.halt("approval", "it needs a look")

    provider.effects += [{"subject": "", "key": "", "id": ""}] * 100  # as when it was made
    provider.effects += load_histories(HISTORIES)
    return Record(provider)


class Record:
    def __init__(self, provider):
        self.provider = provider

    def of(self, subject):
        return [each for each in self.provider.effects if each["subject"] == subject]

    def letter(self, subject, confirmation_id):
        letters = {each["id"]: chr(65 + index) for index, each in enumerate(self.of(subject))}
        return letters.get(confirmation_id, confirmation_id)

    def movements(self, subject):
        return ", ".join(map(self._shown, Movement.objects.filter(subject=subject).order_by("pk")))

    def _shown(self, movement):
        name = "~" * (movement.kind == "correction")
        name += self.letter(movement.subject, movement.confirmation_id)
        if money := movement.money:
            amount = f"{money.amount.normalize():+f} {money.currency}".removesuffix(" USD")
        else:
            amount = "+?" if movement.sign > 0 else "-?"
        return f"{name} {amount}{'!' * movement.stated}".strip()

    def held(self, subject):
        """What the provider holds, by currency."""
        done = {each["id"]: each for each in self.of(subject) if not each.get("failed")}
        sums = defaultdict(int)
        for each in done.values():
            request = done[each.get("undoes", each["id"])]["request"]
            sums[request["currency"].upper()] += request["amount"] * (-1 if "undoes" in each else 1)
        return {currency: amount for currency, amount in sums.items() if amount}


def booked(subject):
    sums = defaultdict(int)
    for each in Movement.objects.filter(subject=subject):
        sums[each.currency] += each.amount
    return {currency: amount for currency, amount in sums.items() if amount}


def ours(**where):
    return Entry.objects.filter(subject__in=MOVEMENTS, **where).order_by("pk")


def payment(subject):
    return Entry.objects.get(subject=subject, undoes=None)


def named(entries):
    return [f"{each.subject}{each.action.removeprefix('payment')}" for each in entries]


def test_each_history_gets_its_movements(record, monkeypatch):
    monkeypatch.setattr(migration, "PAGE", 7)
    migrate()

    assert {each["subject"] for each in record.provider.effects} <= {"", *MOVEMENTS}
    assert {subject: record.movements(subject) for subject in MOVEMENTS} == MOVEMENTS
    in_doubt = ours(state__in=["pending", "unknown"]) | ours(left_in_doubt__gt="")
    unsure = (
        in_doubt | ours(movements__amount=None, movements__sign=1) | ours(action="notification")
    )
    sure = set(MOVEMENTS) - {each.subject for each in unsure}
    assert {each: booked(each) for each in sure} == {each: record.held(each) for each in sure}
    assert len(sure) > 30
    assert not Movement.objects.filter(action="payment", amount=None).exclude(request_json="")

    for entry in Entry.objects.filter(undoes=None).exclude(confirmation_id=""):
        assert (book := Book(entry)).counts(book.current), entry
        assert bool(book.undos_of(book.current)) == (entry.state == "reversed"), entry
    for undo in Entry.objects.exclude(undoes=None):
        assert undo.undoes_movement.confirmation_id == undo.request["confirmation_id"]
    assert {
        each.subject: record.letter(each.subject, each.left_standing)
        for each in ours(left_standing__gt="")
    } == LEFT_STANDING
    assert named(ours(left_in_doubt__gt="")) == [
        "doubt_done_again",
        "doubt_done_again_for_less",
        "refund_in_doubt_done_again:undo",
    ]
    assert named(ours(called_off=True)) == [
        "refunded_twice:undo",
        "refund_called_off:undo",
        "refund_refused:undo",
    ]
    assert named(ours(proposed_json__gt="")) == ["proposal_of_a_blocked_run"]
    assert named(ours(kept=True)) == ["cancelled_and_dealt_with"]
    assert payment("reversed_in_doubt_then_named").confirmation_id
    assert list(ours(subject="refunded_twice").values_list("state", flat=True)) == [
        "reversed",
        "unsent",
        "confirmed",
    ]

    def written(subject, *columns):
        return list(payment(subject).movements.order_by("pk").values_list(*columns))

    assert written("ordered_again_through_another_provider", "provider") == [
        ("stored",),
        ("stored",),
        ("another",),
    ]
    assert written("outside_and_done_again", "kind") == [("outside",), ("confirmed",)]
    entry = payment("denied")
    assert written("denied", "by", "at") == [
        entry.sends.values_list("sender", "ended_at").get(),
        entry.amendments.values_list("by", "at").get(),
    ]
    for send in Send.objects.select_related("entry"):
        assert (send.request_json is None) == (send.key == send.entry.key)
    assert [
        (entry := payment(subject)).money_in(entry.request_under(entry.left_in_doubt))
        for subject in ("doubt_done_again", "doubt_done_again_for_less")
    ] == [payment("doubt_done_again").money, None]

    before = Movement.objects.count()
    with connection.schema_editor() as editor:
        migration.build_movements(MigrationLoader(connection).project_state().apps, editor)
    assert Movement.objects.count() == before


@pytest.mark.thorough
def test_a_migrated_ledger_goes_on(record):
    migrate()
    admin, sent = as_a("admin", "ada"), len(record.provider.effects)
    for entry in ours():
        assert admin.get(entry.get_absolute_url()).status_code == 200

    listed = set(named(end.entry for end in loose_ends(99)))
    assert listed >= {"doubt_done_again", "cancelled_again", *LEFT_STANDING}
    assert not listed & {"cancelled_and_dealt_with", "refunded_twice", "refunded_twice:undo"}

    def refund(subject, movement_id=None):
        entry = payment(subject)
        ledger_runs.start_undo(entry.pk, entry.version, "ada", "Returned", movement_id)

    undoing = Run.objects.filter(for_entry__subject__in=MOVEMENTS, agent=ledger_runs.UNDO)
    Run.objects.exclude(pk__in=undoing).update(queue="elsewhere")
    for run in undoing.exclude(state__in=["succeeded", "cancelled"]):
        control.resume(run.pk, "olga")
    refund("done_again", payment("done_again").movements.earliest("pk").pk)
    refund("refunded_then_ordered_for_less")
    drain()

    assert {
        each["subject"]: record.letter(each["subject"], each["undoes"])
        for each in record.provider.effects[sent:]
    } == {
        "done_again": "A",
        "refunded_then_ordered_for_less": "C",
        "refund_refused": "A",
        "refund_in_doubt_done_again": "A",
    }
    assert len(record.provider.effects) == sent + 4
    for subject in {each["subject"] for each in record.provider.effects[sent:]}:
        assert booked(subject) == record.held(subject)
    assert record.movements("refund_in_doubt") == "A +100, B -100"
    assert not payment("done_again").left_standing
    unknown = payment("done_again_for_less")
    assert not amendments.can_undo(unknown, unknown.movements.earliest("pk").pk)

    blocked = payment("proposal_of_a_blocked_run").steps.get(run__state="blocked")
    control.cancel(blocked.run_id, "olga")
    assert not payment("proposal_of_a_blocked_run").proposed_json


@pytest.mark.parametrize("step", [timedelta(0), timedelta(seconds=-1)], ids=["stood", "ran back"])
@pytest.mark.thorough
def test_the_sums_hold_where_the_clock_did_not_advance(record, step):
    apps = MigrationLoader(connection).project_state([("ledger", "0001_initial")]).apps
    times = {"Send": ("started_at", "ended_at"), "Finding": ("at",), "Amendment": ("at",)}
    moments = sorted(
        (at, name, column, pk)
        for name, columns in times.items()
        for column in columns
        for pk, at in apps.get_model("ledger", name).objects.values_list("pk", column)
        if at
    )
    with transaction.atomic():
        for index, (_, name, column, pk) in enumerate(moments):
            row = apps.get_model("ledger", name).objects.filter(pk=pk)
            row.update(**{column: moments[0][0] + index * step})
    migrate()

    sure = [subject for subject, expected in MOVEMENTS.items() if expected and "?" not in expected]
    sure = set(sure) - {"notified_again", "doubt_done_again_for_less", "refund_in_doubt"}
    assert {each: booked(each) for each in sure} == {each: record.held(each) for each in sure}


def test_reconciling_asks_about_no_undo_of_a_charge_whose_request_is_lost(
    record, provider, monkeypatch
):
    migrate()
    entry = payment("done_again_for_less")
    old = entry.movements.earliest("pk").confirmation_id
    entry = amendments.amend(
        entry.pk, entry.version, "happened", by="ada", reason="The first", confirmation_id=old
    )

    def find_by_amount(call, charge):
        assert call.request["amount"]

    action = entry.declared_action()
    monkeypatch.setattr(action, "find", lambda call, **_: (provider.find(call.key) or {}).get("id"))
    monkeypatch.setattr(action, "find_reversal", find_by_amount)

    compared = compare(entry)
    assert (compared.skipped, compared.difference) == ("", "")
