"""Makes up histories of one order, audits each step, and then brings the order to rest."""

import sys
from random import Random

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from hypothesis.stateful import run_state_machine_as_test as run_machine

from ledger.models import DID_NOT_HAPPEN, State
from ledger.reconciliation import compare_all
from runs.engine import ledger_runs
from runs.operations import control
from runs.status.loose_ends import loose_ends
from tests.ledger.admin import Admin
from tests.ledger.audit import audit
from tests.ledger.gateway import KEY_LIFE, Reply
from tests.ledger.world import PRICES, SETTLES_AFTER, TIMEOUT, World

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
