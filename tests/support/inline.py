"""Runs attempts in the test's own process, through the same claim and execute as a worker."""

import uuid

from runs.engine import agent, claims, start
from runs.engine.agents import all_queues
from runs.engine.executor import execute
from runs.engine.watch import Watch
from runs.operations import control
from tests.support.waiting import fresh

ORDER = {
    "order_id": "1042",
    "amount": 8420,
    "currency": "usd",
    "email": "customer@example.com",
    "items": [{"sku": "LAMP-1", "quantity": 2}],
}
STAGES = ["payment", "reservation", "notification"]


def claim(queue="default"):
    return claims.claim(queue, uuid.uuid4().hex)


def drain():
    """Executes everything that is due, retries included."""
    for _ in range(200):
        if not (taken := [found for queue in all_queues() if (found := claim(queue))]):
            return
        for found in taken:
            execute(found, Watch())
    raise AssertionError("The runs never came to rest")


def finish(run):
    drain()
    return fresh(run)


def resumed(run):
    return finish(control.resume(run.pk, "operator"))


def started(function, **options):
    name = f"agent-{uuid.uuid4().hex[:8]}"
    agent(name, **options)(function)
    return start(name)


def ran(function, **options):
    return finish(started(function, **options))


def order(key=None, **changes):
    return start("fulfillment", key=key, input={**ORDER, **changes})
