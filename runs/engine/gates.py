"""A `Limit`'s gate: the time of its next call, by the database's clock. It alone keeps the rate."""

import time
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db import transaction

from ledger.base import clock
from runs.engine import sql
from runs.engine.prepared import execute, turn_to_write
from runs.models.rates import Rate

FOR_EVER = timedelta(days=36_500)

# Every caller needs this row, so it is locked for one statement, which waits for no flush.
_RESERVE = """
UPDATE runs_rate
SET gate = %(gap)s + greatest(
        CASE WHEN gate = %(unused)s THEN gate - gap ELSE gate END, clock_timestamp() + %(notice)s
    ),
    gap = %(gap)s
WHERE name = %(name)s AND gate <= clock_timestamp() + %(notice)s + %(patience)s
RETURNING gate - gap, clock_timestamp(), set_config('synchronous_commit', 'off', true)
"""
_quickest_answer = float("inf")


class Slot(NamedTuple):
    at: datetime
    # By time.monotonic(). They differ when the database's answer was slow to arrive.
    earliest: float
    latest: float


def rate_of(name: str, gap: timedelta) -> Rate:
    found = list(Rate.objects.filter(pk=name))
    if not found:
        found = Rate.objects.bulk_create([Rate(name, clock.now(), gap)], ignore_conflicts=True)
    return found[0]


def reserve(
    name: str,
    gap: timedelta,
    notice: timedelta,
    patience: timedelta = FOR_EVER,
    missed: Slot | None = None,
) -> Slot | None:
    """The next slot after `notice`, or None if that is more than `patience` further off.

    A slot that was `missed` is given back, unless another has been reserved behind it.
    """
    global _quickest_answer
    unused = missed.at + gap if missed else None
    if sql.on_sqlite():
        return _reserve_on_sqlite(name, gap, notice, patience, unused)
    given = {"name": name, "gap": gap, "notice": notice, "patience": patience, "unused": unused}
    with turn_to_write():
        asked = time.monotonic()
        rows = execute(_RESERVE, given)
        answered = time.monotonic()
    _quickest_answer = min(_quickest_answer, answered - asked)
    if not rows:
        return None
    at, now, _ = rows[0]
    wait = (at - now).total_seconds()
    return Slot(at, asked + _quickest_answer + wait, answered + wait)


@transaction.atomic
def _reserve_on_sqlite(
    name: str, gap: timedelta, notice: timedelta, patience: timedelta, unused: datetime | None
) -> Slot | None:
    rate, now, here = Rate.objects.get(pk=name), clock.now(), time.monotonic()
    if rate.gate > now + notice + patience:
        return None
    at = max(rate.gate - rate.gap if rate.gate == unused else rate.gate, now + notice)
    Rate.objects.filter(pk=name).update(gate=at + gap, gap=gap)
    here += (at - now).total_seconds()
    return Slot(at, here, here)
