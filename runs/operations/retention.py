"""Removes old finished runs, in commits so small that no checkpoint waits long on one.

No entry and no unfinished run is ever removed, nor a run from which a loose end is derived, nor
a child before its parent.
"""

import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

from django.apps import apps
from django.conf import settings
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce

from ledger.base import clock, locks
from ledger.models import UNSETTLED, Entry
from runs.engine.receipts import LET_GO
from runs.models import (
    Alert,
    BulkResume,
    Child,
    Mending,
    Run,
    Schedule,
    Signal,
    Snapshot,
    State,
    Step,
)
from runs.models.history import steps_set_aside
from runs.models.run import first_id_at
from runs.models.states import FINAL
from runs.operations import control
from runs.status.loose_ends import loose_ends

# A copy that no run has taken up by then was a preview, or its worker died.
UNUSED_SNAPSHOT = timedelta(days=1)
SMALL_ROWS, LARGE_ROWS = 500, 20
RUNS_AT_A_TIME, FEW_STEPS, FEW_SIGNALS = 100, 8, 2
EVER = datetime(1970, 1, 1, tzinfo=UTC)

_passes: list[Iterator[int]] = []


def prune_a_little() -> bool:
    """Goes on with its pass, so the runs that are kept are not all read again. False at its end."""
    give_up = time.monotonic() + 0.25
    _passes[:] = _passes or [pruning(settings.CHECKPOINTS_KEEP_DAYS)]
    if not any(time.monotonic() > give_up for _ in _passes[0]):
        _passes.clear()
    return bool(_passes)


def pruning(days: float) -> Iterator[int]:
    """Yields after each commit, with the runs that it removed. 0 days keeps every run."""
    now = clock.now()
    if days:
        cutoff = now - timedelta(days=days)
        Schedule.note_pruning(cutoff)
        yield from _prune_runs(cutoff)
        dismissed = Q(next_try_at=None, sent_at=None, last_seen_at__lt=cutoff)
        yield from _in_batches(
            Alert.objects.filter(Q(sent_at__lt=cutoff) | dismissed, is_open=False)
        )
        for bulk in BulkResume.objects.filter(paced_at__lt=cutoff).exclude(state="running"):
            while ids := list(bulk.runs.values_list("pk", flat=True)[:SMALL_ROWS]):
                bulk.runs.filter(pk__in=ids).update(bulk_resume=None)
                yield 0
            bulk.delete()
            yield 0
    unused = Snapshot.objects.filter(~Exists(Run.objects.filter(snapshot=OuterRef("pk"))))
    for snapshot in unused.filter(created_at__lt=now - UNUSED_SNAPSHOT).only("pk"):
        yield from _in_batches(snapshot.chunks.all(), "end", LARGE_ROWS)
        snapshot.delete()
    if settings.CHECKPOINTS_STANDALONE:  # another project's sessions are its own to clear
        sessions = apps.get_model("sessions", "Session").objects
        yield from _in_batches(sessions.filter(expire_date__lt=now))


def _prune_runs(cutoff: datetime) -> Iterator[int]:
    old = Run.objects.filter(state__in=FINAL, pk__lt=first_id_at(cutoff), changed_at__lt=cutoff)
    ids = old.filter(range_of=None).order_by("pk").values_list("pk", flat=True)
    page = list(ids[:RUNS_AT_A_TIME])
    while page:
        yield from _prune(page)
        page = list(ids.filter(pk__gt=page[-1])[:RUNS_AT_A_TIME])


def _prune(ids: list[UUID]) -> Iterator[int]:
    """Small runs go together in one commit. A large one is emptied first, bit by bit."""
    with transaction.atomic():
        free = _lock_those_that_may_go(ids)
        large = list(Run.objects.filter(_is_large(), pk__in=free).values_list("pk", flat=True))
        # From here their outputs are refused, rather than given in part.
        Run.objects.filter(pk__in=large).update(being_pruned=True)
        removed = _remove(free.difference(large))
    yield removed
    for run_id in large:
        yield from _empty(run_id)
        with transaction.atomic():
            removed = _remove(_lock_those_that_may_go([run_id]))
        yield removed
    if large and (others := [run_id for run_id in ids if run_id not in free]):
        yield from _prune(others)  # their parent may have gone by now


