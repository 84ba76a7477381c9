"""Whatever happens to one order, nothing happens twice, the ledger adds up, and it can end.

The histories are seeded. TEST_HISTORIES=400 tries more of them for each kind of provider, and
TEST_SHRINK=1 spends some minutes on making a failing one shorter.
"""

import os
import sys
from itertools import count, cycle
from random import Random

import pytest
from django.db.models import Q, QuerySet
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from hypothesis.stateful import run_state_machine_as_test as run_machine

from ledger.book import Writer
from ledger.models import DID_NOT_HAPPEN, Movement, State
from ledger.pages import consequences
from ledger.protocol import Effect, answers
from ledger.reconciliation import compare_all
from runs.engine import branching, ledger_runs
from runs.engine.receipts import Saved
from runs.operations import control
from runs.status import irreversible
from runs.status.loose_ends import loose_ends
from tests.ledger import audit as auditing
from tests.ledger.admin import EVERY_WORD, Admin, ChargeSetAside
from tests.ledger.audit import DoesNotAddUp, IdLost, NotOnHome, OtherAmountSent, audit
from tests.ledger.gateway import KEY_LIFE, KINDS, HappenedTwice, Reply
from tests.ledger.world import PRICES, SETTLES_AFTER, TIMEOUT, World

pytestmark = pytest.mark.usefixtures("database")

HISTORIES = int(os.environ.get("TEST_HISTORIES", 3))
A_WHILE = SETTLES_AFTER + TIMEOUT

COMMON = {
    *("keep", "accept", "mistype", "undo: mistype", "paid by hand", "bounced", "reversed"),
    *("call off", "earlier: reversed", "earlier: bounced", "earlier: not undone"),
}
# These lead to a send, and so to doubt.
LEAD_ON = {"again", "undo", "earlier: undo"}

prices = st.sampled_from(PRICES)
agents = st.sampled_from(["pay", "refund", "try"])
# The price that it is corrected to, and whether it is redone from its payment.
mendings = st.just((None, True)) | st.tuples(prices, st.booleans())
which = st.integers(0, 5)
# A confirmation ends the doubt, and with it the interest, so most replies are not one.
replies = st.sampled_from([Reply.DROP, Reply.REFUSE, Reply.LOSE, *Reply])
spans = st.sampled_from([TIMEOUT * 1.5, A_WHILE, KEY_LIFE - TIMEOUT * 2, KEY_LIFE * 2])
troubles = st.sampled_from(
    [(), "frozen", (Reply.DROP,), (Reply.DROP, Reply.REFUSE), (Reply.DELAY, Reply.OK)]
)
calls = st.tuples(st.sampled_from(["answer", "request", "lookup"]), st.just(1))
deaths = calls | st.tuples(st.just("statement"), st.integers(1, 30))
freezes = calls | st.tuples(st.sampled_from(["transaction", "query"]), st.integers(1, 3))


def pick(things, index):
    things = list(things)
    return things[index % len(things)] if things else None


