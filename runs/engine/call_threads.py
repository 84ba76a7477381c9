"""Runs authors' calls, each on a thread of its own, and gives up on any that overruns."""

import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any, NoReturn

from django.db import DEFAULT_DB_ALIAS, OperationalError, connections
from django.db.backends.base.base import BaseDatabaseWrapper

from ledger.base import authored, values
from ledger.base.event_loop import Pulse
from ledger.base.reasons import Reason
from runs.engine import pooling, tracing
from runs.engine.attempt import parallel_call
from runs.engine.errors import Fatal, weightiest
from runs.engine.step_call import LEFT_OPEN, StepCall
from runs.engine.usage import Summary, own_summary
from runs.logs import working_on

# Past a deadline, the call and the event loop get this long to show that they were only held up.
MOMENT_SECONDS = 0.1

_overran: list[threading.Thread] = []


def any_is_stuck() -> bool:
    """Whether a call that overran lives on here. Only the end of the process can stop it."""
    return any(thread.is_alive() for thread in _overran)


@dataclass(eq=False)
class Call:
    """One try of a step's function, or of its fallback."""

    step_call: StepCall
    function: Callable[[], Any]
    # For a fallback, the error that it stands in for.
    instead_of: BaseException | None = None
    deadline: float = 0  # by time.monotonic()
    summary: Summary = field(default_factory=Summary)
    thread: threading.Thread | None = None
    database: BaseDatabaseWrapper | None = None


@dataclass(frozen=True)
class Ending:
    call: Call
    outcome: str | BaseException  # its value's JSON, or its error
    overran: bool = False
    # For a mistake in the agent, which neither a retry nor a fallback should hide.
    mistake: Reason | None = None


class CallThreads:
    """Each call that is started puts one ending in `endings`, by its deadline or just after.

    Deadlines have a thread of their own, since the agent's may be waiting to save a value behind
    the very lock that an overdue call holds.
    """

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.endings = SimpleQueue[Ending]()
        self._running: set[Call] = set()
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._timekeeper: threading.Thread | None = None

    def start(self, call: Call) -> None:
        if not self._timekeeper:
            self._timekeeper = threading.Thread(target=self._keep_time, daemon=True)
            self._timekeeper.start()
        call.thread = threading.Thread(
            target=copy_context().run, args=(self._run, call), name="call", daemon=True
        )
        call.deadline = time.monotonic() + self.seconds
        with self._lock:
            call.thread.start()
            self._running.add(call)

    def close(self) -> None:
        self._closed.set()

    def _run(self, call: Call) -> None:
        def waited_for_a_connection(seconds: float) -> None:
            call.deadline += seconds  # that is its neighbours' doing

        step_call = call.step_call
        pooling.waited.set(waited_for_a_connection)
        parallel_call.set(step_call.name)
        own_summary.set(call.summary)
        try:
            about = {**step_call.attempt.about, "step": step_call.name}
            with working_on(about), tracing.step_span(step_call), step_call.log:
                ending = _ending_of(call)
        except BaseException as error:
            ending = Ending(call, error)
        self._end(ending)

    def _end(self, ending: Ending) -> None:
        """Only the first ending of a call counts."""
        with self._lock:
            if (call := ending.call) not in self._running:
                return
            self._running.remove(call)
            if ending.overran and call.thread:
                _overran.append(call.thread)
                _free_its_locks(call.database)
            self.endings.put(ending)

    def _keep_time(self) -> None:
        pause = self.seconds
        # Every call has the same time, so one that starts during a pause is not due before its end.
        while not self._closed.wait(min(pause, threading.TIMEOUT_MAX)):
            with self._lock:
                now = time.monotonic()
                late = [call for call in self._running if call.deadline <= now]
                pause = min((call.deadline - now for call in self._running), default=self.seconds)
            if late:
                self._give_up_on(late)

    def _give_up_on(self, late: list[Call]) -> None:
        pulse = Pulse()
        pulse.blocked_for()
        time.sleep(MOMENT_SECONDS)
        if pulse.blocked_for():  # that may be any call's doing, so it is left to the supervisor
            return
        for call in late:
            if call.deadline <= time.monotonic():
                error = TimeoutError(f"it took longer than its limit of {self.seconds:g} s")
                self._end(Ending(call, error, overran=True))


def _ending_of(call: Call) -> Ending:
    call.database = connections[DEFAULT_DB_ALIAS]
    try:
        value = authored.call(weightiest, call.function)
    finally:
        left_open = [
            each for each in connections.all(initialized_only=True) if authored.roll_back(each)
        ]
        connections.close_all()
    if left_open:
        return Ending(call, Fatal(f"it {LEFT_OPEN}"), mistake=Reason.AGENT_ERROR)
    try:
        return Ending(call, values.encode(value))
    except values.Unstorable as error:
        return Ending(call, Fatal(f"its {error}"), mistake=Reason.STEP_FAILED)


def _free_its_locks(database: BaseDatabaseWrapper | None) -> None:
    """Its transaction is rolled back, and so it may run no later statement either."""

    def refuse(*_: Any) -> NoReturn:
        raise OperationalError("The connection was broken off, since its step had overrun.")

    if database is None:
        return
    database.execute_wrappers.insert(0, refuse)
    if isinstance(database, pooling.Pooled):
        database.break_off()
    elif isinstance(raw := database.connection, sqlite3.Connection):
        # On PostgreSQL, a call's locks hold up no checkpoint, and they go with its process.
        with suppress(sqlite3.Error):  # it may be closing just now
            raw.interrupt()
            raw.rollback()
