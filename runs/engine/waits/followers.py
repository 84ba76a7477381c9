"""Tells a run's parents, and the next in line for its turn, that it has stopped.

A parent is always locked before its children, so a run's own end can't lock its parent. It is done
just after that commit instead, and again by a periodic job for each run with `follow_up_due`.
"""

from collections import defaultdict
from collections.abc import Collection
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import OuterRef, QuerySet, Subquery

from ledger.base import clock
from ledger.base.outages import after_commit
from ledger.base.reasons import Reason
from runs.engine import sql
from runs.engine.batches import steering
from runs.engine.waits.conditions import (
    holding_back,
    in_line,
    locked_or_none,
    look_again,
    wake_if_over,
)
from runs.models import Child, Run, State, Wait
from runs.models.states import FINAL, TROUBLED

Place = Child.Place
BATCH = 500


def follow_up_on_commit(run_id: UUID) -> None:
    after_commit(lambda: _follow_up_one(run_id))


def _follow_up_one(run_id: UUID) -> None:
    """Of thousands of children, only the last to commit has to lock the parent."""
    rows = sql.about_run(_followers, run_id)
    for _, _, step_id, concurrency, another, whole_id in rows:
        if whole_id:
            steering.look_again(UUID(str(whole_id)))
        if step_id and (concurrency or not another):
            _attend(step_id, [run_id])
    if rows and rows[0][1] is not None:
        _pass_turn(*rows[0][:2])


def _followers(run: QuerySet[Run]) -> QuerySet[Any, Any]:
    """A row for each parent. Its last children are the likeliest to hold it back still."""
    step = OuterRef("parents__step")
    concurrency = Wait.objects.filter(pk=step).values("concurrency")
    # Any number of those that have stopped may hold nothing back, so they are not read.
    not_stopped = holding_back(step=step, place__lt=Place.STOPPED)
    another = not_stopped.order_by("-place", "-number").values("pk")[:1]
    return run.values_list(
        "agent", "turn", "parents__step", Subquery(concurrency), Subquery(another), "range_of"
    )


def follow_up(run_ids: Collection[UUID]) -> None:
    """It is safe to repeat."""
    by_step = defaultdict(list)
    for step_id, run_id in Child.objects.filter(run__in=run_ids).values_list("step", "run"):
        by_step[step_id].append(run_id)
    for step_id, children in by_step.items():
        _attend(step_id, children)
    ranges = Run.objects.filter(pk__in=run_ids, range_of__isnull=False)
    for whole_id in set(ranges.values_list("range_of", flat=True)):
        steering.look_again(whole_id)
    taking_turns = Run.objects.filter(pk__in=run_ids, turn__isnull=False)
    for agent, turn in set(taking_turns.values_list("agent", "turn")):
        _pass_turn(agent, turn)


def _pass_turn(agent: str, turn: str | None) -> None:
    """If the first in line leaves it meanwhile, that run's own follow-up goes on to the next."""
    if first := in_line(agent, turn).values_list("pk", flat=True).first():
        look_again(first)


@transaction.atomic
def _attend(step_id: int, run_ids: list[UUID]) -> None:
    wait = Wait.objects.select_related("step").filter(pk=step_id).first()
    parent = locked_or_none(wait.step.run_id) if wait and wait.step.run_id else None
    if wait is None or parent is None:  # it was pruned
        return
    # Found by run alone, or the database may read every child of the step.
    links = Child.objects.filter(run__in=run_ids).values_list("pk", "step", "place", "run__state")
    own = [(pk, place, state) for pk, step, place, state in links if step == step_id and place]
    final = [pk for pk, _, state in own if state in FINAL]
    stopped = [pk for pk, place, state in own if state in TROUBLED and place != Place.STOPPED]
    Child.objects.filter(pk__in=final).update(place=None)
    Child.objects.filter(pk__in=stopped).update(place=Place.STOPPED)
    # A parent can succeed before its children, if an admin has released their step.
    if wait.concurrency and parent.state != State.CANCELLED:
        _let_in(step_id, wait.concurrency)
    wake_if_over(parent)


def _let_in(step_id: int, concurrency: int) -> None:
    links = Child.objects.filter(step=step_id, place__isnull=False)
    room = concurrency - links.filter(place=Place.GOING, own=True).count()
    coming = links.filter(place=Place.HELD).order_by("number").values_list("pk", "run")
    if found := dict(coming[: min(max(room, 0), BATCH)]):
        give_places(found)


def give_places(found: dict[int, UUID]) -> None:
    """To held children, given as each one's link and run."""
    Child.objects.filter(pk__in=found).update(place=Place.GOING)
    now, runs = clock.now(), Run.objects.filter(pk__in=found.values())
    # The first takes each run's lock, so the second sees one that was parking just then.
    runs.filter(begins_at__isnull=False).update(begins_at=now)
    parked = runs.filter(state=State.WAITING, reason=Reason.LIMIT, step_name="")
    parked.update(state=State.QUEUED, reason="", due_at=now, changed_at=now)
