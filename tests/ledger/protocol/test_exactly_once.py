"""Whatever happens to one order, nothing happens twice, the ledger adds up, and it can end.

The histories are seeded. TEST_HISTORIES=400 tries more of them for each kind of provider, and
TEST_SHRINK=1 spends some minutes on making a failing one shorter.
"""

import os
from itertools import count, cycle

import pytest
from django.db.models import Q, QuerySet
from hypothesis import Phase

from ledger.book import Writer
from ledger.models import Movement, State
from ledger.pages import consequences
from ledger.protocol import Effect, answers
from runs.engine import branching, ledger_runs
from runs.engine.receipts import Saved
from runs.status import irreversible
from tests.ledger import audit as auditing
from tests.ledger import histories
from tests.ledger.admin import EVERY_WORD, Admin, ChargeSetAside
from tests.ledger.audit import DoesNotAddUp, IdLost, NotOnHome, OtherAmountSent, audit
from tests.ledger.gateway import KINDS, HappenedTwice, Reply
from tests.ledger.histories import (
    Order,
    come_to_rest,
    explore,
)
from tests.ledger.world import PRICES, World

pytestmark = pytest.mark.usefixtures("database")

HISTORIES = int(os.environ.get("TEST_HISTORIES", 3))


@pytest.mark.parametrize(
    "kind", [pytest.param(kind, marks=[pytest.mark.thorough] * (kind != "both")) for kind in KINDS]
)
def test_nothing_happens_twice_the_ledger_adds_up_and_every_history_can_end(kind):
    explore(kind, HISTORIES, *([Phase.shrink] if os.environ.get("TEST_SHRINK") else []))


# Chance would take many histories to say all this. Each line begins with a cancel, and with a
# new order if it has a reply for one.
TOUR = [
    (Reply.LOSE, ["didn't happen"]),
    (Reply.DROP, ["again in doubt", "earlier: happened", "earlier: keep", "earlier: bounced"]),
    (Reply.LOSE, ["again in doubt", "earlier: didn't happen"]),
    ("late", ["again in doubt", "thaw", "keep", "earlier: reversed", "earlier: not undone"]),
    (Reply.DROP, ["mistype", "correct"]),
    (Reply.OK, ["accept", "choose an earlier one", "earlier: happened"]),
    (None, ["earlier: undo", Reply.DROP, "undo: happened"]),
    (Reply.OK, ["undo", "call off", "undo", Reply.LOSE, "undo: didn't happen"]),
    (None, [Reply.LOSE, "undo: again in doubt", Reply.OK, "earlier: didn't happen"]),
    (None, ["undo: mistype", "undo: correct", "not undone", "reversed", "again"]),
    (Reply.DROP, ["reversed in doubt", "again"]),
    (Reply.DROP, ["happened", "bounced", "paid by hand", "again", "earlier: undo", Reply.OK]),
]


@pytest.mark.thorough
def test_the_ledger_adds_up_in_a_history_where_everything_is_said_twice():
    order = Order("neither")
    world, admin = order.world, order.admin
    try:
        for (reply, steps), price in zip(TOUR * 2, cycle(PRICES[1:])):
            for run in world.unfinished().filter(for_entry=None):
                admin.cancel(run)
            if reply == "late":
                world.attempt(world.start(price), freezes="answer")
                world.expire_leases()
            elif reply:
                world.attempt(world.start(price), reply, ships=False)
            order.all_is_well()
            for step in steps:
                if step == "thaw":
                    world.thaw_all()
                elif isinstance(step, Reply):  # to the refund that was last begun
                    world.attempt(world.unfinished().filter(agent=ledger_runs.UNDO).last(), step)
                else:
                    admin.say({word.name: word for word in admin.words()}[step])
                order.all_is_well()
    finally:
        order.teardown()
    assert min(admin.said[name] for name in EVERY_WORD) >= 2


@pytest.mark.parametrize("kind", ["key", "both"])
def test_a_history_that_learns_late_of_a_refund_and_is_then_paid_by_hand(kind):
    order = Order(kind)
    world = order.world

    def say(name):
        order.say({word.name: word for word in order.admin.words()}[name])

    try:
        world.attempt(world.start())
        say("undo")
        refund = world.unfinished().get()
        world.attempt(refund, Reply.DROP)
        say("undo: again in doubt")
        world.attempt(refund, Reply.LOSE)
        say("earlier: happened")
        world.attempt(refund)
        order.all_is_well()
        say("undo: didn't happen")
        world.attempt(world.start(PRICES[1]))
        say("again")
        say("paid by hand")
    finally:
        order.teardown()


@pytest.mark.parametrize("kind", ["both", "neither"])
@pytest.mark.parametrize("short_path", [True, False])
@pytest.mark.thorough
def test_a_death_before_any_statement_ends_in_one_charge(kind, short_path):
    for nth in count(1):
        with World(kind) as world:
            if not short_path:
                world.leave_all_to_the_protocol()
            worker = world.attempt(world.start(), dies="statement", nth=nth)
            if not worker.dead:
                break
            world.release_dead_worker(worker)
            come_to_rest(world, Admin(world))
    assert nth > (3 if short_path else 10)


