"""A `Limit`'s gate, and the line of runs that are parked behind it.

The gate is the time of the next call, and only it keeps the rate. It is reserved a moment ahead
at most. The line decides who comes next: only its front is due, and whoever passes the gate calls
more forward. So a long line costs nothing while it waits, and one that was stalled makes no herd.

Locks are taken on the caller's own run and then on the rate. Another run's is never waited for.
"""

from dataclasses import dataclass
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
from runs.models.states import MOVING

# A wait this long costs a thread. One that was called forward may wait twice as long.
SHORT = timedelta(seconds=1.1)
# A wait this long is cheaper than parking, even if other runs need the worker.
BRIEF = timedelta(seconds=0.025)
# A run is due this long before its call, to be claimed and replayed.
LEAD = timedelta(seconds=0.15)
# The front of a line is the runs whose calls fall within this, between 2 and 100 of them.
FRONT = timedelta(seconds=1.5)
# One that has not come this long after its time may have no worker, and is passed over.
NO_SHOW = timedelta(seconds=2)

_GONE = ~Q(run__state__in=MOVING) | (Q(run__state=State.WAITING) & ~Q(run__reason=Reason.LIMIT))


class Parked(NamedTuple):
    until: datetime


class _Waiter(NamedTuple):
    place: int
    called_for: datetime | None
    run: UUID
    state: str
    reason: str
    due_at: datetime | None


@dataclass
class Line:
    """Its rate is locked until the transaction ends."""

    rate: Rate
    now: datetime

    @classmethod
    def locked(cls, name: str) -> "Line":
        rates = Rate.objects.select_for_update(no_key=True).filter(pk=name)
        if not (found := list(rates)):
            Rate.objects.bulk_create([Rate(name, clock.now(), timedelta())], ignore_conflicts=True)
            found = list(rates.all())
        return cls(found[0], clock.now())

    @property
    def next_slot(self) -> datetime:
        return max(self.rate.gate, self.now)

    def reserve(self, not_before: datetime | None = None) -> datetime:
        slot = max(self.next_slot, not_before or self.now)
        self.rate.gate = slot + self.rate.gap
        self.rate.save(update_fields=["gate", "gap"], force_update=True)
        return slot

    def ask(self, run_id: UUID, *, may_be_in_line: bool, crowded: bool) -> datetime | Parked:
        """The time of this run's call, or else when it is due again."""
        own = self._places().filter(run=run_id).first() if may_be_in_line else None
        front, wait = self._front(), self.next_slot - self.now
        called_for = own.called_for if own and own.in_line else None
        if called_for and called_for > self.now + LEAD:  # a Resume has brought it early
            called_for = None
        if called_for and any(_is_called(each, before=called_for - NO_SHOW) for each in front):
            front = self._pass_over(called_for - NO_SHOW)
        ahead = sum(own is None or each.place < own.pk for each in front)
        # Those in line are late, so their slot would go unused. They can soon have another.
        fills_a_gap = bool(ahead) and wait <= BRIEF and self.rate.gap <= SHORT
        if called_for:
            passes = wait <= 2 * SHORT and (not ahead or self.rate.gap <= SHORT)
        else:
            behind_them = wait + ahead * self.rate.gap
            patience = BRIEF if crowded else SHORT
            passes = fills_a_gap or (ahead < self._front_size and behind_them <= patience)
        others = [each for each in front if each.run != run_id]
        if not passes:
            return self._join(run_id, own, ahead, others)
        slot = self.reserve()
        if own:
            own.delete()
        self._call_forward(others)
        if fills_a_gap:
            self._hurry(others)
        return slot

    def get_moving(self) -> None:
        """For a gate that nobody has come to, since the front was cancelled or has no worker."""
        self._call_forward(self._pass_over(self.now - max(NO_SHOW, self.rate.gap)))

    @property
    def _front_size(self) -> int:
        return min(max(ceil(FRONT / self.rate.gap), 2), 100)

    def _places(self) -> QuerySet[Place]:
        return Place.objects.filter(rate=self.rate)

    def _front(self) -> list[_Waiter]:
        """One that has left the line keeps its number, in case it is resumed."""
        line = self._places().filter(in_line=True)
        columns = "pk", "called_for", "run", "run__state", "run__reason", "run__due_at"
        rows = line.order_by("pk").values_list(*columns)
        while True:
            front = [_Waiter(*row) for row in rows[: self._front_size]]
            if not any(map(_has_gone, front)):
                return front
            line.filter(_GONE).update(in_line=False)

    def _pass_over(self, called_before: datetime) -> list[_Waiter]:
        """They stay due, and ask again when they come."""
        late = self._places().filter(in_line=True, called_for__lt=called_before)
        late.exclude(run__due_at=NEVER).update(in_line=False)
        return self._front()

    def _due(self, ahead: int) -> datetime:
        return self.next_slot + ahead * self.rate.gap - LEAD

    def _join(self, run_id: UUID, own: Place | None, ahead: int, others: list[_Waiter]) -> Parked:
        due = max(self._due(ahead), self.now) if ahead < self._front_size else None
        if own is None:
            Place.objects.filter(run=run_id).delete()  # a run stands in one line
            Place.objects.create(rate=self.rate, run_id=run_id, called_for=due)
        else:
            Place.objects.filter(pk=own.pk).update(called_for=due, in_line=True)
        self._call_forward(others[:ahead])
        return Parked(due or NEVER)

    def _call_forward(self, front: list[_Waiter]) -> None:
        """One that is still on its way to being parked is called the next time."""
        for ahead, each in enumerate(front):
            due = max(self._due(ahead), self.now)
            too_late = each.state == State.WAITING and each.due_at and each.due_at > due + LEAD
            if too_late and _make_due(each.run, due):
                Place.objects.filter(pk=each.place).update(called_for=due)

    def _hurry(self, front: list[_Waiter]) -> None:
        """For each slot that a newcomer takes, a run in line goes to the head of the queue."""
        for each in front:
            late = _is_called(each, before=self.now)
            if late and each.state == State.WAITING and each.due_at == each.called_for:
                _make_due(each.run, F("created_at"))
                return


def _is_called(each: _Waiter, before: datetime) -> bool:
    return each.called_for is not None and each.called_for < before


def _has_gone(each: _Waiter) -> bool:
    return each.state not in MOVING or (each.state == State.WAITING and each.reason != Reason.LIMIT)


def _make_due(run_id: UUID, due: datetime | F) -> bool:
    parked = Run.objects.filter(pk=run_id, state=State.WAITING, reason=Reason.LIMIT)
    free = parked.select_for_update(skip_locked=True, no_key=True).values("pk")
    return bool(Run.objects.filter(pk__in=free).update(due_at=due))


def _stalled() -> QuerySet[Place]:
    return Place.objects.filter(in_line=True, rate__gate__lt=Now() - 2 * LEAD)


def any_stalled() -> Exists:
    return Exists(_stalled())


def move_stalled_lines() -> None:
    for name in list(_stalled().values_list("rate", flat=True).distinct()):
        with transaction.atomic():
            locks.expire_if_idle()
            Line.locked(name).get_moving()
