"""What ends each kind of wait. A run that parks, a waker and the sweep all ask it here.

A waker commits its fact, or writes it under the run's lock, and then looks at the run under that
lock. A run looks at the facts under the same lock as it parks. So one of the two sees the other.
"""

from collections.abc import Callable, Collection
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery

from ledger.base import clock, locks
from ledger.base.reasons import Reason
from ledger.models import State as EntryState
from runs.engine import sql
from runs.models import Child, Question, Run, Signal, State, Step, Wait
from runs.models.run import BULKY
from runs.models.states import FINAL, MOVING, TROUBLED


def holding_back(**links: Any) -> QuerySet[Child]:
    """The children that their parent still waits for."""
    # With joins, a planner that has not yet heard of the new children would read every run.
    state = Subquery(Run.objects.filter(pk=OuterRef("run")).values("state"))
    for_stopped = Subquery(Wait.objects.filter(pk=OuterRef("step")).values("for_stopped"))
    unfinished = Child.objects.filter(place__isnull=False, **links)
    return unfinished.alias(state=state, for_stopped=for_stopped).filter(
        ~Q(state__in=FINAL), Q(for_stopped=True) | ~Q(state__in=TROUBLED)
    )


def any_being_cancelled(run_ids: Collection[UUID]) -> bool:
    """Whether an ancestor's Cancel, which goes on in batches, has yet to reach one of these."""
    while run_ids:
        links = Child.objects.filter(run__in=run_ids, own=True)
        parents = dict(links.values_list("step__run", "step__run__state"))
        if State.CANCELLED in parents.values():
            return True
        run_ids = [pk for pk, state in parents.items() if state not in FINAL]
    return False


def in_line(agent: Any, turn: Any) -> QuerySet[Run]:
    """The first comes first. One that is paused lets the others pass, unless it has the turn."""
    runs = Run.objects.filter(agent=agent, turn=turn, begins_at__isnull=False, state__in=MOVING)
    return runs.order_by("begins_at", "pk")


def _signal_has_come() -> Q:
    wait = Wait.objects.filter(
        step__run=OuterRef(OuterRef("pk")),
        step__name=OuterRef(OuterRef("step_name")),
        topic=OuterRef("topic"),
    )
    return Q(Exists(Signal.objects.filter(Exists(wait), run=OuterRef("pk"), read_at=None)))


def _question_is_answered() -> Q:
    asked = Question.objects.filter(step__run=OuterRef("pk"), step__name=OuterRef("step_name"))
    return Q(~Exists(asked.filter(answered_at=None)))


def _children_have_ended() -> Q:
    return Q(~Exists(holding_back(step__run=OuterRef("pk"), step__name=OuterRef("step_name"))))


def _turn_has_come() -> Q:
    agent, turn = OuterRef("agent"), OuterRef("turn")
    holder = Run.objects.filter(agent=agent, turn=turn, has_turn=True)
    return Q(~Exists(holder), pk=in_line(agent, turn).values("pk")[:1])


def _place_is_free() -> Q:
    """For a child that `concurrency` held back. A wait for a `Limit` has a step, and a time."""
    return Q(
        ~Exists(Child.objects.filter(run=OuterRef("pk"), place=Child.Place.HELD)), step_name=""
    )


def _entry_is_confirmed() -> Q:
    """A held run then has nothing to send. The end of the hold itself has a sweep of its own."""
    held_at = Step.objects.filter(run=OuterRef("pk"), name=OuterRef("step_name"))
    return Q(Exists(held_at.filter(entry__state=EntryState.CONFIRMED)))


# Of a run that waits for that reason. The other waits end at a time.
ENDS_WHEN: dict[str, Callable[[], Q]] = {
    Reason.SIGNAL: _signal_has_come,
    Reason.QUESTION: _question_is_answered,
    Reason.CHILDREN: _children_have_ended,
    Reason.TURN: _turn_has_come,
    Reason.LIMIT: _place_is_free,
    Reason.HOLD: _entry_is_confirmed,
}
_IF_OVER = {
    reason: lambda run, ends=ends: run.filter(ends()).values("pk")
    for reason, ends in ENDS_WHEN.items()
}


def done_waiting(reason: Reason) -> QuerySet[Run]:
    """The runs whose wait is over, and that no worker has taken up yet."""
    return Run.objects.filter(ENDS_WHEN[reason](), state=State.WAITING, reason=reason)


def wake_if_over(run: Run) -> bool:
    """For a locked run. It keeps its place, ahead of the runs that were started after it."""
    if run.state != State.WAITING or run.reason not in ENDS_WHEN:
        return False
    if over := bool(sql.about_run(_IF_OVER[run.reason], run.pk)):
        run.enqueue(clock.now(), run.created_at)
    return over


@transaction.atomic
def look_again(run_id: UUID) -> bool:
    """Whether it had to be woken."""
    run = locked_or_none(run_id)
    return run is not None and wake_if_over(run)


def locked_or_none(run_id: UUID) -> Run | None:
    locks.expire_if_idle()
    return Run.objects.select_for_update(no_key=True).defer(*BULKY).filter(pk=run_id).first()
