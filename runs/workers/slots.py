"""Memory shared by a supervisor, its keeper and its workers.

It has no locks, since a lock outlives a holder that is killed. Each field has one writer.
"""

import ctypes
import mmap
import os
import select
import time
import uuid
from contextlib import suppress

from django.conf import settings

from runs.engine.claims import Takes
from runs.engine.watch import Phase, Watch

# Longer than any wait for the database, so only a process that is truly stuck overruns it.
ENGINE_SECONDS = 90


class Slot(ctypes.Structure):
    """What one child process is doing."""

    _fields_ = [
        # Written by the supervisor.
        ("identity", ctypes.c_char * 33),
        ("pid", ctypes.c_int),
        ("frozen", ctypes.c_bool),
        ("draining", ctypes.c_bool),
        # Written by the keeper.
        ("crowded", ctypes.c_bool),
        # Written by the process itself.
        ("in_task", ctypes.c_bool),  # a ring is enough to wake it
        ("busy", ctypes.c_bool),
        ("room", ctypes.c_bool),  # a busy process that shares itself could take more runs
        ("retiring", ctypes.c_bool),  # it takes no more, and will exit
        ("run", ctypes.c_char * 33),
        ("phase", ctypes.c_int),
        ("deadline", ctypes.c_double),  # by time.monotonic(), which the processes of a host share
        ("record", ctypes.c_int64),
        ("step_kind", ctypes.c_char * 8),
        ("step_name", ctypes.c_char * 2001),
    ]

    @classmethod
    def shared(cls) -> "Slot":
        return cls.from_buffer(mmap.mmap(-1, ctypes.sizeof(cls)))

    @property
    def worker(self) -> str:
        return str(self.identity.decode())

    @property
    def step(self) -> str:
        return str(self.step_name.decode(errors="ignore"))  # it may be read as it is written

    @property
    def takes_work(self) -> bool:
        return not (self.draining or self.retiring) and (self.room or not self.busy)

    def hand_over(self) -> None:
        """Readies the slot for a new process, under an identity that no other has had."""
        self.pid = 0
        self.frozen = self.in_task = self.busy = self.room = self.retiring = False
        self.identity, self.run, self.step_name = uuid.uuid4().hex.encode(), b"", b""
        self.enter(Phase.ENGINE, ENGINE_SECONDS)

    def enter(self, phase: Phase, seconds: float) -> None:
        self.deadline = time.monotonic() + seconds
        self.phase = phase


class SlotWatch(Watch):
    def __init__(self, slot: Slot) -> None:
        self.slot = slot
        self.asked_to_stop = False
        self._seconds = 0.0
        self._between_steps: float = settings.CHECKPOINTS_STEP_SECONDS

    def enter_engine(self) -> None:
        self.slot.enter(Phase.ENGINE, ENGINE_SECONDS)

    def enter_agent(self) -> None:
        self.slot.enter(Phase.AGENT, self._between_steps)
        self.slot.step_name = b""

    def enter_step(self, name: str, kind: str, seconds: float) -> None:
        self._seconds = seconds
        self.slot.step_name, self.slot.step_kind, self.slot.record = name.encode(), kind.encode(), 0
        self.slot.enter(Phase.STEP, seconds)

    def replayed(self) -> None:
        self.slot.deadline = time.monotonic() + self._between_steps

    def at_record(self, number: int) -> None:
        self.slot.deadline = time.monotonic() + self._seconds
        self.slot.record = number

    def stopping(self) -> bool:
        return bool(self.asked_to_stop or self.slot.draining or self.slot.retiring)

    def others_are_waiting(self) -> bool:
        return bool(self.slot.crowded)


class Bell:
    """Cuts short an idle process's wait. A ring that is lost or doubled costs only a moment."""

    def __init__(self) -> None:
        self._hear, self._ring = os.pipe()
        os.set_blocking(self._hear, False)
        os.set_blocking(self._ring, False)

    def ring(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._ring, b".")

    def wait(self, seconds: float) -> bool:
        """Whether it rang."""
        select.select([self._hear], [], [], seconds)
        with suppress(BlockingIOError):
            return bool(os.read(self._hear, 4096))
        return False


class Pool:
    """This host's processes of one kind for one queue: those that are shared, or the others."""

    def __init__(self, takes: Takes, size: int, threads: int = 1) -> None:
        self.takes, self.size, self.threads = takes, size, threads
        # The spare lets a shared process be replaced while it still drains.
        self.slots = [Slot.shared() for _ in range(size + takes.shared)]
        self.bells = [Bell() for _ in self.slots]

    @property
    def name(self) -> str:
        return f"{self.takes.queue}:shared" if self.takes.shared else self.takes.queue

    @property
    def is_short(self) -> bool:
        return sum(bool(slot.pid and not slot.retiring) for slot in self.slots) < self.size
