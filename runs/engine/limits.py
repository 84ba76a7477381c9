"""How one call keeps to its `Limit`: it takes a slot, sleeps until then, and leaves on time."""

import time
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING
from weakref import WeakSet

from django.db import connection, transaction

from ledger.base.rates import Limit
from ledger.base.reasons import Reason
from runs.engine import sql
from runs.engine.errors import LeaseLost, Stop
from runs.engine.lines import Line, Parked
from runs.models import Step

if TYPE_CHECKING:
    from runs.engine.attempt import Attempt
    from runs.engine.step_call import StepCall

# Calls are spaced this much wider than asked, which leaves room for one to arrive a little late.
MARGIN = 0.04
# A send wakes this long before its slot, to commit its intent.
COMMIT_SECONDS = 0.04
NAP_SECONDS = 0.25
MOST_SLOTS_MISSED = 5

# The attempts that have made a limited call. From then on, their slice of time keeps them fair.
_under_way: "WeakSet[Attempt]" = WeakSet()


@dataclass(frozen=True)
class _Slot:
    at: datetime  # by the database's clock
    monotonic: float  # never before that moment


class Pacer:
    """For one step, on its agent's thread."""

    def __init__(self, step_call: "StepCall", limit: Limit) -> None:
        self.step_call, self.attempt, self.limit = step_call, step_call.attempt, limit
        self.gap = max(
            timedelta(seconds=limit.seconds / limit.count * (1 + MARGIN)), timedelta.resolution
        )
        # Half of what it would take to bring two calls too many into one period.
        self.leeway = min((limit.seconds / limit.count + limit.seconds * MARGIN) / 2, 0.1)
        self._for_a_send: _Slot | None = None
        self._has_looked_up = False

    def wait(self) -> None:
        """Returns when the call may leave. A send's returns just before, for its intent."""
        if self.step_call.saved.kind != Step.Kind.EFFECT:
            self._leave_on_time(self._ask(), may_stop=True)
            return
        # If it parked between a lookup and its resend, it would only come back to look up again.
        slot = self._another() if self._has_looked_up else self._ask()
        self._sleep(slot.monotonic - COMMIT_SECONDS, may_stop=True)
        self._for_a_send, self._has_looked_up = slot, False

    def before_the_provider(self, seconds: float) -> float:
        """Waits for a send's or a lookup's slot. Gives what is left of the call's `seconds`."""
        slot, self._for_a_send = self._for_a_send, None
        if slot is None:
            self._leave_on_time(self._ask(), may_stop=True)
            self._has_looked_up = True
            return seconds
        # Its intent is committed, so it can't park, and the deadline in the ledger stands.
        deadline = time.monotonic() + seconds
        self._leave_on_time(slot, may_stop=False, deadline=deadline - 1)
        return deadline - time.monotonic()

    def _leave_on_time(
        self, slot: _Slot, *, may_stop: bool, deadline: float = float("inf")
    ) -> None:
        """A call that left late would arrive with the next ones, so it takes another slot."""
        for missed in range(MOST_SLOTS_MISSED):
            self._sleep(min(slot.monotonic, deadline), may_stop=may_stop)
            if (now := time.monotonic()) >= deadline or now - slot.monotonic <= self.leeway:
                return
            slot = self._another(slot, notice=self.leeway * (2**missed - 1))
        self._sleep(min(slot.monotonic, deadline), may_stop=may_stop)

    def _ask(self) -> _Slot:
        attempt = self.attempt
        crowded = attempt not in _under_way and attempt.watch.others_are_waiting()

        @transaction.atomic
        def ask() -> _Slot | Parked:
            fence = sql.lock(attempt.claim)
            self._stop_if_asked(fence.pause_requested if fence else None)
            line, read_at = self._line()
            answer = line.ask(
                attempt.claim.run_id, may_be_in_line=attempt.claim.attempt > 1, crowded=crowded
            )
            return answer if isinstance(answer, Parked) else _slot(answer, line, read_at)

        if isinstance(answer := attempt.surely(ask), Parked):
            stop = self.step_call.stop(Reason.LIMIT, f"it is in line for {self.limit}")
            if self.step_call.overdue():  # that try has yet to be judged
                stop.step_changes["state"] = Step.State.OVERDUE
            stop.until = answer.until
            raise stop
        _under_way.add(attempt)
        return answer

    def _another(self, missed: _Slot | None = None, notice: float = 0) -> _Slot:
        """The next slot, however far off, for a call that has had its turn in line."""

        @transaction.atomic
        def reserve() -> _Slot:
            sql.lock(self.attempt.claim)
            line, read_at = self._line()
            if missed and line.rate.gate == missed.at + self.gap:  # nobody is behind it
                line.rate.gate = missed.at
            return _slot(line.reserve(line.now + timedelta(seconds=notice)), line, read_at)

        return self.attempt.surely(reserve)

    def _line(self) -> tuple[Line, float]:
        if not sql.on_sqlite():  # everyone queues for this lock, so it is not held for a flush
            with connection.cursor() as cursor:
                cursor.execute("SET LOCAL synchronous_commit = off")
        line = Line.locked(self.limit.name)
        line.rate.gap = self.gap
        return line, time.monotonic()

    def _sleep(self, until: float, *, may_stop: bool) -> None:
        pausing = sql.fenced_run(self.attempt.claim).values_list("pause_requested", flat=True)
        while until - time.monotonic() > 1.5 * NAP_SECONDS:
            time.sleep(NAP_SECONDS)
            self.attempt.watch.enter_engine()
            if may_stop:
                self._stop_if_asked(self.attempt.surely(pausing.first))
        time.sleep(max(until - time.monotonic(), 0))

    def _stop_if_asked(self, pause_requested: bool | None) -> None:
        if pause_requested is None:
            raise LeaseLost
        if pause_requested or self.attempt.watch.stopping():
            raise Stop(reason=None)


def _slot(at: datetime, line: Line, read_at: float) -> _Slot:
    return _Slot(at, read_at + (at - line.now).total_seconds())
