"""Before its agent is called, a run waits for its time, its place among children, and its turn."""

from collections.abc import Iterator
from datetime import UTC, datetime
from uuid import UUID

from django.db import IntegrityError, transaction

from ledger.base import clock
from ledger.base.reasons import Reason
from runs.engine import sql
from runs.engine.attempt import Attempt
from runs.engine.errors import Stop
from runs.engine.waits.conditions import in_line
from runs.models import Child, Run, Step
from runs.models.run import BULKY, NEVER
from runs.models.states import ENDS

# The place of a run that had the turn, gave it up as it failed, and has been resumed.
FIRST_IN_LINE = datetime(1970, 1, 1, tzinfo=UTC)


@transaction.atomic
def admit(attempt: Attempt) -> None:
    """Raises the stop that parks it, unless it may go on."""
    attempt.hold_fence()
    own = sql.fenced_run(attempt.claim)
    begins_at, turn, has_turn = own.values_list("begins_at", "turn", "has_turn").get()
    if begins_at and begins_at > clock.now():
        raise Stop(Reason.LIMIT if begins_at == NEVER else Reason.SLEEP, until=begins_at)
    if turn is None or has_turn:
        return
    line = in_line(attempt.claim.agent, turn).values_list("pk", flat=True)
    if line.first() != attempt.claim.run_id:
        raise _without_its_turn(attempt.claim, turn)
    try:
        with transaction.atomic():
            own.update(has_turn=True)
    except IntegrityError:  # a unique index lets one run have it, however they race
        raise _without_its_turn(attempt.claim, turn) from None


def _without_its_turn(claim: sql.Claim, turn: str) -> Stop:
    for run in _waiting_for(claim.run_id):
        if run.has_turn and (run.agent, run.turn) == (claim.agent, turn):
            return Stop(
                Reason.AGENT_ERROR,
                f"It needs the turn for {turn!r}, held by {run}, which can't end before this run "
                "does. Cancel one of the two.",
            )
    return Stop(Reason.TURN, until=NEVER)


def _waiting_for(run_id: UUID) -> Iterator[Run]:
    """Its ancestors, and those of any child that is in line for one's turn, and so on."""
    links = Child.objects.filter(step__saved=0).exclude(step__state=Step.State.RELEASED)
    seen, ahead = {run_id}, [links.filter(run=run_id)]
    while ahead:
        parents = Run.objects.filter(pk__in=ahead.pop().values("step__run"))
        for run in parents.exclude(state__in=ENDS).defer(*BULKY):
            if run.pk not in seen:
                seen.add(run.pk)
                yield run
                ahead.append(links.filter(run=run.pk))
                if run.has_turn:
                    ahead.append(links.filter(run__in=in_line(run.agent, run.turn)))
