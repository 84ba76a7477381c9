"""The supervisor's hand in the database: renews leases, frees lost runs and wakes workers.

A process of its own, so that the supervisor never waits on the database, and never forks with a
connection open.
"""

import json
import select
import socket
import time
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.db import DatabaseError, InterfaceError, connection, transaction

from ledger.base import clock, locks
from ledger.base.redaction import describe
from runs.engine import leases, sql
from runs.engine.watch import Phase
from runs.logs import get_logger
from runs.models import Worker
from runs.workers import tasks
from runs.workers.slots import ENGINE_SECONDS, Pool, Slot

log = get_logger(__name__)

TICK_SECONDS = 0.025
HEARTBEAT_SECONDS = 1.5


class Keeper:
    def __init__(self, slot: Slot, pools: list[Pool], exits: socket.socket) -> None:
        self.slot, self.pools, self.exits = slot, pools, exits
        self.present: set[str] = set()
        self.renewed_at = self.heartbeat_at = -float("inf")

    def keep(self) -> None:
        """The life of the keeper process. It ends once the last worker's exit is recorded."""
        outage = False
        while True:
            last_round = self.slot.draining
            self.slot.enter(Phase.ENGINE, ENGINE_SECONDS)
            self._has_news(TICK_SECONDS)
            try:
                self._tick()
            except (DatabaseError, InterfaceError) as error:
                if not outage:
                    log.error("Waiting for the database: %s", " ".join(describe(error).split()))
                outage = True
                connection.close()
                time.sleep(0.1)
            else:
                if outage:
                    log.info("The database is back.")
                outage = False
            if last_round:
                return

    def _has_news(self, wait: float = 0) -> bool:
        return bool(select.select([self.exits], [], [], wait)[0])

    def _release_dead(self) -> None:
        while self._has_news():
            # Left in the socket until it is written down, so that it outlives this process.
            death = leases.Death(**json.loads(self.exits.recv(65536, socket.MSG_PEEK)))
            try:
                leases.release_dead_worker(death)
            except DatabaseError as error:
                if locks.is_timeout(error):  # next time, then
                    return
                raise
            Worker.objects.filter(pk=death.worker).delete()
            self.exits.recv(65536)

    def _tick(self) -> None:
        now = time.monotonic()
        renewing = now - self.renewed_at > min(settings.CHECKPOINTS_LEASE_SECONDS / 4, 0.5)
        # In this order, so that after an outage this host's runs stay with their workers.
        if renewing:
            self._renew()
        self._release_dead()
        if renewing:
            leases.reap_expired()
            leases.wake_released()
            self.renewed_at = now
        awake = {slot.worker: (pool, slot.pid) for pool in self.pools for slot in _awake(pool)}
        if awake.keys() != self.present or now - self.heartbeat_at > HEARTBEAT_SECONDS:
            self._heartbeat(awake)
            self.present, self.heartbeat_at = set(awake), now
        self._wake()

    def _renew(self) -> None:
        working = {
            slot.worker: (UUID(run), slot.step)
            for pool in self.pools
            for slot in _awake(pool)
            if len(run := slot.run.decode()) == 32
        }
        if working:
            leases.renew(working)

    @transaction.atomic
    def _heartbeat(self, awake: dict[str, tuple[Pool, int]]) -> None:
        locks.expire_if_idle()
        now, host = clock.now(), socket.gethostname()
        Worker.objects.bulk_create(
            [
                Worker(id=worker, host=host, pid=pid, queue=pool.queue, seen_at=now)
                for worker, (pool, pid) in awake.items()
            ],
            update_conflicts=True,
            unique_fields=["id"],
            update_fields=["seen_at"],
        )
        if not self.present:
            Worker.objects.filter(seen_at__lt=now - timedelta(days=1)).delete()

    def _wake(self) -> None:
        most = max(len(pool.slots) for pool in self.pools) or 1
        counts = sql.due_counts([pool.queue for pool in self.pools], most)
        for pool, due in zip(self.pools, counts, strict=True):
            idle = sum(not (slot.busy or slot.draining) for slot in _awake(pool))
            waiting = min(due, idle or 1)
            for slot in pool.slots:
                slot.crowded = bool(waiting and not idle)
            if waiting and idle:
                tasks.wake(pool.queue, waiting)
                pool.bell.ring(waiting)


def _awake(pool: Pool) -> list[Slot]:
    return [slot for slot in pool.slots if slot.pid and not slot.frozen]
