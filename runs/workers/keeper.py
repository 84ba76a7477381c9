"""The supervisor's hand in the database: renews leases, frees lost runs and wakes workers.

A process of its own, so that the supervisor never waits on the database, and never forks with a
connection open.
"""

import json
import logging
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
from runs.models import Worker
from runs.workers import tasks
from runs.workers.slots import ENGINE_SECONDS, Crew, Slot

log = logging.getLogger(__name__)

TICK_SECONDS = 0.025
ROLL_CALL_SECONDS = 1.5


class Keeper:
    def __init__(self, slot: Slot, crews: list[Crew], obituaries: socket.socket) -> None:
        self.slot, self.crews, self.obituaries = slot, crews, obituaries
        self.present: set[str] = set()
        self.renewed_at = self.called_roll_at = -float("inf")

    def keep(self) -> None:
        """The life of the keeper process. It ends once the last worker has been buried."""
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
        return bool(select.select([self.obituaries], [], [], wait)[0])

    def _bury(self) -> None:
        while self._has_news():
            # Left in the socket until it is written down, so that it outlives this process.
            death = leases.Death(**json.loads(self.obituaries.recv(65536, socket.MSG_PEEK)))
            try:
                leases.bury(death)
            except DatabaseError as error:
                if locks.is_timeout(error):  # next time, then
                    return
                raise
            Worker.objects.filter(pk=death.worker).delete()
            self.obituaries.recv(65536)

    def _tick(self) -> None:
        now = time.monotonic()
        renewing = now - self.renewed_at > min(settings.CHECKPOINTS_LEASE_SECONDS / 4, 0.5)
        # In this order, so that after an outage this host's runs stay with their workers.
        if renewing:
            self._renew()
        self._bury()
        if renewing:
            leases.reap_expired()
            leases.wake_released()
            self.renewed_at = now
        awake = {slot.worker: (crew, slot.pid) for crew in self.crews for slot in _awake(crew)}
        if awake.keys() != self.present or now - self.called_roll_at > ROLL_CALL_SECONDS:
            self._call_roll(awake)
            self.present, self.called_roll_at = set(awake), now
        self._wake()

    def _renew(self) -> None:
        working = {
            slot.worker: (UUID(run), slot.step)
            for crew in self.crews
            for slot in _awake(crew)
            if len(run := slot.run.decode()) == 32
        }
        if working:
            leases.renew(working)

    @transaction.atomic
    def _call_roll(self, awake: dict[str, tuple[Crew, int]]) -> None:
        locks.expire_if_idle()
        now, host = clock.now(), socket.gethostname()
        Worker.objects.bulk_create(
            [
                Worker(id=worker, host=host, pid=pid, queue=crew.queue, seen_at=now)
                for worker, (crew, pid) in awake.items()
            ],
            update_conflicts=True,
            unique_fields=["id"],
            update_fields=["seen_at"],
        )
        if not self.present:
            Worker.objects.filter(seen_at__lt=now - timedelta(days=1)).delete()

    def _wake(self) -> None:
        most = max(len(crew.slots) for crew in self.crews) or 1
        counts = sql.due_counts([crew.queue for crew in self.crews], most)
        for crew, due in zip(self.crews, counts, strict=True):
            idle = sum(not (slot.busy or slot.draining) for slot in _awake(crew))
            waiting = min(due, idle or 1)
            for slot in crew.slots:
                slot.crowded = bool(waiting and not idle)
            if waiting and idle:
                tasks.wake(crew.queue, waiting)
                crew.bell.ring(waiting)


def _awake(crew: Crew) -> list[Slot]:
    return [slot for slot in crew.slots if slot.pid and not slot.frozen]
