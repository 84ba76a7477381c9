"""How one call keeps to its `Limit`: it takes a slot, sleeps until then, and leaves on time."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakSet

from django.db import transaction

from ledger.base.rates import Limit
from ledger.base.reasons import Reason
from runs.engine import gates, sql
from runs.engine.errors import LeaseLost, Stop
from runs.engine.gates import Slot
from runs.engine.lines import Line, Visit
from runs.engine.prepared import execute
from runs.models import Step
from runs.models.rates import Place

if TYPE_CHECKING:
    from runs.engine.attempt import Attempt
    from runs.engine.step_call import StepCall

# Calls are spaced this much wider than asked, which leaves room for one to arrive a little late.
MARGIN = 0.04
NAP_SECONDS = 0.25
MOST_SLOTS_MISSED = 10

# The attempts that have made a limited call. From then on, their slice of time keeps them fair.
_under_way: "WeakSet[Attempt]" = WeakSet()
_door = threading.Lock()


class Pacer:
    """For one step, on its agent's thread."""

    # How long this process has lately taken to commit an intent.
    commit_seconds = 0.01

    def __init__(self, step_call: "StepCall", limit: Limit) -> None:
        self.step_call, self.attempt, self.limit = step_call, step_call.attempt, limit
        self.gap = max(
            timedelta(seconds=limit.seconds / limit.count * (1 + MARGIN)), timedelta.resolution
        )
        # Half of what it would take to bring two calls too many into one period.
        self.leeway = min((limit.seconds / limit.count + limit.seconds * MARGIN) / 2, 0.1)
        self._for_a_send: Slot | None = None
        self._woke = 0.0
        self._has_looked_up = False

    def wait(self) -> None:
        """Returns when the call may leave. A send's returns just before, for its intent."""
        if self.step_call.saved.kind != Step.Kind.EFFECT:
            self._leave_on_time(self._ask(), may_stop=True)
            return
        if self._for_a_send:  # from an intent that was not committed after all
            return
        # If it parked between a lookup and its resend, it would only come back to look up again.
        notice = Pacer.commit_seconds
        slot = self._another(notice) if self._has_looked_up else self._ask(notice)
        self._sleep(slot.latest - 2 * notice, may_stop=True)
        self._for_a_send, self._woke, self._has_looked_up = slot, time.monotonic(), False

    def wait_in_the_worker(self) -> None:
        """For a further request of a call that has begun, which parking would throw away."""
        self._leave_on_time(self._another(0), may_stop=True)

    def before_the_provider(self, seconds: float) -> float:
        """Waits for a send's or a lookup's slot. Gives what is left of the call's `seconds`."""
        slot, self._for_a_send = self._for_a_send, None
        if slot is None:
            self._leave_on_time(self._ask(), may_stop=True)
            self._has_looked_up = True
            return seconds
        Pacer.commit_seconds += (min(time.monotonic() - self._woke, 0.25) - self.commit_seconds) / 4
        # Its intent is committed, so it can't park, and the deadline in the ledger stands.
        deadline = time.monotonic() + seconds
        self._leave_on_time(slot, may_stop=False, deadline=deadline - 1)
        return deadline - time.monotonic()

    def _leave_on_time(self, slot: Slot, *, may_stop: bool, deadline: float = float("inf")) -> None:
        """A call that left late would arrive with the next ones, so it takes another slot."""
        for missed in range(MOST_SLOTS_MISSED):
            self._sleep(min(slot.latest, deadline), may_stop=may_stop)
            if (now := time.monotonic()) >= deadline or now - slot.earliest <= self.leeway:
                return
            slot = self._another(self.leeway * missed, slot)
        self._sleep(min(slot.latest, deadline), may_stop=may_stop)

    def _ask(self, notice: float = 0) -> Slot:
        """`notice` is how long it needs between getting a slot and making its call."""
        attempt, ready = self.attempt, timedelta(seconds=notice)
        crowded = attempt not in _under_way and attempt.watch.others_are_waiting()
        own: Place | None = None

        @transaction.atomic
        def visit(*, may_leave: bool) -> timedelta | datetime:
            """How far off its slot may be, or else when it is due again."""
            self._hold_fence()
            line = Line(gates.rate_of(self.limit.name, self.gap), self.gap)
            here = Visit(line, attempt.claim.run_id, own)
            patience = here.patience(crowded=crowded) if may_leave else None
            if patience is None or line.next_slot > line.now + ready + patience:
                return here.join()
            here.leave()
            return patience

        def arrive() -> timedelta | datetime:
            nonlocal own
            if own is None and attempt.claim.attempt > 1:
                own = Place.objects.filter(run=attempt.claim.run_id, rate=self.limit.name).first()
            is_expected = attempt in _under_way or (own and own.in_line)
            with nullcontext() if is_expected else self._one_at_a_time():
                return visit(may_leave=True)

        # The slot is reserved last, so that nothing comes between it and the call.
        answer = attempt.surely(arrive)
        if isinstance(patience := answer, timedelta):
            reserve = partial(gates.reserve, self.limit.name, self.gap, ready, patience)
            if slot := attempt.surely(reserve):
                _under_way.add(attempt)
                return slot
            answer = attempt.surely(lambda: visit(may_leave=False))
        assert isinstance(answer, datetime)
        raise self._park(answer)

    @contextmanager
    def _one_at_a_time(self) -> Iterator[None]:
        """Hundreds of newcomers at once would make their process's calls miss their slots."""
        while not _door.acquire(timeout=5):
            self.attempt.watch.enter_engine()
        try:
            yield
        finally:
            _door.release()

    def _hold_fence(self) -> None:
        fence = sql.lock(self.attempt.claim)
        self._stop_if_asked(fence.pause_requested if fence else None)
        if not sql.on_sqlite():  # the commit that parks the run flushes this one too
            execute("SELECT set_config('synchronous_commit', 'off', true)", {})

    def _park(self, until: datetime) -> Stop:
        saved = self.step_call.saved
        stop = self.step_call.stop(Reason.LIMIT, f"it is in line for {self.limit}")
        if self.step_call.overdue():  # that try has yet to be judged
            stop.step_changes["state"] = Step.State.OVERDUE
        elif (saved.kind, saved.state) == (Step.Kind.EFFECT, ""):
            stop.step_changes = {}  # with no row, it can still be a FirstSend when it comes back
        stop.until = until
        return stop

    def _another(self, notice: float, missed: Slot | None = None) -> Slot:
        """The next slot, however far off, for a call that has had its turn in line."""
        ready = timedelta(seconds=notice)
        reserve = partial(gates.reserve, self.limit.name, self.gap, ready, missed=missed)
        slot = self.attempt.surely(reserve)
        assert slot
        return slot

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
