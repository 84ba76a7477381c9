"""django-q2's part: wake-up tasks, its ORM broker, and its worker loop.

The stock cluster feeds its workers through queues that they share, and deadlocks when one is killed
holding a queue's lock. Here each worker's loop reads the broker itself, so they share nothing.
"""

import os
import signal
import time
from contextlib import AbstractContextManager, nullcontext, suppress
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

from runs.logs import get_logger
from runs.workers import orphans
from runs.workers.shared import SharedWorker
from runs.workers.slots import Bell, Pool, Slot
from runs.workers.solo import SoloWorker

log = get_logger(__name__)

IDLE_SECONDS = 1
# A worker that has not been rung for this long ends its task, and gives up its connections.
REST_SECONDS = 30
# Stored wake-ups name the task by this path, so it must go on working if the task moves.
TASK = "runs.workers.tasks.advance_due_runs"

_TAKE = """
DELETE FROM django_q_ormq
WHERE id = (SELECT id FROM django_q_ormq WHERE "key" = %s ORDER BY id LIMIT 1 {skip_locked})
RETURNING payload
"""

# Set once in each worker process.
_worker: SoloWorker | SharedWorker
_bell: Bell


def wake(pool: str, count: int) -> None:
    """Tops that pool up to `count` wake-ups."""
    broker = _Broker(list_key=_key(pool))
    for _ in range(count - broker.queue_size()):
        async_task(TASK, pool, broker=broker, sync=False, cached=False)


def advance_due_runs(pool: str) -> None:
    """The one task. It names no run, so a wake-up that is lost, late or doubled is harmless."""
    slot = _worker.slot
    slot.in_task = True
    try:
        while True:
            slot.busy = True
            _worker.advance()
            slot.busy = False
            if not _rung_again():
                break
            close_old_connections()
    except BaseException:  # django-q2 would go on, with runs still leased to this process
        log.exception("A worker can't go on.")
        os._exit(1)
    slot.in_task = False


def _rung_again() -> bool:
    """A task waits for more runs, since a new wake-up would cost them two commits first."""
    rest_at = time.monotonic() + REST_SECONDS
    while not _worker.watch.stopping() and time.monotonic() < rest_at:
        _worker.watch.enter_engine()
        if _bell.wait(IDLE_SECONDS):
            return not _worker.watch.stopping()
    return False


def work(pool: Pool, slot: Slot, bell: Bell) -> None:
    """The life of a worker process."""
    global _worker, _bell
    _bell = bell
    orphans.adopt_orphans()
    _worker = SharedWorker(pool, slot, bell) if pool.takes.shared else SoloWorker(pool, slot)
    signal.signal(signal.SIGTERM, lambda *_: setattr(_worker.watch, "asked_to_stop", True))
    wake_ups = _WakeUps(pool.name)
    worker(wake_ups, wake_ups, _Timer(), timeout=None)


class _Timer:
    """For a sentinel that we don't have. multiprocessing's own Value would start a process."""

    value = -1

    def get_lock(self) -> AbstractContextManager[None]:
        return nullcontext()


class _Broker(ORM):  # type: ignore[misc]
    """Wake-ups lie beside the runs, whichever database the project's own tasks use."""

    @staticmethod
    def get_connection(list_key: str | None = None) -> Any:
        if not connection.in_atomic_block:
            close_old_connections()
        return OrmQ.objects.using(DEFAULT_DB_ALIAS)


def _key(queue: str) -> str:
    # A name of our own, which a stock `qcluster` on the same database leaves alone.
    return f"checkpoints:{queue}"


class _WakeUps:
    """Stands in for both of the cluster's queues: tasks in, results out."""

    def __init__(self, queue: str) -> None:
        self.key = _key(queue)

    def get(self) -> dict[str, Any] | str:
        """An idle worker asks the database nothing until the keeper rings."""
        rung = True
        while not _worker.watch.stopping():
            _worker.watch.enter_engine()
            try:
                if rung and (task := self._take()):
                    return task
            except (DatabaseError, InterfaceError):  # the keeper reports the outage
                connection.close()
                time.sleep(0.2)
            if not (rung := _bell.wait(IDLE_SECONDS)):
                _worker.rest()
        return "STOP"

    def put(self, result: dict[str, Any]) -> None:
        """Results live in the runs' own tables."""

    def _take(self) -> dict[str, Any] | None:
        """Takes and acknowledges in one commit. The keeper makes up for any that is lost."""
        close_old_connections()
        skip_locked = "FOR UPDATE SKIP LOCKED" if connection.vendor == "postgresql" else ""
        while True:
            with connection.cursor() as cursor:
                cursor.execute(_TAKE.format(skip_locked=skip_locked), [self.key])
                if not (taken := cursor.fetchall()):
                    return None
            with suppress(BadSignature):  # signed under another secret key
                return dict(SignedPackage.loads(taken[0][0]))
