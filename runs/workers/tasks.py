"""django-q2's part: wake-up tasks, its ORM broker, and its worker loop.

The stock cluster feeds its workers through queues that they share, and deadlocks when one is killed
holding a queue's lock. Here each worker's loop reads the broker itself, so they share nothing.
"""

import multiprocessing
import os
import signal
import time
from functools import cached_property
from typing import Any

from django.db import (
    DEFAULT_DB_ALIAS,
    DatabaseError,
    InterfaceError,
    close_old_connections,
    connection,
)
from django_q.brokers.orm import ORM
from django_q.models import OrmQ
from django_q.signing import BadSignature, SignedPackage
from django_q.tasks import async_task
from django_q.worker import worker

from ledger.base.redaction import describe
from runs.engine import sql
from runs.engine.executor import execute
from runs.logs import get_logger
from runs.workers.slots import Bell, Slot, SlotWatch

log = get_logger(__name__)

EXIT_COULD_NOT_WRITE = 75
IDLE_SECONDS = 1
# Stored wake-ups name the task by this path, so it must go on working if the task moves.
TASK = "runs.workers.tasks.advance_due_runs"

_watch: SlotWatch  # set once in each worker process


def wake(queue: str, count: int) -> None:
    """Tops the queue up to `count` wake-ups."""
    broker = _broker(queue)
    for _ in range(count - broker.queue_size()):
        async_task(TASK, queue, broker=broker, sync=False, cached=False)


def advance_due_runs(queue: str) -> None:
    """The one task. It names no run, so a wake-up that is lost, late or doubled is harmless."""
    slot = _watch.slot
    slot.busy = True
    try:
        while not _watch.stopping() and (claim := sql.claim(queue, slot.worker)):
            slot.step_name, slot.run = b"", claim.run_id.hex.encode()
            execute(claim, _watch)
            slot.run = b""
    except BaseException as error:
        # The run may still be leased to this process. Dying frees it by the path of any crash.
        lost = isinstance(error, DatabaseError | InterfaceError)
        log.error("A worker can't go on: %s", describe(error), exc_info=not lost)
        os._exit(EXIT_COULD_NOT_WRITE if lost else 1)
    slot.busy = False


def work(queue: str, slot: Slot, bell: Bell) -> None:
    """The life of a worker process."""
    global _watch
    _watch = SlotWatch(slot)
    signal.signal(signal.SIGTERM, lambda *_: setattr(_watch, "asked_to_stop", True))
    wake_ups = _WakeUps(queue, bell)
    worker(wake_ups, wake_ups, multiprocessing.Value("f", -1), timeout=None)


class _Broker(ORM):  # type: ignore[misc]
    """Wake-ups lie beside the runs, whichever database the project's own tasks use."""

    @staticmethod
    def get_connection(list_key: str | None = None) -> Any:
        if not connection.in_atomic_block:
            close_old_connections()
        return OrmQ.objects.using(DEFAULT_DB_ALIAS)


def _broker(queue: str) -> ORM:
    # Under a name of our own, which a stock `qcluster` on the same database leaves alone.
    return _Broker(list_key=f"checkpoints:{queue}")


class _WakeUps:
    """Stands in for both of the cluster's queues: tasks in, results out."""

    def __init__(self, queue: str, bell: Bell) -> None:
        self.queue, self.bell = queue, bell

    @cached_property
    def broker(self) -> ORM:
        """Making one connects, so it waits for the loop that outlasts an outage."""
        return _broker(self.queue)

    def get(self) -> dict[str, Any] | str:
        while not _watch.stopping():
            _watch.enter_engine()
            try:
                if task := self._take():
                    return task
            except (DatabaseError, InterfaceError):  # the keeper reports the outage
                connection.close()
                time.sleep(0.2)
            self.bell.wait(IDLE_SECONDS)
        return "STOP"

    def put(self, result: dict[str, Any]) -> None:
        """Results live in the runs' own tables."""

    def _take(self) -> dict[str, Any] | None:
        for task_id, payload in self.broker.dequeue() or []:
            self.broker.acknowledge(task_id)  # at once: the keeper makes up for any that is lost
            try:
                return dict(SignedPackage.loads(payload))
            except BadSignature:  # signed under another secret key
                continue
        return None
