"""The supervisor's hand in the database: renews leases, frees lost runs and wakes workers.

A process of its own, so that the supervisor never waits on the database, and never forks with a
connection open.
"""

import json
import select
import socket
import time
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import DatabaseError, InterfaceError, connection, transaction
from django.db.models.functions import Now

from ledger.base import clock, locks
from ledger.base.redaction import describe
from runs.engine import claims, leases
from runs.engine.watch import Phase
from runs.logs import get_logger
from runs.models import Worker
from runs.workers import tasks
from runs.workers.changes import Changes
from runs.workers.slots import ENGINE_SECONDS, Pool, Slot

log = get_logger(__name__)

TICK_SECONDS = 0.025
# SQLite can't announce a change, but looking for one reads only shared memory.
SQLITE_TICK_SECONDS = 0.008
HEARTBEAT_SECONDS = 1.5
# Between surveys: with nothing due; with runs due and no worker free; and at the least.
IDLE_SECONDS, BACKLOG_SECONDS, LEAST_SECONDS = 1.5, 0.1, 0.005
# Once a run has come due unannounced, as behind PgBouncer, it asks often for this long.
DISTRUST_SECONDS = 10


class Keeper:
    def __init__(self, slot: Slot, pools: list[Pool], exits: socket.socket) -> None:
        self.slot, self.pools, self.exits = slot, pools, exits
        self.present: set[str] = set()
        self.changes, self.changed = Changes(), False
        self.renewed_at = self.heartbeat_at = -float("inf")
        # By time.monotonic().
        self.survey_by = self.survey_from = self.reap_from = self.distrust_until = 0.0
        self.expected, self.outage = True, False
        self.session: Any = None  # the connection that the last survey ended on

    def keep(self) -> None:
        """The life of the keeper process. It ends once the last worker's exit is recorded."""
        while True:
            last_round = self.slot.draining
            self.slot.enter(Phase.ENGINE, ENGINE_SECONDS)
            self._wait()
            try:
                self._tick()
            except (DatabaseError, InterfaceError) as error:
                if not self.outage:
                    log.error("Waiting for the database: %s", " ".join(describe(error).split()))
                self._note_outage()
                connection.close()
                time.sleep(0.1)
            else:
                if self.outage:
                    log.info("The database is back.")
                self.outage = False
            if last_round:
                return

    def _note_outage(self) -> None:
        self.outage = self.changed = True
        # Other hosts could not renew their leases either, and get the time to.
        self.reap_from = time.monotonic() + settings.CHECKPOINTS_LEASE_SECONDS

    def _wait(self) -> None:
        until = self.survey_from if self.changed else max(self.survey_by, self.survey_from)
        tick = SQLITE_TICK_SECONDS if connection.vendor == "sqlite" else TICK_SECONDS
        seconds = min(max(until - time.monotonic(), 0), tick)
        heard: list[Any] = [] if self.changed else self.changes.sockets()
        select.select([self.exits, *heard], [], [], seconds)

    def _has_news(self) -> bool:
        return bool(select.select([self.exits], [], [], 0)[0])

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
            self.changed, self.survey_from = True, 0

    def _tick(self) -> None:
        now = time.monotonic()
        # First, so that after an outage this host's runs stay with their workers.
        if now - self.renewed_at > min(settings.CHECKPOINTS_LEASE_SECONDS / 4, 0.5):
            self._renew()
            self.renewed_at = now
        self._release_dead()
        awake = {slot.worker: (pool, slot.pid) for pool in self.pools for slot in _awake(pool)}
        if awake.keys() != self.present:
            self._announce(awake)
            self.present, self.heartbeat_at, self.changed = set(awake), now, True
        elif now - self.heartbeat_at > HEARTBEAT_SECONDS:
            self.heartbeat_at = now
            if Worker.objects.filter(pk__in=awake).update(seen_at=Now()) < len(awake):
                self._announce(awake)
        self.changed = self.changes.any() or self.changed
        survey_is_due = now >= self.survey_from and (self.changed or now >= self.survey_by)
        any_expired = survey_is_due and self._survey()
        ended = time.monotonic()
        # A slow disk or a paused pooler keeps a statement waiting, and raises nothing. On SQLite, a
        # wait of half a lease for an author's transaction is no outage.
        share = 1 if connection.vendor == "sqlite" else 0.5
        if ended - self.renewed_at > share * settings.CHECKPOINTS_LEASE_SECONDS:
            self._note_outage()
        if any_expired and ended > self.reap_from:
            leases.reap_expired()
            self.changed, self.reap_from = True, ended + 0.25

    def _renew(self) -> None:
        busy = [slot for pool in self.pools for slot in _awake(pool) if slot.busy]
        workers = [slot.worker for slot in busy]
        if busy:
            leases.renew(workers)
        # A shared process shows its own runs' steps.
        steps = {UUID(run): slot.step for slot in busy if len(run := slot.run.decode()) == 32}
        if steps:
            leases.show_steps(steps, workers)

    @transaction.atomic
    def _announce(self, awake: dict[str, tuple[Pool, int]]) -> None:
        locks.expire_if_idle()
        now, host = clock.now(), socket.gethostname()
        Worker.objects.bulk_create(
            [
                Worker(
                    id=worker,
                    host=host,
                    pid=pid,
                    queue=pool.takes.queue,
                    agents=pool.takes.threaded if pool.takes.shared else pool.takes.agents,
                    threads=pool.threads,
                    seen_at=now,
                )
                for worker, (pool, pid) in awake.items()
            ],
            update_conflicts=True,
            unique_fields=["id"],
            update_fields=["seen_at"],
        )
        if not self.present:
            Worker.objects.filter(seen_at__lt=now - timedelta(days=1)).delete()

    def _survey(self) -> bool:
        """Wakes workers for the runs that are due, and says whether any lease has expired."""
        began, announced = time.monotonic(), self.changed or self.expected
        self.changed = False
        most = max(pool.size for pool in self.pools) or 1
        found = claims.survey(tuple(pool.takes for pool in self.pools), most)
        # A statement replaces a connection that has ended, and raises nothing.
        if self.session is not None and self.session is not connection.connection:
            self._note_outage()
        now = time.monotonic()
        woken = [self._wake(pool, due) for pool, due in zip(self.pools, found.due, strict=True)]
        self.session = connection.connection
        due = any(count and pool.size for pool, count in zip(self.pools, found.due, strict=True))
        if due and not announced:
            self.distrust_until = now + DISTRUST_SECONDS
        hurried = due or found.any_expired or now < self.distrust_until
        pause = TICK_SECONDS if any(woken) else BACKLOG_SECONDS if hurried else IDLE_SECONDS
        self.expected = due or found.seconds_to_next < pause
        self.survey_by = now + min(pause, found.seconds_to_next)
        # A backlog that is not for these workers is read through, so the time for that is bounded.
        least = TICK_SECONDS if due else LEAST_SECONDS
        self.survey_from = now + min(max(5 * (now - began), least), 0.5 if due else least)
        return found.any_expired

    def _wake(self, pool: Pool, due: int) -> bool:
        free = [
            (slot, bell)
            for slot, bell in zip(pool.slots, pool.bells, strict=True)
            if slot.pid and not slot.frozen and slot.takes_work
        ]
        for slot in pool.slots:
            slot.crowded = bool(due and not free)
        # One that is already in its task needs only the ring.
        chosen = sorted(free, key=lambda each: (not each[0].busy, not each[0].in_task))[:due]
        if idle := sum(not slot.in_task for slot, _ in chosen):
            tasks.wake(pool.name, idle)
        for _, bell in chosen:
            bell.ring()
        return bool(chosen)


def _awake(pool: Pool) -> list[Slot]:
    return [slot for slot in pool.slots if slot.pid and not slot.frozen]
