"""Keeps the workers alive, and kills any that overruns its deadline. It never uses the database."""

import json
import os
import signal
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import partial

from django.conf import settings
from django.db import connections

from runs.engine.leases import Death
from runs.engine.watch import Phase
from runs.logs import get_logger
from runs.workers import children, orphans, periodic, sizing, tasks, warming
from runs.workers.keeper import Keeper
from runs.workers.overrides import override_settings
from runs.workers.slots import Bell, Pool, Slot

log = get_logger(__name__)

TICK_SECONDS = 0.02
# An orphaned worker gets this long to reach a checkpoint and hand its run back.
ORPHAN_SECONDS = 2


@dataclass(frozen=True)
class Service:
    """Something else to keep running, such as the web server. Its socket is already listening."""

    name: str
    serve: Callable[[socket.socket], None]
    listener: socket.socket
    connections: int = 0  # to the database


@dataclass(eq=False)
class Child:
    name: str
    life: Callable[[], None]
    slot: Slot = field(default_factory=Slot.shared)
    pool: Pool | None = None
    service: Service | None = None
    started_at: float = -float("inf")
    thaw_by: float = 0
    killed_for: str = ""


class Supervisor:
    def __init__(
        self, queues: Sequence[str], workers: int, threads: int, services: Sequence[Service] = ()
    ):
        override_settings()
        pools = sizing.pools_for(
            queues, workers, threads, sum(each.connections for each in services)
        )
        warming.warm_up(queues if workers else [])
        heard, self.exits = socket.socketpair(type=socket.SOCK_DGRAM)
        self.exits.setblocking(False)
        self.unannounced: list[Death] = []
        keeper_slot = Slot.shared()
        self.keeper = Child("keeper", lambda: Keeper(keeper_slot, pools, heard).keep(), keeper_slot)
        self.workers = [
            Child("worker", partial(tasks.work, pool, slot, bell), slot, pool=pool)
            for pool in pools
            for slot, bell in zip(pool.slots, pool.bells, strict=True)
        ]
        self.services = [Child(s.name, partial(s.serve, s.listener), service=s) for s in services]
        self.children = [*self.services, *self.workers, self.keeper]
        for name, jobs in periodic.jobs_by_process().items():
            slot = Slot.shared()
            self.children.append(Child(name, partial(periodic.run_jobs, slot, jobs), slot))
        self.stop_by: float | None = None
        self.bell = Bell()  # rung when a child ends
        self.inherited = orphans.own_children()  # as from `other-program & exec checkpoints work`

    def run(self) -> None:
        """Returns after SIGTERM or Ctrl-C, once every run has been handed back."""
        connections.close_all()  # a connection must not cross a fork
        orphans.adopt_orphans()
        for number in children.STOP_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN or number != signal.SIGHUP:  # nohup
                signal.signal(number, self._ask_to_stop)
        signal.signal(signal.SIGCHLD, lambda *_: self.bell.ring())
        try:
            while self.stop_by is None:
                self._tick(keep=self.children)
            self._drain()
        finally:
            for child in self.children:
                if child.slot.pid:
                    os.kill(child.slot.pid, signal.SIGKILL)
                    os.waitpid(child.slot.pid, 0)

    def _ask_to_stop(self, number: int, frame: object) -> None:
        if self.stop_by is None:
            self.stop_by = time.monotonic() + settings.CHECKPOINTS_DRAIN_SECONDS
        elif number == signal.SIGINT:  # a second Ctrl-C
            self.stop_by = 0

    def _drain(self) -> None:
        log.info("Stopping: each run goes on to its next checkpoint.")
        for worker in self.workers:
            assert worker.pool
            worker.slot.draining = True
            for bell in worker.pool.bells:
                bell.ring()
        while alive := [worker for worker in self.workers if worker.slot.pid]:
            if time.monotonic() > (self.stop_by or 0):
                for worker in alive:
                    self._kill(worker, "shutdown")
            self._tick(keep=[*self.services, self.keeper])
        give_up = time.monotonic() + 5
        while self.keeper.slot.pid and time.monotonic() < give_up:
            self.keeper.slot.draining = not self.unannounced
            self._tick(keep=[])

    def _tick(self, keep: list[Child]) -> None:
        self._collect()
        for child in self.children:
            if child.slot.pid and not child.service:
                self._enforce_deadline(child)
            # A child that dies at birth is started again a few times a second, not in a spin.
            rested = not child.slot.pid and time.monotonic() - child.started_at > 0.2
            if rested and child in keep and (not child.pool or child.pool.is_short):
                self._start(child)
        self._announce()
        self.bell.wait(TICK_SECONDS)

    def _collect(self) -> None:
        with suppress(ChildProcessError):
            while (change := os.waitpid(-1, os.WNOHANG | os.WUNTRACED | os.WCONTINUED))[0]:
                pid, status = change
                child = next((each for each in self.children if each.slot.pid == pid), None)
                if child and (os.WIFSTOPPED(status) or os.WIFCONTINUED(status)):
                    child.slot.frozen = os.WIFSTOPPED(status)
                    child.thaw_by = time.monotonic() + settings.CHECKPOINTS_LEASE_SECONDS
                elif child:
                    self._ended(child, status)

    def _enforce_deadline(self, child: Child) -> None:
        slot, now = child.slot, time.monotonic()
        if now > slot.deadline:
            self._kill(child, "deadline")
        elif slot.frozen and slot.phase == Phase.ENGINE and now > child.thaw_by:
            self._kill(child, "frozen")  # in our own code, it may hold a lock that others need

    def _start(self, child: Child) -> None:
        def life() -> None:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for other in self.services:
                if other.service and other is not child:
                    other.service.listener.close()
            child.life()

        def orphaned() -> None:
            if child.pool:
                child.slot.draining = True
                time.sleep(ORPHAN_SECONDS)
            elif child.name == "scheduler":
                # A worker that holds the GIL can't exit, and may have SQLite's write lock. The
                # keeper can't stay to kill it, since it would go on renewing leases.
                time.sleep(ORPHAN_SECONDS + 1)
                children.kill_siblings(worker.slot.pid for worker in self.workers)

        child.slot.hand_over()
        child.started_at, child.killed_for = time.monotonic(), ""
        try:
            child.slot.pid = children.fork(life, orphaned)
        except OSError as error:
            log.error("Can't start a process: %s", error.strerror)

    def _kill(self, child: Child, reason: str) -> None:
        child.killed_for = child.killed_for or reason
        os.kill(child.slot.pid, signal.SIGKILL)

    def _ended(self, child: Child, status: int) -> None:
        slot, cause = child.slot, children.cause_of_death(status)
        slot.pid = 0
        if not child.pool:
            if status:
                log.warning("The %s %s.", child.name, cause)
            return
        orphans.kill_all_but({*self.inherited, *(each.slot.pid for each in self.children)})
        # Checked again, since it may have moved on in the instant before the kill.
        overdue = child.killed_for == "deadline" and time.monotonic() > slot.deadline
        retired = slot.retiring and os.waitstatus_to_exitcode(status) == children.EXIT_RETIRED
        self.unannounced.append(
            Death(
                slot.worker,
                "was stuck, and was killed" if child.killed_for else cause,
                # A shared process that fell silent can't say whose fault that was.
                overdue=overdue and not child.pool.takes.shared,
                shut_down=child.killed_for == "shutdown" or retired,
                phase=slot.phase,
                step_name=slot.step,
                step_kind=slot.step_kind.decode(),
                record=slot.record or None,
            )
        )

    def _announce(self) -> None:
        while self.unannounced:
            report = json.dumps(asdict(self.unannounced[0]), ensure_ascii=False).encode()
            try:
                self.exits.send(report)
            except OSError:  # full: the keeper is behind
                return
            del self.unannounced[0]
