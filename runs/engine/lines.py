"""The line of runs that are parked behind a `Limit`'s gate.

It decides who comes next, and reserves nothing. Only its front is due, and whoever goes to the
gate calls more forward. So a long line costs nothing while it waits, and a stalled one makes no
herd. Nobody waits for another run's lock: what is skipped is done by the next caller or the sweep.
"""

from datetime import datetime, timedelta
from math import ceil
from typing import NamedTuple
from uuid import UUID

from django.db import transaction
from django.db.models import Exists, F, Q, QuerySet
from django.db.models.functions import Now

from ledger.base import clock, locks
from ledger.base.reasons import Reason
from runs.models import Run, State
from runs.models.rates import Place, Rate
from runs.models.run import NEVER

# A wait this long costs a thread. One that was called forward may wait twice as long.
SHORT = timedelta(seconds=1.1)
# A wait this long is cheaper than parking, even if other runs need the worker.
BRIEF = timedelta(seconds=0.04)
# A run is due this long before its call, to be claimed and replayed.
LEAD = timedelta(seconds=0.25)
# The front of a line is the runs whose calls fall within this, between 2 and 100 of them.
FRONT = timedelta(seconds=1.5)
# One that has not come this long after its time may have no worker, and is passed over.
NO_SHOW = timedelta(seconds=2)

# A run that is neither parked here nor running will come back by itself, if at all.
_GONE = ~Q(run__state=State.RUNNING) & ~Q(run__reason=Reason.LIMIT)


class _Waiter(NamedTuple):
    place: int
    called_for: datetime | None
    run: UUID
    state: str
    reason: str
    due_at: datetime | None

    @property
    def has_gone(self) -> bool:
        return self.state != State.RUNNING and self.reason != Reason.LIMIT

    def was_called(self, before: datetime) -> bool:
        return self.called_for is not None and self.called_for < before


class Line:
    """As it stood a moment ago. Its methods are called in a transaction."""

    def __init__(self, rate: Rate, gap: timedelta) -> None:
        self.gap, self.now = gap, clock.now()
        self.name, self.next_slot = rate.name, max(rate.gate, self.now)
        self.front_size = min(max(ceil(FRONT / gap), 2), 100)
        self._places = Place.objects.filter(rate=rate.name, in_line=True)
        self.front = self._read_front()

    def get_moving(self) -> None:
        """For a gate that nobody has come to, since the front was cancelled or has no worker."""
        self.pass_over(self.now - max(NO_SHOW, self.gap))
        self.call_forward(self.front)

    def _read_front(self) -> list[_Waiter]:
        columns = "pk", "called_for", "run", "run__state", "run__reason", "run__due_at"
        rows = self._places.order_by("pk").values_list(*columns)
        front = [_Waiter(*row) for row in rows[: self.front_size]]
        if any(each.has_gone for each in front):
            _take_out(self._places.filter(_GONE))
            front = [_Waiter(*row) for row in rows[: self.front_size]]
        return [each for each in front if not each.has_gone]

    def pass_over(self, called_before: datetime) -> None:
        """They stay due, and ask again when they come."""
        if any(each.was_called(called_before) for each in self.front):
            _take_out(self._places.filter(called_for__lt=called_before).exclude(run__due_at=NEVER))
            self.front = self._read_front()

    def due(self, ahead: int) -> datetime:
        return max(self.next_slot + ahead * self.gap - LEAD, self.now)

    def call_forward(self, waiters: list[_Waiter], behind: int = 0) -> None:
        """One that is still on its way to being parked is called the next time."""
        for ahead, each in enumerate(waiters, behind):
            due = self.due(ahead)
            too_late = each.state == State.WAITING and each.due_at and each.due_at > due + LEAD
            if too_late and _make_due(each.run, due):
                Place.objects.filter(pk=each.place).update(called_for=due)

    def hurry_one(self) -> None:
        """Puts the first that is late at the head of its queue."""
        for each in self.front:
            if each.was_called(self.now) and each.due_at == each.called_for:
                _make_due(each.run, F("created_at"))
                return


class Visit:
    """One run's coming to a line, which it either leaves for the gate or joins."""

    def __init__(self, line: Line, run_id: UUID, own: Place | None) -> None:
        self.line, self.run_id, self.own = line, run_id, own
        called_for = own.called_for if own and own.in_line else None
        # A Resume may have brought it early.
        self.called = called_for is not None and called_for <= line.now + LEAD
        if called_for and self.called:
            line.pass_over(called_for - NO_SHOW)
        line.front = [each for each in line.front if each.run != run_id]
        self.ahead = sum(own is None or each.place < own.pk for each in line.front)

    def patience(self, *, crowded: bool) -> timedelta | None:
        """How far off its slot may be, or None if it is not its turn."""
        line = self.line
        if self.ahead and line.gap > SHORT:
            return None
        if self.called:
            return 2 * SHORT
        if crowded or self.ahead >= line.front_size:
            return BRIEF  # if a slot is that near, those in line are late, and it would go unused
        return max(SHORT - self.ahead * line.gap, BRIEF)

    def leave(self) -> None:
        if self.own:
            Place.objects.filter(pk=self.own.pk).delete()
        self.line.call_forward(self.line.front, behind=1)
        if self.ahead and not self.called:  # so that newcomers get every other slot at most
            self.line.hurry_one()

    def join(self) -> datetime:
        """When it is due again. One that has stood in this line keeps its number."""
        line = self.line
        due = line.due(self.ahead) if self.ahead < line.front_size else None
        Place.objects.filter(run=self.run_id).delete()
        number = self.own.pk if self.own else None
        Place.objects.create(pk=number, rate_id=line.name, run_id=self.run_id, called_for=due)
        line.call_forward(line.front[: self.ahead])
        return due or NEVER


def _take_out(places: QuerySet[Place]) -> None:
    """Each keeps its number, for when it comes back."""
    free = places.select_for_update(skip_locked=True, no_key=True).values("pk")
    Place.objects.filter(pk__in=free).update(in_line=False)


def _make_due(run_id: UUID, due: datetime | F) -> bool:
    parked = Run.objects.filter(pk=run_id, state=State.WAITING, reason=Reason.LIMIT)
    free = parked.select_for_update(skip_locked=True, no_key=True).values("pk")
    return bool(Run.objects.filter(pk__in=free).update(due_at=due))


def _stalled() -> QuerySet[Place]:
    return Place.objects.filter(in_line=True, rate__gate__lt=Now() - LEAD)


def any_stalled() -> Exists:
    return Exists(_stalled())


def move_stalled_lines() -> None:
    for rate in Rate.objects.filter(pk__in=_stalled().values("rate")):
        with transaction.atomic():
            locks.expire_if_idle()
            Line(rate, rate.gap).get_moving()
