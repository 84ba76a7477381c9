"""A worker process that has many runs at once, each on a thread.

The main thread claims runs, and makes every write about them that is not their own. The heartbeat's
thread never uses the database. It finds overruns, and tells the supervisor that the process lives.

A thread can't be killed, so one that overruns is fenced at once, and the process retires: it takes
no more runs, lets the others reach a checkpoint, and exits. On SQLite, a transaction that overruns
has kept every other writer waiting, so the process exits with no drain.
"""

import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from uuid import UUID

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, DatabaseError, InterfaceError, connection, connections

from ledger.base.event_loop import Pulse
from ledger.base.redaction import describe
from runs.engine import leases, sql, tracing
from runs.engine.executor import execute
from runs.engine.pooling import ConnectionPool, share_connections
from runs.engine.watch import Phase
from runs.logs import get_logger
from runs.models import Step
from runs.workers.children import EXIT_RETIRED
from runs.workers.claiming import claim_promptly
from runs.workers.sizing import AUTHORS_CONNECTIONS, ENGINE_CONNECTIONS, EXTRA_CONNECTIONS
from runs.workers.slots import Bell, Pool, Slot, SlotWatch
from runs.workers.threads import SILENCE_SECONDS, ThreadWatch, longest_drain
from runs.workers.upkeep import Upkeep

log = get_logger(__name__)

BEAT_SECONDS = 0.1
# Runs are claimed this many at a time, and not while this many threads wait for a connection.
# More would go no faster, and a crash would find more sends with their answers unsaved.
AT_A_TIME = 8
# A step is shown on its run's page once it has lasted this long.
SHOW_SECONDS = 0.5
# The event loop has been silent this long, and no more runs should come to wait for it.
BLOCKED_SECONDS = 2
# A process that is to exit at once first gets this long to fence the run at fault.
FENCE_SECONDS = 1


class _Main(SlotWatch):
    """The slot's deadline is the heartbeat's to set, so the main thread has a watch of its own."""

    thread: ThreadWatch

    def enter_engine(self) -> None:
        self.thread.enter_engine()


