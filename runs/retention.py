"""Removes old finished runs, in commits so small that no checkpoint waits long on one.

The ledger, unfinished runs, and any run from which a loose end is derived are never touched.
"""

import time
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.contrib.sessions.models import Session
from django.db import IntegrityError, transaction
from django.db.models import Exists, OuterRef, QuerySet

from ledger import clock
from runs.loose_ends import loose_ends
from runs.models import Alert, Recovery, Run, Snapshot, State, Step
from runs.models.run import first_id_at
from runs.models.states import FINAL

# A copy that no run has taken up by then was a preview, or its worker died.
UNUSED_SNAPSHOT = timedelta(days=1)
SMALL_ROWS, LARGE_ROWS = 500, 20


def prune_a_little() -> None:
    give_up = time.monotonic() + 0.25
    for _ in pruning(settings.CHECKPOINTS_KEEP_DAYS):
        if time.monotonic() > give_up:
            return


def pruning(days: float) -> Iterator[int]:
    """Yields after each commit, with the runs that it removed. 0 days keeps every run."""
    now = clock.now()
    if days:
        cutoff = now - timedelta(days=days)
        # Cancelled first: an entry that a succeeded run also used would look left behind.
        for state in (State.CANCELLED, State.SUCCEEDED):
            yield from _prune_runs(state, cutoff)
        yield from _in_batches(Alert.objects.filter(is_open=False, sent_at__lt=cutoff))
        yield from _in_batches(
            Recovery.objects.filter(paced_at__lt=cutoff).exclude(state="running")
        )
    unused = Snapshot.objects.filter(~Exists(Run.objects.filter(snapshot=OuterRef("pk"))))
    for snapshot in unused.filter(created_at__lt=now - UNUSED_SNAPSHOT)[:LARGE_ROWS]:
        yield from _in_batches(snapshot.chunks.all(), "end", LARGE_ROWS)
        snapshot.delete()
    yield from _in_batches(Session.objects.filter(expire_date__lt=now))


def _prune_runs(state: str, cutoff: datetime) -> Iterator[int]:
    assert state in FINAL
    old = Run.objects.filter(state=state, pk__lt=first_id_at(cutoff), changed_at__lt=cutoff)
    old = old.filter(~Exists(Run.objects.filter(retry_of=OuterRef("pk")))).order_by("pk")
    batch = list(old.only("pk")[:LARGE_ROWS])
    while batch:
        last = batch[-1].pk
        for run in batch:
            if not _is_evidence(run, state):
                yield from _prune(run)
        batch = list(old.filter(pk__gt=last).only("pk")[:LARGE_ROWS])


def _is_evidence(run: Run, state: str) -> bool:
    entries = run.steps.exclude(entry=None).values("entry")
    if not entries.exists():
        return False
    others = Step.objects.filter(entry__in=entries).exclude(run__state=State.SUCCEEDED)
    return (state == State.SUCCEEDED and others.exists()) or bool(loose_ends(1, pk__in=entries))


def _prune(run: Run) -> Iterator[int]:
    # From here its outputs are refused, rather than given in part.
    Run.objects.filter(pk=run.pk).update(being_pruned=True)
    for step in run.steps.filter(kind=Step.Kind.SHARDS):
        yield from _in_batches(step.outputs.all(), "number", LARGE_ROWS)
        yield from _in_batches(step.rejections.all(), "number")
    yield from _in_batches(run.steps.filter(entry=None), size=100)
    try:
        with transaction.atomic():  # its steps with entries go with it, or not at all
            run.delete()
    except IntegrityError:  # its rejects have just been run again
        return
    yield 1


def _in_batches(rows: QuerySet[Any], by: str = "pk", size: int = SMALL_ROWS) -> Iterator[int]:
    while keys := list(rows.order_by(by).values_list(by, flat=True)[:size]):
        rows.filter(**{f"{by}__in": keys}).delete()
        yield 0
