"""A sender in a shared process may live on after it has lost its run."""

from datetime import timedelta

import pytest

from ledger import protocol
from ledger.base import clock
from ledger.models import Send
from runs.engine import effect_sql
from runs.engine.watch import Watch
from runs.models import Run, Step
from tests.ledger.gateway import KEY_LIFE, KINDS, Reply
from tests.ledger.protocol.test_guards import world_with  # noqa: F401
from tests.ledger.world import SETTLES_AFTER, TIMEOUT
from tests.support.waiting import fresh


@pytest.mark.parametrize("kind", KINDS)
def test_settling_waits_for_the_kill_and_spends_no_try(world_with, kind):  # noqa: F811
    world = world_with(kind)
    hung = world.attempt(run := world.start(), freezes="request")
    until = clock.now() + SETTLES_AFTER * 3
    protocol.sender_lost(hung.claim.worker, run_id=run.pk, attempt=1, until=until)
    run.steps.update(state=Step.State.OVERDUE)
    fresh(run).enqueue(clock.now())
    world.pass_time(SETTLES_AFTER * 2)

    for _ in range(2):
        world.attempt(run)
        assert (fresh(run).reason, world.gateway.requests) == ("provider", [])
        assert run.steps.values_list("state", "tries_spent").get() == ("overdue", 0)
    assert Send.objects.get().deadline == until
    world.thaw(hung)
    world.attempt(run)

    assert world.gateway.charges() == [fresh(run).result]


def test_only_the_named_attempts_send_is_ended(world_with):  # noqa: F811
    world = world_with("key")
    process = world.attempt(run := world.start(), dies="request").claim.worker

    protocol.sender_died(process, run_id=world.start().pk, attempt=1)
    protocol.sender_died(process, run_id=run.pk, attempt=2)
    assert (world.payment().state, Send.objects.get().ended_at) == ("pending", None)
    protocol.sender_died(process, run_id=run.pk, attempt=1)
    assert (world.payment().state, Send.objects.get().outcome) == ("unknown", "unknown")


@pytest.mark.parametrize("overran", [True, False])
def test_a_send_that_overran_is_not_described_as_a_death(world_with, overran):  # noqa: F811
    world = world_with("key")
    process = world.attempt(run := world.start(), dies="request").claim.worker
    if overran:
        protocol.sender_lost(process, run_id=run.pk, attempt=1, until=clock.now() + TIMEOUT)

    protocol.sender_died(process)

    for detail in (world.payment().detail, Send.objects.get().detail):
        assert ("time limit" in detail, "its worker" in detail) == (overran, not overran)


@pytest.mark.parametrize(("minutes", "state"), [(0, "succeeded"), (5, "blocked")])
def test_a_resend_needs_its_key_to_outlast_the_sender(world_with, monkeypatch, minutes, state):  # noqa: F811
    monkeypatch.setattr(Watch, "lingers", timedelta(minutes=minutes))
    world = world_with("key")
    world.attempt(run := world.start(), Reply.DROP)
    world.pass_time(KEY_LIFE - TIMEOUT - timedelta(minutes=4))

    world.attempt(run)

    assert fresh(run).state == state


def test_no_intent_is_committed_once_the_process_is_stopping(world_with, monkeypatch):  # noqa: F811
    world = world_with("key")
    monkeypatch.setattr(
        effect_sql,
        "begin",
        lambda *given, **named: monkeypatch.setattr(Watch, "stopping", lambda watch: True),
    )

    world.attempt(world.start())

    assert (Run.objects.get().state, Send.objects.count()) == ("queued", 0)