class SharedWorker:
    def __init__(self, pool: Pool, slot: Slot, bell: Bell) -> None:
        self.takes, self.size, self.slot, self.bell = pool.takes, pool.threads, slot, bell
        # SQLite has one writer, and threads queue for it far better here than in its busy handler.
        engines = 1 if connection.vendor == "sqlite" else ENGINE_CONNECTIONS
        self.pools = ConnectionPool(engines), ConnectionPool(AUTHORS_CONNECTIONS, EXTRA_CONNECTIONS)
        share_connections(self.pools[1])
        self.watch = _Main(slot)
        self.watch.thread = ThreadWatch(None, slot, self.pools, self.watch.stopping)
        self.watch.thread.attach()
        self.executor, self.upkeep = ThreadPoolExecutor(self.size, "run"), Upkeep(self.size)
        self.watches: set[ThreadWatch] = set()
        self.shown: dict[UUID, str] = {}
        self.untidy = self.wants_room = False
        self.exit_by = float("inf")
        slot.phase = Phase.STEP  # frozen, it is killed for its silence
        threading.Thread(target=self._beat, daemon=True).start()

    def advance(self) -> None:
        """Returns once nothing is due and every run that it took has been handed back."""
        more, show_at = True, time.monotonic() + SHOW_SECONDS
        tidy_at = time.monotonic() + settings.CHECKPOINTS_LEASE_SECONDS
        while True:
            self.watch.enter_engine()
            more = more and not self.watch.stopping()
            room = min(self.size - len(self.watches), AT_A_TIME)
            self.slot.room, self.wants_room = bool(room), more and not room
            congested = len(self.pools[0].waiters) >= AT_A_TIME
            if time.monotonic() > tidy_at:  # a claim that seemed lost may have been committed since
                self.untidy, tidy_at = True, time.monotonic() + settings.CHECKPOINTS_LEASE_SECONDS
            try:
                self._free_lost_runs()
                if time.monotonic() > show_at:
                    show_at = time.monotonic() + SHOW_SECONDS
                    self._show_steps()
                if more and room and not congested:
                    more = self._claim(room) == room
                    continue
            except (DatabaseError, InterfaceError):  # the keeper reports the outage
                connection.close()
                more = False
                time.sleep(0.2)
            if not (more or self.untidy or self.watches):
                return
            more = self.bell.wait(0.005 if more and room else BEAT_SECONDS) or more

    def rest(self) -> None:
        for pool in self.pools:
            pool.close_idle()

    def _claim(self, most: int) -> int:
        try:
            claims = claim_promptly(self.takes, self.slot.worker, most)
        except BaseException:
            self.untidy = True  # it may have been committed
            raise
        for claim in claims:
            self.watches.add(
                watch := ThreadWatch(claim, self.slot, self.pools, self.watch.stopping)
            )
            self.executor.submit(self._attempt, claim, watch)
        return len(claims)

    def _attempt(self, claim: sql.Claim, watch: ThreadWatch) -> None:
        try:
            watch.attach()
            execute(claim, watch)
        except BaseException as error:
            lost = isinstance(error, DatabaseError | InterfaceError)
            log.error("An attempt could not be ended: %s", describe(error), exc_info=not lost)
            failed = True
        else:
            failed = False
        try:
            watch.enter_engine()
            _close_what_is_left(watch)
        finally:
            if not watch.overrun:
                self.watches.discard(watch)
            self.untidy = self.untidy or failed  # after the discard, or its run would count as held
            if self.wants_room or failed:
                self.bell.ring()

    def _free_lost_runs(self) -> None:
        for watch in self.watches.copy() if self.slot.retiring else ():
            if watch.claim and watch.overrun and watch.fenced and not watch.fenced.is_set():
                leases.release_overrun(watch.claim, watch.overrun, watch.lingers)
                watch.fenced.set()
        if self.untidy:
            self.untidy = False
            try:
                claims = filter(None, (each.claim for each in self.watches.copy()))
                held = {(claim.run_id, claim.attempt) for claim in claims}
                leases.release_unheld(self.slot.worker, held)
            except BaseException:
                self.untidy = True
                raise

    def _show_steps(self) -> None:
        long_ago = time.monotonic() - SHOW_SECONDS
        steps = {
            each.claim.run_id: each.step_name
            for each in self.watches.copy()
            if each.claim and each.phase == Phase.STEP and each.began < long_ago
        }
        if new := dict(steps.items() - self.shown.items()):
            leases.show_steps(new, [self.slot.worker])
        self.shown = steps

    def _beat(self) -> None:
        last = judge_from = checked = time.monotonic()
        pulse = Pulse()
        longest_silence = max(settings.CHECKPOINTS_LEASE_SECONDS, 5)
        while True:
            now = time.monotonic()
            if now - last > 5 * BEAT_SECONDS:
                # Every thread was held up with this one, and gets a moment to move on.
                judge_from = now + 5 * BEAT_SECONDS
            watches = [self.watch.thread, *self.watches.copy()]
            blocked = pulse.blocked_for() if now >= judge_from else 0
            for watch in watches if now >= judge_from else ():
                if now > watch.deadline and watch.has_just_overrun(loop_is_blocked=blocked > 0):
                    self._retire(watch)
            if blocked > BLOCKED_SECONDS and not self.slot.retiring:
                log.warning("An async function has made a blocking call, so its process drains.")
                self.slot.retiring = True
            if now - checked > 1 and not self.slot.retiring:
                checked, self.slot.retiring = now, self.upkeep.is_worn_out(idle=not self.watches)
            if self.exit_by < float("inf"):
                self._exit_if_drained(now)
            first = min((each.deadline for each in watches if not each.overrun), default=now)
            self.slot.deadline = min(max(first, now) + SILENCE_SECONDS, now + longest_silence)
            last = now
            time.sleep(BEAT_SECONDS)

    def _retire(self, watch: ThreadWatch) -> None:
        about = {"run": str(watch.claim.run_id), "step": watch.step_name} if watch.claim else {}
        said = "It is past its deadline, so the process %s drains and is replaced."
        if watch.blocks_all_writers:
            said = "Its transaction is past its deadline, so the process %s is replaced at once."
        log.warning(said, os.getpid(), extra={"about": about})
        self.exit_by = min(self.exit_by, time.monotonic() + longest_drain().total_seconds())
        self.slot.retiring = True
        self.bell.ring()
        if watch.blocks_all_writers and watch.fenced:
            # Fenced first, or the overrun would count as nobody's try. Failing that, it is a crash.
            self.slot.deadline = time.monotonic() + FENCE_SECONDS + SILENCE_SECONDS
            os._exit(EXIT_RETIRED if watch.fenced.wait(FENCE_SECONDS) else 1)

    def _exit_if_drained(self, now: float) -> None:
        watches = self.watches.copy()
        drained = all(each.fenced and each.fenced.is_set() for each in watches)
        # Finished work may wait out an outage, unless an overrun send must end before its key does.
        overruns = filter(None, (each.overrun for each in watches))
        sending = (Phase.STEP, Step.Kind.EFFECT) in {
            (each.phase, each.step_kind) for each in overruns
        }
        saving = any(each.phase == Phase.ENGINE and not each.overrun for each in watches)
        if (drained and not self.untidy) or (now > self.exit_by and (sending or not saving)):
            for each in watches:
                if each.claim and not each.overrun:
                    about = {"run": str(each.claim.run_id), "step": each.step_name}
                    log.warning(
                        "A drain has cut it off, and it will run again.", extra={"about": about}
                    )
            tracing.flush(self.exit_by - now)  # an overrun send must not outlive the drain
            sys.stdout.flush()
            os._exit(EXIT_RETIRED)


def _close_what_is_left(watch: ThreadWatch) -> None:
    """The thread's next run starts with no cursor, transaction or other database of this one's."""
    for each in connections.all(initialized_only=True) if len(settings.DATABASES) > 1 else ():
        each.close()
    if watch.database and not watch.database.is_idle:
        del connections[DEFAULT_DB_ALIAS]
        watch.database.close()
