"""Whatever happens to one order, the provider's own record shows nothing twice, and it can end.

The histories are seeded. TEST_HISTORIES=400 tries more of them for each kind of provider.
"""

import os
import sys
from itertools import count

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from hypothesis.stateful import run_state_machine_as_test as run_machine

from ledger.models import DID_NOT_HAPPEN, State
from ledger.protocol import Effect, answers
from runs.engine import ledger_runs
from runs.models import Run
from runs.models.states import FINAL
from runs.operations import control
from tests.ledger import admin
from tests.ledger.gateway import KEY_LIFE, KINDS, HappenedTwice, Reply
from tests.ledger.world import SETTLES_AFTER, TIMEOUT, World

pytestmark = pytest.mark.usefixtures("database")

HISTORIES = int(os.environ.get("TEST_HISTORIES", 20))
A_WHILE = SETTLES_AFTER + TIMEOUT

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


def unfinished():
    return Run.objects.exclude(state__in=FINAL).order_by("created_at")


def pick(things, index):
    things = list(things)
    return things[index % len(things)] if things else None


class Order(RuleBasedStateMachine):
    def __init__(self, kind):
        super().__init__()
        self.world, self.pause = World(kind), A_WHILE

    def attempt(self, index, reply, **fate):
        run = pick(unfinished().exclude(state="running"), index) or self.world.start()
        return self.world.attempt(run, reply, **fate)

    @initialize(
        refunding=st.booleans(),
        rival=st.sampled_from([None, 100, 200]),
        trouble=troubles,
        pause=st.sampled_from([A_WHILE, KEY_LIFE * 2]),
    )
    def the_order_comes_in(self, refunding, rival, trouble, pause):
        """Most histories begin in trouble, since few would get there by chance."""
        self.pause = pause
        run = self.world.start()
        if refunding:
            self.world.attempt(run)
            self.an_admin_refunds()
        if rival:
            self.world.start(rival)
        if trouble == "frozen":
            self.a_worker_freezes(0, Reply.OK, ("request", 1), reaped=True)
        else:
            self.workers_try(0, trouble, lookup_fails=False)

    @rule(index=which, tries=st.lists(replies, min_size=1, max_size=3), lookup_fails=st.booleans())
    def workers_try(self, index, tries, lookup_fails):
        for reply in tries:
            self.attempt(index, reply, lookup_fails=lookup_fails)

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
        if run := pick(unfinished(), index):
            control.cancel(run.pk, "operator")

    @rule(index=which, choices=st.lists(which, min_size=1, max_size=2))
    def an_admin_amends_or_undoes(self, index, choices):
        for choice in choices:
            entry = pick(self.world.entries(), index)
            if entry and (kind := pick(admin.truths(self.world, entry), choice)):
                admin.say(self.world, entry, kind)

    @rule()
    def an_admin_refunds(self):
        if entry := self.world.entries().filter(undoes=None, state=State.CONFIRMED).first():
            admin.say(self.world, entry, admin.Kind.UNDO)

    @invariant()
    def nothing_has_happened_twice(self):
        self.world.gateway.check()

    def teardown(self):
        with self.world:
            # After a failure, a second error from here would hide the first.
            if not sys.exception():
                self.world.pass_time(self.pause)
                come_to_rest(self.world)


def come_to_rest(world):
    """With a healthy provider and a truthful admin, the order ends paid for, once."""
    world.expire_leases()
    if not unfinished().filter(for_entry=None).exists():
        world.start()
    for turn in range(10):
        if turn == 2:  # the worst time: the others have had their chance to go on without them
            world.thaw_all()
        world.pass_time(A_WHILE)
        for run in unfinished():
            world.attempt(run)
        world.gateway.check()
        if not (world.frozen or unfinished()) and all(map(is_at_rest, world.entries())):
            assert world.gateway.standing() == [world.payment().confirmation_id]
            results = {run.result for run in Run.objects.filter(state="succeeded", for_entry=None)}
            assert results <= set(world.gateway.charges())
            return
        for run in unfinished().filter(agent=ledger_runs.UNDO, error__contains="Cancel this run"):
            control.cancel(run.pk, "operator")
        for entry in world.entries():
            entry.refresh_from_db()
            admin.help_along(world, entry)
        if not unfinished():
            world.start()
    entries = list(world.entries().values_list("action", "state"))
    raise AssertionError(f"Stuck: {entries}, {list(unfinished().values_list('state', 'error'))}")


def is_at_rest(entry):
    called_off = entry.undoes_id and entry.state in DID_NOT_HAPPEN
    return not entry.contradicted and (entry.state == State.CONFIRMED or called_off)


def explore(kind, histories, *phases):
    chosen = settings(
        max_examples=histories,
        stateful_step_count=10,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate, *phases],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    run_machine(lambda: Order(kind), settings=chosen)


@pytest.mark.parametrize("kind", KINDS)
def test_nothing_happens_twice_and_every_history_can_end(kind):
    explore(kind, HISTORIES, Phase.shrink)


@pytest.mark.parametrize("kind", ["both", "neither"])
def test_a_death_before_any_statement_ends_in_one_charge(kind):
    for nth in count(1):
        with World(kind) as world:
            worker = world.attempt(world.start(), dies="statement", nth=nth)
            if not worker.dead:
                break
            world.release_dead_worker(worker)
            come_to_rest(world)
    assert nth > 10


def test_without_the_pending_commit_an_effect_happens_twice(monkeypatch):
    def never_pending(entry, state, *rest):
        change(entry, entry.state if state == State.PENDING else state, *rest)

    change = answers.change
    monkeypatch.setattr(answers, "change", never_pending)
    with pytest.raises(HappenedTwice):
        explore("neither", 500)


def test_if_a_refusal_ended_doubt_an_effect_would_happen_twice(monkeypatch):
    def believing(effect, send, answer, *, in_doubt):
        return record(effect, send, answer, in_doubt=in_doubt and answer.kind != State.REFUSED)

    record = Effect._record
    monkeypatch.setattr(Effect, "_record", believing)
    with pytest.raises(HappenedTwice):
        explore("key", 500)
