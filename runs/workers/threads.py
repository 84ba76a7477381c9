"""What one thread of a shared process is doing, and by when it must have moved on."""

import threading
import time
from collections.abc import Callable
from datetime import timedelta
from typing import cast

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, connections

from ledger.actions import longest_timeout
from ledger.protocol.outcomes import GRACE
from runs.engine.leases import Death
from runs.engine.pooling import ConnectionPool, Pooled, waited
from runs.engine.sql import Claim
from runs.engine.watch import Phase, Watch
from runs.models import Step
from runs.workers.slots import ENGINE_SECONDS, Slot

# After a deadline, a silent heartbeat is given this long before its process is killed.
SILENCE_SECONDS = 1


def longest_drain() -> timedelta:
    """It outlasts any send that had begun, and the commit of its answer."""
    return max(timedelta(seconds=settings.CHECKPOINTS_DRAIN_SECONDS), longest_timeout() + 2 * GRACE)


class ThreadWatch(Watch):
    def __init__(
        self,
        claim: Claim | None,
        slot: Slot,
        pools: tuple[ConnectionPool, ConnectionPool],
        stopping: Callable[[], bool],
    ) -> None:
        self.claim, self.slot, self._stopping = claim, slot, stopping
        self._engines, self._authors = pools
        self.phase, self.step_name, self.step_kind = Phase.ENGINE, "", ""
        self.record: int | None = None
        self.began = time.monotonic()
        self.deadline, self._seconds = self.began + ENGINE_SECONDS, 0.0
        self.database: Pooled | None = None
        self.overrun: Death | None = None
        self.fenced: threading.Event | None = None
        self._lock = threading.Lock()

    @property
    def lingers(self) -> timedelta:  # type: ignore[override]
        return longest_drain() + timedelta(seconds=SILENCE_SECONDS)

    def attach(self) -> None:
        """Called first on its own thread."""
        self.database = cast(Pooled, connections[DEFAULT_DB_ALIAS])
        waited.set(self._waited_for_a_connection)
        self.enter_engine()

    def enter_engine(self) -> None:
        self._enter(Phase.ENGINE, ENGINE_SECONDS)

    def enter_agent(self) -> None:
        self._enter(Phase.AGENT, settings.CHECKPOINTS_STEP_SECONDS)
        self.step_name = ""

    def enter_step(self, name: str, kind: str, seconds: float) -> None:
        self.step_name, self.step_kind, self.record, self._seconds = name, kind, None, seconds
        self.began = time.monotonic()
        self._enter(Phase.STEP, seconds)

    def replayed(self) -> None:
        self.deadline = time.monotonic() + settings.CHECKPOINTS_STEP_SECONDS

    def at_record(self, number: int) -> None:
        self.deadline, self.record = time.monotonic() + self._seconds, number

    def stopping(self) -> bool:
        return self._stopping()

    def others_are_waiting(self) -> bool:
        return bool(self.slot.crowded)

    def has_just_overrun(self, *, loop_is_blocked: bool) -> bool:
        """For the heartbeat. From then on, this thread writes nothing until it is fenced."""
        with self._lock:
            if self.overrun or time.monotonic() <= self.deadline:
                return False
            self.fenced = threading.Event()
            self.overrun = Death(
                self.slot.worker,
                "had its event loop blocked" if loop_is_blocked else "was stuck, and was killed",
                overdue=not loop_is_blocked,  # which may be any run's doing
                phase=self.phase,
                step_name=self.step_name,
                step_kind=self.step_kind,
                record=self.record,
            )
            if self.database:
                self.database.break_off()
        return True

    def _enter(self, phase: Phase, seconds: float) -> None:
        with self._lock:
            self.phase, self.deadline = phase, time.monotonic() + seconds
        if self.fenced:
            self.fenced.wait()
        elif self.deadline + SILENCE_SECONDS < self.slot.deadline:
            # It may keep the GIL from here on, and the heartbeat would never see this deadline.
            self.slot.deadline = self.deadline + SILENCE_SECONDS
        assert self.database
        self.database.use(self._engines if phase == Phase.ENGINE else self._authors)

    def _waited_for_a_connection(self, seconds: float) -> None:
        """That is its neighbours' doing. A send's deadline stands, as its key relies on it."""
        if (self.phase, self.step_kind) != (Phase.STEP, Step.Kind.EFFECT):
            self.deadline += seconds
