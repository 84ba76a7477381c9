"""Removes old finished runs, in commits so small that no checkpoint waits long on one.

No entry and no unfinished run is ever removed, nor a run from which a loose end is derived, nor
a child before its parent.
"""

import time
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.apps import apps
from django.conf import settings
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet

from ledger.base import clock, locks
from ledger.models import UNSETTLED, Entry
from runs.engine.receipts import LET_GO
from runs.models import Alert, BulkResume, Child, Run, Schedule, Snapshot, State, Step
from runs.models.run import first_id_at
from runs.models.states import FINAL
from runs.status.loose_ends import loose_ends

# A copy that no run has taken up by then was a preview, or its worker died.
UNUSED_SNAPSHOT = timedelta(days=1)
SMALL_ROWS, LARGE_ROWS = 500, 20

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
    batch = list(ids[:SMALL_ROWS])
    while batch:
        for run_id in batch:
            yield from _prune(run) if (run := _marked(run_id)) else [0]
        batch = list(ids.filter(pk__gt=batch[-1])[:SMALL_ROWS])


@transaction.atomic
def _marked(run_id: UUID) -> Run | None:
    """From here its outputs are refused, rather than given in part. None if it must stay."""
    locks.expire_if_idle()
    runs = Run.objects.select_for_update(no_key=True).only("state", "follow_up_due")
    run = runs.filter(pk=run_id).first()
    if run is None or run.follow_up_due:
        return None
    if run.retries.exists() or run.parents.exists() or _is_evidence(run):
        return None
    if Child.objects.filter(step__run=run, place=Child.Place.HELD).exists():
        return None  # without its links, nothing would let those in
    Run.objects.filter(pk=run_id).update(being_pruned=True)
    return run


def _is_evidence(run: Run) -> bool:
    entries = Entry.objects.filter(pk__in=run.steps.values("entry"))
    if run.state != State.CANCELLED or not entries.exists():
        return False
    # An undo may yet be called off, and a doubt may yet turn out to have happened.
    return entries.filter(state__in=[*UNSETTLED, "reversing"]).exists() or bool(
        loose_ends(1, pk__in=entries)
    )


def _prune(run: Run) -> Iterator[int]:
    for each in run.ranges.only("state"):
        yield from (0 for _ in _prune(each))
    for step in run.steps.filter(kind=Step.Kind.SHARDS):
        yield from _in_batches(step.outputs.all(), "number", LARGE_ROWS)
        yield from _in_batches(step.rejections.all(), "number")
        yield from _drop_logs(step)
    yield from _in_batches(Child.objects.filter(step__run=run))
    yield from _in_batches(run.signals.all(), size=LARGE_ROWS)
    yield from _in_batches(run.steps.filter(entry=None), size=100)
    yield from _in_batches(Step.objects.filter(mending__run=run), size=100)
    with transaction.atomic():  # the ledger remembers what its steps can no longer say
        # The run first and its entries second, as an undo locks them, or the two could deadlock.
        locks.expire_if_idle()
        list(Run.objects.filter(pk=run.pk).select_for_update().values("pk"))
        if run.parents.exists():  # a parent has asked for its key meanwhile, and needs its result
            return
        used = run.steps.exclude(LET_GO).values_list("entry", "finished_at")
        for entry_id, at in used if run.state == State.SUCCEEDED else ():
            unless_later = Entry.objects.filter(pk=entry_id).exclude(
                relied_on_at__gt=at or clock.now()
            )
            unless_later.update(relied_on_at=at)
        run.delete()
    yield 1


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
