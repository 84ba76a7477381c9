"""A sender that is still at work, has lost its lease, or answers late."""

from datetime import timedelta

import pytest

from ledger.actions import action
from ledger.base import clock
from ledger.base.authored import Unwinding
from ledger.models import Entry
from runs.engine import leases
from runs.engine.executor import execute
from runs.engine.watch import Watch
from runs.models import Run
from runs.operations import control
from runs.status.loose_ends import loose_ends
from tests.ledger.protocol.attempts import one_attempt, payment
from tests.support.inline import claim, ran, resumed, started
from tests.support.waiting import fresh

pytestmark = [pytest.mark.usefixtures("database"), pytest.mark.both_databases]


class Vanished(Unwinding):
    pass


@pytest.mark.parametrize(("known_dead", "state"), [(False, "blocked"), (True, "succeeded")])
def test_an_expired_lease_is_not_death(later, known_dead, state):
    sends = []

    @action("email", settles_after=60)
    def email(call):
        sends.append(call.key)
        if len(sends) == 1:
            raise Vanished
        return "sent"

    email.lookup(lambda call: None)
    run = started(lambda run: vars(run.effect(email, "1042")))
    with pytest.raises(Vanished):
        execute(lost := claim(), Watch())
    if known_dead:
        leases.release_dead_worker(leases.Death(lost.worker, "was killed"))
    later(hours=1)
    leases.reap_expired()

    assert (one_attempt(run).state, len(sends)) == (state, 1 + known_dead)


def test_a_run_waits_while_another_is_sending():
    def agent(run):
        return run.effect(pay, "1042").confirmation_id

    @action("payment")
    def pay(call):
        execute(claim(), Watch())
        states.append(fresh(second).state)
        return "ch_1"

    states, first, second = [], started(agent), started(agent)
    assert one_attempt(first).result == one_attempt(second).result == "ch_1"
    assert states == ["waiting"]


def test_a_late_confirmation_is_recorded_by_a_worker_that_lost_its_lease():
    @action("payment")
    def pay(call):
        Run.objects.update(lease_until=clock.now() - timedelta(seconds=1))
        leases.reap_expired()
        assert one_attempt(run).state == "blocked"
        return "ch_late"

    run = started(lambda run: run.effect(pay, "1042").confirmation_id)
    one_attempt(run)

    assert (payment().state, fresh(run).state, fresh(run).steps_done) == ("confirmed", "blocked", 0)
    assert resumed(run).result == "ch_late"


def test_a_worker_that_lost_its_lease_commits_no_new_intent():
    sends = []
    pay = action("payment")(sends.append)

    def agent(run):
        control.cancel(run.id, "operator")
        run.effect(pay, "1042")

    ran(agent)
    assert (sends, Entry.objects.count()) == ([], 0)


@pytest.mark.parametrize("state", ["confirmed", "reversed"])
def test_a_confirmation_that_contradicts_the_entry_is_kept_beside_it(state):
    @action("payment")
    def pay(call):
        Entry.objects.update(state=state, confirmation_id="ch_other", version=9)
        return "ch_late"

    ran(lambda run: vars(run.effect(pay, "1042")))

    assert (payment().state, payment().confirmation_id) == (state, "ch_other")
    assert payment().findings.get(kind="contradiction").detail == "ch_late"
    assert [end.entry for end in loose_ends(10)] == [payment()]


def test_a_worker_that_lost_its_lease_proposes_nothing():
    def zombie(run):
        control.cancel(run.id, "operator")
        run.effect(pay, "1042", amount=999)

    pay = action("payment")(lambda call, amount: "ch_1")
    ran(lambda run: vars(run.effect(pay, "1042", amount=1)))
    ran(zombie)

    assert payment().proposed is None