@pytest.mark.parametrize("does", ["try", "refund"])
@pytest.mark.thorough
def test_a_death_before_any_statement_of_a_branch_changes_nothing(does):
    reply = Reply.REFUSE if does == "try" else Reply.OK
    for nth in count(1):
        with World("both") as world:
            worker = world.attempt(run := world.start(does=does), reply, dies="statement", nth=nth)
            if not worker.dead:
                break
            world.release_dead_worker(worker)
            world.attempt(run)
            audit(world, Admin(world))
            assert not world.unfinished()
            assert does == "try" or (len(world.gateway.record), world.gateway.standing()) == (2, [])
    assert nth > 10


def test_the_audit_finds_a_refusal_that_was_not_kept(monkeypatch):
    monkeypatch.setattr(Saved, "is_final", False)
    order = Order("key")
    world = order.world
    with world:
        world.attempt(tried := world.start(does="try"), Reply.REFUSE, ships=False)
        world.attempt(world.start(does="try"))
        world.attempt(tried)
        with pytest.raises(auditing.BranchChanged):
            order.all_is_well()


def test_the_audit_finds_a_refund_of_what_another_run_used(monkeypatch):
    monkeypatch.setattr(branching._Decision, "_who_relies_on", lambda *given: "")
    order = Order("key")
    order.world.attempt(order.world.start())
    with order.world, pytest.raises(auditing.RefundedUnderAnother):
        order.a_run_branches(PRICES[0], "refund", [Reply.OK], ships=True)


@pytest.mark.parametrize("does", ["pay", pytest.param("try", marks=pytest.mark.thorough)])
def test_a_history_of_mendings_adds_up(does):
    order = Order("both")
    world = order.world
    try:
        world.attempt(run := world.start(does=does), Reply.REFUSE, ships=False)
        order.a_run_is_mended(0, (None, True), Reply.NOT_SENT)
        order.a_run_is_mended(0, (PRICES[1], False), Reply.DROP)
        order.a_run_is_mended(0, (None, True), Reply.OK)
        order.a_run_is_mended(0, (PRICES[2], False), None)
        order.an_admin_says("again")
        world.attempt(run, ships=False)
        order.all_is_well()
        assert run.mendings.count() == 3
        assert [done.money for done in world.gateway.record] == PRICES[1:3]
    finally:
        order.teardown()


@pytest.mark.parametrize("reply", [Reply.OK, Reply.DROP])
def test_without_its_guard_a_redo_crosses_a_charge(monkeypatch, reply):
    monkeypatch.setattr(irreversible, "standing_effect", lambda run, step: None)
    order = Order("neither")
    order.workers_try(0, [reply], lookup_fails=False, ships=False)
    with order.world, pytest.raises(ChargeSetAside):
        order.a_run_is_mended(0, (None, True), None)


def test_the_audit_finds_a_form_that_names_the_price_from_before_a_correction(monkeypatch):
    monkeypatch.setattr(consequences, "may_ask_otherwise", lambda step: False)
    order = Order("key")
    with order.world as world:
        world.attempt(run := world.start(), ships=False)
        order.a_run_is_mended(0, (PRICES[1], False), None)
        order.an_admin_says("again")
        world.attempt(run)
        with pytest.raises(OtherAmountSent):
            order.all_is_well()


def something_happens_twice(kind, monkeypatch):
    """The rest of the audit is off, or it would object before the second charge."""
    monkeypatch.setattr(histories, "audit", lambda world, admin: world.gateway.check())
    with pytest.raises(HappenedTwice):
        explore(kind, 500, steps=1)


@pytest.mark.thorough
def test_without_the_pending_commit_an_effect_happens_twice(monkeypatch):
    def never_pending(entry, state, *rest):
        change(entry, entry.state if state == State.PENDING else state, *rest)

    change = answers.change
    monkeypatch.setattr(answers, "change", never_pending)
    something_happens_twice("neither", monkeypatch)


def test_if_a_refusal_ended_doubt_an_effect_would_happen_twice(monkeypatch):
    def believing(effect, send, answer, *, in_doubt):
        return record(effect, send, answer, in_doubt=in_doubt and answer.kind != State.REFUSED)

    record = Effect._record
    monkeypatch.setattr(Effect, "_record", believing)
    something_happens_twice("key", monkeypatch)


def test_if_a_confirmation_overwrote_the_last_the_ledger_would_not_add_up(monkeypatch):
    def overwriting(book, key, confirmation_id, request_json, money):
        if not book.effects:
            return effect(book, key, confirmation_id, request_json, money)
        last = book.effects[-1]
        QuerySet(Movement).filter(pk=last.pk).update(
            key=key,
            confirmation_id=confirmation_id,
            request_json=request_json,
            amount=money.minor_units,
            currency=money.currency,
        )
        last.refresh_from_db()
        return last

    effect = Writer.effect
    monkeypatch.setattr(Writer, "effect", overwriting)
    with pytest.raises((DoesNotAddUp, IdLost)):
        explore("both", 500)


@pytest.mark.parametrize(
    ("fault", "failure"),
    [
        ((auditing, "entries_named", lambda text: Q(confirmation_id=text)), IdLost),
        ((Writer, "list_as_standing", lambda book, effect=None: None), NotOnHome),
        ((consequences, "_request_of", lambda step, entry: entry.request_json), OtherAmountSent),
    ],
    ids=["search reads only entries", "an earlier charge is not listed", "a form names the last"],
)
def test_each_part_of_the_audit_can_fail(monkeypatch, fault, failure):
    monkeypatch.setattr(*fault)
    order = Order("neither")
    with order.world, pytest.raises(failure):
        order.is_charged_again_for_another_amount()
