"""A parent's Pause and Resume, as they reach its own children and theirs.

They commit with the parent's own change, in statements of bounded size, parents first.
"""

from collections.abc import Callable, Iterator
from uuid import UUID

from django.db.models import F, Q, QuerySet

from ledger.base import clock
from ledger.base.reasons import Reason
from ledger.base.values import storable
from runs.engine.batches.steering import steer
from runs.models import Child, Event, Run, State
from runs.models.run import NEVER
from runs.models.states import DUE, FINAL
from runs.operations.waking import BATCH


def pause_children(run: Run, by: str) -> None:
    def pause(runs: QuerySet[Run]) -> None:
        runs.exclude(state__in=DUE).update(pause_requested=True, paused_with_parent=True)
        runs.filter(state__in=DUE).update(
            state=State.PAUSED,
            reason=Reason.PAUSED,
            due_at=None,
            held_for="",
            changed_at=clock.now(),
            paused_with_parent=True,
            follow_up_due=Q(follow_up_due=True) | Q(turn__isnull=False),
        )

    going = Q(pause_requested=False) & ~Q(state__in=[State.PAUSED, *FINAL])
    _descend(run, going, pause, Event.Kind.PAUSED, by)


def resume_children(run: Run, by: str) -> None:
    """One that had failed stays failed, and one that was paused by itself stays paused."""

    def resume(runs: QuerySet[Run]) -> None:
        runs.update(pause_requested=False, paused_with_parent=None)
        paused, now = runs.filter(state=State.PAUSED), clock.now()
        paused.filter(begins_at=NEVER).update(
            state=State.WAITING, reason=Reason.LIMIT, due_at=NEVER, changed_at=now
        )
        paused.update(state=State.QUEUED, reason="", due_at=F("created_at"), changed_at=now)

    held = Q(paused_with_parent=True) & ~Q(state__in=FINAL)
    _descend(run, held, resume, Event.Kind.RESUMED, by)


def unfinished_children(*parents: UUID) -> QuerySet[Child]:
    """Their own, and not those that they only wait for."""
    links = Child.objects.filter(step__run__in=parents, place__isnull=False, own=True)
    return links.exclude(run__state__in=FINAL)


def with_its_parent(by: str) -> str:
    return f"{storable(by)[:180]} (with its parent)"


def _descend(
    run: Run, which: Q, change: Callable[[QuerySet[Run]], None], kind: str, by: str
) -> None:
    level, by = [run.pk], with_its_parent(by)
    while level:
        links = (
            unfinished_children(*some).values_list("run", flat=True) for some in _batches(level)
        )
        children, level = sorted(pk for some in links for pk in some), []
        for some in _batches(children):
            runs = Run.objects.filter(which, pk__in=some).select_for_update(no_key=True)
            attempts, now = dict(runs.order_by("pk").values_list("pk", "attempt")), clock.now()
            change(Run.objects.filter(pk__in=attempts))
            for spread in Run.objects.filter(pk__in=attempts, lease_until=NEVER).order_by("pk"):
                steer(spread)
            Event.objects.bulk_create(
                Event(run_id=pk, kind=kind, attempt=attempt, by=by, at=now)
                for pk, attempt in attempts.items()
            )
            level += attempts


def _batches(ids: list[UUID]) -> Iterator[list[UUID]]:
    return (ids[first : first + BATCH] for first in range(0, len(ids), BATCH))