class Order(RuleBasedStateMachine):
    def __init__(self, kind):
        super().__init__()
        self.world, self.pause = World(kind), A_WHILE
        self.admin, self.story = Admin(self.world), []

    def attempt(self, index, reply, **fate):
        control.settle_undo_runs()
        run = pick(self.world.unfinished().exclude(state="running"), index)
        run = run or self.world.start(pick(PRICES, index))
        return self.world.attempt(run, reply, **fate)

    @initialize(
        refunding=st.booleans(),
        rival=st.sampled_from([None, *PRICES[:2]]),
        trouble=troubles,
        pause=st.sampled_from([A_WHILE, KEY_LIFE * 2]),
        short_path=st.booleans(),
        does=agents,
        mending=st.none() | mendings,
    )
    def the_order_comes_in(self, refunding, rival, trouble, pause, short_path, does, mending):
        """Most histories begin in trouble, since few would get there by chance."""
        self.pause = pause
        if not short_path:
            self.world.leave_all_to_the_protocol()
        run = self.world.start(does=does)
        if refunding:
            self.world.attempt(run)
            self.an_admin_says("undo")
        if rival:
            self.world.start(rival)
        if trouble == "frozen":
            self.a_worker_freezes(0, Reply.OK, ("request", 1), reaped=True)
        else:
            self.workers_try(0, trouble, lookup_fails=False, ships=True)
        if mending:
            self.a_run_is_mended(0, mending, None)

    @rule(
        index=which,
        tries=st.lists(replies, min_size=1, max_size=3),
        lookup_fails=st.booleans(),
        ships=st.booleans(),
    )
    def workers_try(self, index, tries, lookup_fails, ships):
        for reply in tries:
            self.attempt(index, reply, lookup_fails=lookup_fails, ships=ships)

    @rule(index=which, reply=replies, at=deaths, then=st.sampled_from(["buried", "reaped", None]))
    def a_worker_dies(self, index, reply, at, then):
        worker = self.attempt(index, reply, dies=at[0], nth=at[1])
        if worker.dead and then == "buried":
            self.world.release_dead_worker(worker)
        elif then == "reaped":
            self.world.expire_leases()

    @rule(index=which, reply=st.just(Reply.OK) | replies, at=freezes, reaped=st.booleans())
    def a_worker_freezes(self, index, reply, at, reaped):
        self.attempt(index, reply, freezes=at[0], nth=at[1])
        if reaped:
            self.world.expire_leases()

    @rule(index=which)
    def a_lost_worker_is_heard_of(self, index):
        worker = pick(self.world.frozen + self.world.dead, index)
        if worker:
            (self.world.release_dead_worker if worker.dead else self.world.thaw)(worker)

    @rule(span=spans)
    def time_passes(self, span):
        self.world.pass_time(span)

    @rule(index=which)
    def a_run_is_cancelled(self, index):
        if run := pick(self.world.unfinished(), index):
            self.admin.cancel(run)

    @rule(price=prices, reply=replies)
    def the_order_is_placed_again(self, price, reply):
        self.world.attempt(self.world.start(price), reply, ships=False)

    @rule(price=prices, does=agents, tries=st.lists(replies, max_size=3), ships=st.booleans())
    def a_run_branches(self, price, does, tries, ships):
        """An attempt has one reply, so a refund meets trouble only if its charge was taken."""
        run = self.world.start(price, does)
        for reply in tries:
            if run in self.world.unfinished().exclude(state="running"):
                self.world.attempt(run, reply, ships=ships)
                self.all_is_well()

    @rule(reply=replies)
    def a_run_refunds_what_a_cancelled_one_paid(self, reply):
        self.world.attempt(run := self.world.start(), ships=False)
        self.admin.cancel(run)
        self.world.attempt(self.world.start(does="refund"), reply)

    @rule(index=which, how=mendings, then=st.sampled_from([None, "cancelled"]) | replies)
    def a_run_is_mended(self, index, how, then):
        """It is judged before its next attempt too, while its entry may have no step."""
        runs = self.world.unfinished().filter(for_entry=None).exclude(state="running")
        if not (run := pick(runs, index)):
            return
        price, redoes = how
        was_mended = self.admin.mend(run, price, redoes=redoes)
        self.story.append(f"The mending {how} is {'made' if was_mended else 'refused'}.")
        self.all_is_well()
        if then == "cancelled":
            self.admin.cancel(run)
        elif then:
            self.world.attempt(run, then, ships=False)

    @rule(index=which)
    def an_operator_checks_with_the_provider(self, index):
        if entry := pick(self.world.entries(), index):
            ledger_runs.start_check(entry, "operator")

    @rule(name=st.sampled_from(["undo", "again", "again in doubt", "keep"]))
    def an_admin_says(self, name):
        if word := next((each for each in self.admin.words() if each.name == name), None):
            self.say(word)

    @rule(seed=st.integers(0, 2**32), turns=st.sampled_from([6, 3, 10]))
    def an_admin_keeps_at_it(self, seed, turns):
        """The faults lie many amendments deep, and come when a thing is said again."""
        dice = Random(seed)
        for _ in range(turns):
            if words := self.admin.words():
                self.say(*dice.choices(words, list(map(self.weight, words))))
            for _ in range(dice.choice([0, 1, 2, 2]) or not words):
                self.meanwhile(dice)
                self.all_is_well()

    @rule()
    def is_charged_again_for_another_amount(self):
        for price in PRICES[1:3]:
            run = self.world.start(price)
            self.world.attempt(run, ships=False)
            self.an_admin_says("again")
            self.world.attempt(run, ships=False)
            self.all_is_well()
            self.admin.cancel(run)

    def weight(self, word):
        """What is seldom on offer is seized on, until it has been said twice."""
        if self.admin.said[word.name] >= 2:
            return 2 if word.name in LEAD_ON else 0.3
        return 1 if word.name in COMMON else 4

    def say(self, word):
        self.story.append(f"The admin says {word.name!r} of the {word.entry.action}.")
        self.admin.say(word)
        self.all_is_well()

    def meanwhile(self, dice):
        index, reply = dice.randrange(6), dice.choice([Reply.OK, *[Reply.DROP] * 4, *Reply])
        late = (dice.choice(["answer", "request"]), 1)
        step, *given = dice.choice(
            [
                *[(self.workers_try, index, [reply], True, dice.random() < 0.3)] * 4,
                (self.the_order_is_placed_again, dice.choice(PRICES), reply),
                (self.a_run_branches, PRICES[0], dice.choice(["try", "refund"]), [reply], False),
                (self.a_run_is_cancelled, index),
                (self.a_run_is_mended, index, (None, True), dice.choice([None, reply])),
                (self.a_run_is_mended, index, (dice.choice(PRICES), False), reply),
                (self.a_worker_freezes, index, Reply.OK, late, True),
                (self.a_lost_worker_is_heard_of, index),
            ]
        )
        self.story.append(f"{step.__name__}{tuple(given)}")
        step(*given)

    @invariant()
    def all_is_well(self):
        audit(self.world, self.admin)

    def teardown(self):
        with self.world:
            try:
                # After a failure, a second error from here would hide the first.
                if not sys.exception():
                    self.world.pass_time(self.pause)
                    come_to_rest(self.world, self.admin)
            finally:
                if error := sys.exception():
                    error.add_note("\n".join(self.story))


