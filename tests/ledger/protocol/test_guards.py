"""One race or accident for each guard in the protocol. Each test fails without its guard."""

from contextlib import ExitStack
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from ledger import amendments
from ledger.actions import NotSent, action
from ledger.models import Entry
from runs.engine.executor import execute
from runs.engine.watch import Phase, Watch
from tests.ledger.gateway import KEY_LIFE, Reply
from tests.ledger.world import SETTLES_AFTER, World
from tests.support.inline import claim, ran, started
from tests.support.waiting import fresh, until

pytestmark = pytest.mark.usefixtures("database")


@pytest.fixture
def world_with(database):
    with ExitStack() as stack:
        yield lambda kind: stack.enter_context(World(kind))


def do_it_again(entry):
    amendments.amend(entry.pk, entry.version, "again", by="admin", reason="asked", override=True)


def test_a_run_does_not_send_what_another_has_sent_since_it_looked(world_with):
    world = world_with("neither")
    world.attempt(slow := world.start(), Reply.NOT_SENT)
    about_to_send = world.attempt(slow, freezes="transaction")
    world.attempt(world.start())

    world.thaw(about_to_send)

    assert world.gateway.charges() == [fresh(slow).result]


@pytest.mark.parametrize("reply", [Reply.REFUSE, Reply.NOT_SENT, Reply.LOSE])
def test_a_late_failure_does_not_overwrite_a_confirmation(world_with, reply):
    world = world_with("key")
    late = world.attempt(run := world.start(), reply, freezes="answer")
    world.expire_leases()
    world.attempt(run)

    world.thaw(late)

    assert (fresh(run).state, world.payment().state) == ("succeeded", "confirmed")


def test_a_not_found_says_nothing_of_a_send_that_came_after_it(world_with):
    world = world_with("lookup")
    world.attempt(slow := world.start(), Reply.LOSE)
    world.pass_time(SETTLES_AFTER)
    heard_not_found = world.attempt(slow, freezes="lookup")
    world.attempt(world.start(), Reply.DROP)

    world.thaw(heard_not_found)

    assert world.gateway.charges() == [fresh(slow).result]


def someone_waits_for_a_lock():
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1 FROM pg_locks WHERE NOT granted")
        return cursor.fetchone()


@pytest.mark.parametrize("reply", [Reply.NOT_SENT, Reply.LOSE], ids=["unsent", "unknown"])
def test_of_two_runs_that_race_for_an_entry_one_sends(only_postgres, world_with, reply):
    world = world_with("key")
    world.attempt(run := world.start(), reply)
    world.gateway.requests.clear()
    first = world.attempt(run, freezes="write")
    second = world.worker_for(world.start())
    second.begin()
    until(lambda: second.ended.done() or someone_waits_for_a_lock(), "the second run")

    world.thaw(first)
    second.wait()

    assert (len(world.gateway.requests), world.payment().state) == (1, "confirmed")


def test_a_key_that_expires_just_before_the_resend_is_not_used(world_with):
    world = world_with("key")
    world.attempt(run := world.start(), Reply.DROP)
    about_to_resend = world.attempt(run, freezes="transaction")
    world.pass_time(KEY_LIFE)

    world.thaw(about_to_resend)

    assert (fresh(run).state, len(world.gateway.requests)) == ("blocked", 1)


def test_a_confirmation_under_an_old_key_does_not_settle_the_new_one(world_with):
    world = world_with("neither")
    late = world.attempt(run := world.start(), freezes="answer")
    world.expire_leases()
    do_it_again(world.payment())
    world.attempt(run, Reply.DROP)

    world.thaw(late)

    entry = world.payment()
    assert (entry.state, entry.confirmation_id, entry.contradicted) == ("unknown", "", True)
    assert entry.findings.get(kind="contradiction").detail == world.gateway.charges()[0]


def test_nothing_is_sent_while_a_confirmation_is_unaccounted_for(world_with):
    world = world_with("neither")
    late = world.attempt(run := world.start(), freezes="answer")
    world.expire_leases()
    do_it_again(world.payment())
    world.thaw(late)

    world.attempt(run)

    assert (fresh(run).state, len(world.gateway.requests)) == ("blocked", 1)
    assert "doesn't account for" in fresh(run).error


def test_a_send_that_was_killed_at_its_deadline_spends_a_try(world_with):
    world = world_with("key")
    hung = world.attempt(run := world.start(), dies="request")
    step = {"step_name": f"payment:{world.order}", "step_kind": "effect"}
    world.release_dead_worker(hung, overdue=True, phase=Phase.STEP, **step)

    world.attempt(run)

    assert (run.steps.get().tries_spent, world.gateway.requests) == (1, [])
    assert "took longer than its limit" in fresh(run).error
    world.attempt(run)
    assert fresh(run).state == "succeeded"


def test_a_worker_that_stalls_past_the_calls_deadline_does_not_send(monkeypatch):
    class Stalls(Watch):
        def enter_step(self, name, kind, seconds):
            monkeypatch.setattr(timezone, "now", lambda: real() + timedelta(seconds=31))

    sends, real = [], timezone.now
    pay = action("payment", timeout=30)(lambda call: sends.append(call) or "ch_1")
    run = started(lambda run: run.effect(pay, "1042").confirmation_id)

    execute(claim(), Stalls())

    assert (sends, Entry.objects.get().state) == ([], "unsent")
    assert "stalled" in fresh(run).error


def test_every_sender_under_one_key_gets_the_first_reference():
    @action("payment", dedupes_for=3600)
    def pay(call):
        seen.append((call.reference, call.remember(f"pi_{len(seen) + 1}")))
        if len(seen) == 1:
            raise TimeoutError
        return "ch_1"

    seen = []
    ran(lambda run: run.effect(pay, "1042").confirmation_id)

    assert seen == [(None, "pi_1"), ("pi_1", "pi_1")]


def test_a_sender_whose_key_was_replaced_cannot_leave_a_reference():
    calls = []
    pay = action("payment")(lambda call: calls.append(call))
    ran(lambda run: run.effect(pay, "1042"))
    do_it_again(Entry.objects.get())

    with pytest.raises(NotSent, match="key was replaced"):
        calls[0].remember("pi_old")
    assert Entry.objects.get().reference == ""
