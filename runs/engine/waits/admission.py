"""Before its agent is called, a run waits for its time, its place among children, and its turn."""

from datetime import UTC, datetime

from django.db import IntegrityError, transaction

from ledger.base import clock
from ledger.base.reasons import Reason
from runs.engine import sql
from runs.engine.attempt import Attempt
from runs.engine.errors import Stop
from runs.engine.waits.conditions import in_line
from runs.models.run import NEVER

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
        raise Stop(Reason.TURN, until=NEVER)
    try:
        own.update(has_turn=True)
    except IntegrityError:  # a unique index lets one run have it, however they race
        raise Stop(Reason.TURN, until=NEVER) from None