# What an admin says to bring an order to rest, the most urgent first.
HELP = [
    *("correct", "undo: correct", "happened", "didn't happen"),
    *("undo: happened", "undo: didn't happen", "earlier: happened", "earlier: didn't happen"),
    *("call off", "accept", "earlier: reversed", "undo: keep"),
]


def come_to_rest(world, admin):
    """With a healthy provider and a truthful admin, the order ends paid for, once."""
    world.expire_leases()
    for turn in range(20):
        if turn == 2:  # the worst time: the others have had their chance to go on without them
            world.thaw_all()
        if not world.unfinished():
            world.start()
        world.pass_time(A_WHILE)
        for run in world.unfinished():
            world.attempt(run)
        for run in world.unfinished().filter(state="blocked", steps__state="given_up"):
            if not run.steps.filter(name=run.step_name, entry__isnull=False):
                admin.cancel(run)  # it can't undo, and the order is to stay paid for
        control.settle_undo_runs()
        audit(world, admin)
        if not (world.frozen or world.unfinished()) and is_at_rest(world, admin):
            assert world.gateway.standing() == [world.payment().confirmation_id]
            assert not any(each.difference for each in compare_all(world.entries()))
            return
        while word := help_along(admin):
            admin.say(word)
            audit(world, admin)
    entries = list(world.entries().values_list("action", "state"))
    runs = list(world.unfinished().values_list("state", "error"))
    raise AssertionError(f"Stuck: {entries}, {runs}, {[end.sentence for end in loose_ends(9)]}")


def help_along(admin):
    """The amendment, if any, that the order is waiting for."""
    words = {word.name: word for word in admin.words()}
    wanted = [*HELP]
    if (keep := words.get("keep")) and (keep.entry.contradicted or keep.entry.left_standing):
        wanted.append("keep")
    if (again := words.get("again")) and again.entry.state == State.REVERSED:
        wanted.append("again")
    return next((words[name] for name in wanted if name in words), None)


def is_at_rest(world, admin):
    settled = all(
        entry.state == State.CONFIRMED or (entry.undoes_id and entry.state in DID_NOT_HAPPEN)
        for entry in world.entries()
    )
    return settled and not (loose_ends(1, subject=world.order) or help_along(admin))


def explore(kind, histories, *phases, steps=10):
    chosen = settings(
        max_examples=histories,
        stateful_step_count=steps,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate, *phases],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    run_machine(lambda: Order(kind), settings=chosen)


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
    monkeypatch.setattr(f"{__name__}.audit", lambda world, admin: world.gateway.check())
    with pytest.raises(HappenedTwice):
        explore(kind, 500, steps=1)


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