def _lock_those_that_may_go(ids: list[UUID]) -> set[UUID]:
    locks.expire_if_idle()
    wanted = Run.objects.filter(pk__in=ids, follow_up_due=False)
    locked = list(wanted.select_for_update(skip_locked=True).values_list("pk", flat=True))
    # A second statement, so that it sees whatever was committed before the locks were taken.
    free = Run.objects.filter(
        ~Exists(Run.objects.filter(retry_of=OuterRef("pk"))),
        ~Exists(Child.objects.filter(run=OuterRef("pk"))),
        # Without its links, nothing would let these in.
        ~Exists(Child.objects.filter(step__run=OuterRef("pk"), place=Child.Place.HELD)),
        pk__in=locked,
    )
    states = dict(free.values_list("pk", "state"))
    cancelled = [run_id for run_id, state in states.items() if state == State.CANCELLED]
    return states.keys() - {run_id for run_id in cancelled if _is_evidence(run_id)}


def _is_evidence(run_id: UUID) -> bool:
    entries = Entry.objects.filter(pk__in=Step.objects.filter(run=run_id).values("entry"))
    states = set(entries.values_list("state", flat=True).distinct())
    # An undo may yet be called off, and a doubt may yet turn out to have happened.
    return bool(states and (states & {*UNSETTLED, "reversing"} or loose_ends(1, pk__in=entries)))


def _is_large() -> Q:
    steps = Step.objects.filter(run=OuterRef("pk"))
    return Q(
        Exists(steps[FEW_STEPS:])
        | Exists(steps.filter(kind__in=[Step.Kind.SHARDS, Step.Kind.CHILDREN]))
        | Exists(Signal.objects.filter(run=OuterRef("pk"))[FEW_SIGNALS:])
        | Exists(Mending.objects.filter(run=OuterRef("pk")))
    )


def _remove(ids: set[UUID]) -> int:
    """The caller has locked the runs. Their entries come second, as when an undo locks both."""
    if not ids:
        return 0
    # The ledger remembers what their steps can no longer say.
    used = Step.objects.filter(run__in=ids, run__state=State.SUCCEEDED).exclude(LET_GO)
    locked = control.lock_entries(used)
    times = used.filter(entry=OuterRef("pk"), finished_at__isnull=False).order_by("-finished_at")
    later = times.filter(finished_at__gt=Coalesce(OuterRef("relied_on_at"), EVER))
    last = Coalesce(Subquery(later.values("finished_at")[:1]), "relied_on_at")
    for first in range(0, len(locked), SMALL_ROWS):
        Entry.objects.filter(pk__in=locked[first : first + SMALL_ROWS]).update(relied_on_at=last)
    Run.objects.filter(pk__in=ids).only("pk").delete()
    return len(ids)


def _empty(run_id: UUID) -> Iterator[int]:
    """Leaves the steps of its effects, since loose ends are derived from those."""
    for each in list(Run.objects.filter(range_of=run_id).values_list("pk", flat=True)):
        yield from _empty(each)
        with transaction.atomic():
            _remove(_lock_those_that_may_go([each]))
    steps = Step.objects.filter(run=run_id)
    for step in steps.filter(kind=Step.Kind.SHARDS):
        yield from _in_batches(step.outputs.all(), "number", LARGE_ROWS)
        yield from _in_batches(step.rejections.all(), "number")
        yield from _drop_logs(step)
    yield from _in_batches(Child.objects.filter(step__run=run_id))
    yield from _in_batches(Signal.objects.filter(run=run_id), size=LARGE_ROWS)
    yield from _in_batches(steps.filter(entry=None), size=100)
    yield from _in_batches(steps_set_aside(run_id), size=100)


def _drop_logs(batch: Step) -> Iterator[int]:
    """Its checkpoints go with it in one commit, so they are made small first."""
    for first in range(1, batch.saved + 1, SMALL_ROWS):
        some = batch.checkpoints.filter(number__gte=first, number__lt=first + SMALL_ROWS)
        some.exclude(log_json=None).update(log_json=None)
        yield 0


def _in_batches(rows: QuerySet[Any], by: str = "pk", size: int = SMALL_ROWS) -> Iterator[int]:
    while keys := list(rows.order_by(by).values_list(by, flat=True)[:size]):
        rows.filter(**{f"{by}__in": keys}).delete()
        yield 0
