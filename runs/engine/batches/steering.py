"""How a run follows its batch's ranges, and they follow it.

While they work, the run is spread: it is running, with no worker and a lease that never ends. They
move only then, and are set going only under its lock. A run is locked before its ranges, so a range
never waits for its run's row.
"""

from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import F, QuerySet, Sum

from ledger.base import clock, values
from ledger.base.outages import after_commit
from ledger.base.reasons import Reason
from runs.engine import sql
from runs.engine.waits.conditions import locked_or_none
from runs.models import Event, Run, State, Step
from runs.models.history import SPREAD
from runs.models.run import BULKY, NEVER
from runs.models.states import DUE, FINAL, REASONS, STOPPED, TROUBLED

MOST_STRAYS = 5
# A range gathers these in its own row, and hands them over when it can.
_SPENT = ("turns", "tool_calls", "tokens_in", "tokens_out", "work_seconds")
_GATHERED = ("records_done", "records_rejected", "records_total", *_SPENT)


def ranges_of(batch_id: int) -> QuerySet[Run]:
    return Run.objects.filter(range__batch=batch_id).defer(*BULKY).order_by("range__number")


def totals_of(ranges: QuerySet[Run]) -> dict[str, int]:
    sums = ranges.aggregate(
        done=Sum(F("records_done") - F("records_rejected")),
        rejected=Sum("records_rejected"),
        total=Sum("records_total"),
    )
    return {name: int(count) for name, count in sums.items()}


def spread(run: Run, step_name: str, now: datetime) -> None:
    """Ends a locked run's attempt, and sets that batch's unfinished ranges going."""
    batch = run.steps.get(name=step_name)
    run.steps.filter(pk=batch.pk).update(state=Step.State.STARTED, error="")
    Run.objects.filter(pk=run.pk).update(
        worker="", lease_until=NEVER, step_name=step_name, record=None, crashes=0
    )
    ranges = ranges_of(batch.pk)
    _go_on_in_order(_locked(ranges), run, now)
    _gather(run.pk, batch.pk, [])
    # Any that was still moving may have come to rest before this commit.
    after_commit(lambda: look_again(run.pk))


def report(claim: sql.Claim, batch_id: int) -> None:
    """In a shard's commit. If the run's row is locked, a later shard or `steer` makes up for it."""
    free = Run.objects.select_for_update(skip_locked=True, no_key=True)
    if list(free.filter(pk=claim.whole_id).values_list("pk")):
        _gather(claim.whole_id, batch_id, [claim.run_id])


def spread_runs() -> QuerySet[Run]:
    return Run.objects.filter(state=State.RUNNING, lease_until=NEVER)


@transaction.atomic
def look_again(run_id: UUID) -> None:
    if run := locked_or_none(run_id):
        steer(run)


def steer(run: Run) -> None:
    """For a locked run, once it or one of its ranges has changed. It is safe to repeat."""
    if not run.is_spread:
        return
    batch, now = run.steps.get(name=run.step_name), clock.now()
    ranges = ranges_of(batch.pk)
    if run.pause_requested or ranges.filter(state__in=TROUBLED).exists():
        for each in _locked(ranges.filter(pause_requested=False)):
            _stand_down(each, now)
    else:
        held = ranges.filter(pause_requested=True) | ranges.filter(state=State.PAUSED)
        # One that has failed just now will say so itself.
        _go_on_in_order([each for each in _locked(held) if each.state not in TROUBLED], run, now)
    if not any(each.is_moving for each in ranges):
        _gather(run.pk, batch.pk, [each.pk for each in ranges])
        run.refresh_from_db(fields=_GATHERED)
        _come_to_rest(run, batch, now)


def cancel_ranges(run: Run) -> None:
    """In the commit that cancels the run, so that none saves another shard."""
    if not (ids := list(run.ranges.values_list("pk", flat=True))):
        return
    Run.objects.filter(pk__in=[each.pk for each in _locked(run.ranges.all())]).update(
        state=State.CANCELLED,
        reason=Reason.CANCELLED,
        due_at=None,
        worker="",
        lease_until=None,
        pause_requested=False,
        changed_at=run.changed_at,
    )
    last = run.steps.filter(kind=Step.Kind.SHARDS).latest("pk")
    if last.ranges.exists():
        _gather(run.pk, last.pk, ids)
        run.refresh_from_db(fields=_GATHERED)


def _locked(ranges: QuerySet[Run]) -> list[Run]:
    unfinished = Run.objects.filter(pk__in=ranges.values("pk")).exclude(state__in=FINAL)
    return list(unfinished.select_for_update(no_key=True).defer(*BULKY).order_by("pk"))


def _stand_down(own: Run, now: datetime) -> None:
    if own.state in DUE:
        own.suspend(Reason.PAUSED, now)
    elif own.state == State.RUNNING:
        Run.objects.filter(pk=own.pk).update(pause_requested=True)


def _go_on_in_order(ranges: list[Run], whole: Run, now: datetime) -> None:
    """Each is due a moment before the next, so too few workers take them in the source's order."""
    for at, each in enumerate(ranges):
        _go_on(each, whole, now, due_at=now - timedelta(microseconds=len(ranges) - at))


def _go_on(own: Run, whole: Run, now: datetime, due_at: datetime) -> None:
    """As a person's Resume would."""
    if own.state not in STOPPED:
        Run.objects.filter(pk=own.pk).update(pause_requested=False)
        return
    own.steps.update(tries_spent=0, waits_spent=0)
    own.steps.filter(state=Step.State.OVERDUE).update(state=Step.State.FAILED)
    own.events.create(kind=Event.Kind.RESUMED, attempt=own.attempt, at=now)
    anew = {"crashes": 0, "error": "", "traceback": "", "record": None}
    limits = {name: getattr(whole, name) for name in ("max_rejected_percent", "token_budget")}
    own.enqueue(now, due_at, **limits, **anew)


def _gather(whole_id: UUID, batch_id: int, spenders: list[UUID]) -> None:
    """The caller has locked the run, and nothing else can write to those ranges."""
    totals, spending = totals_of(ranges_of(batch_id)), Run.objects.filter(pk__in=spenders)
    spent = spending.aggregate(**{f"all_{name}": Sum(name) for name in _SPENT})
    spending.update(**dict.fromkeys(_SPENT, 0))
    Run.objects.filter(pk=whole_id).update(
        records_done=totals["done"] + totals["rejected"],
        records_rejected=totals["rejected"],
        records_total=totals["total"],
        **{name: F(name) + (spent[f"all_{name}"] or 0) for name in _SPENT},
    )


def _come_to_rest(run: Run, batch: Step, now: datetime) -> None:
    ranges = ranges_of(batch.pk)
    strayed = batch.ranges.filter(run__state=State.BLOCKED)
    failed = ranges.filter(state=State.FAILED).first()
    if failed and failed.reason not in REASONS[State.FAILED]:
        error = "A worker of an older release took one of its ranges. Stop that worker, and resume"
        _fail(run, batch, Reason.NOT_SET_UP, error, {})
    elif failed:
        about = ("traceback", "record", "record_json", "record_key")
        columns = {name: getattr(failed, name) for name in about}
        _fail(run, batch, Reason(failed.reason), failed.error, columns)
    elif lost := strayed.filter(strays__gte=MOST_STRAYS - 1).first():
        batch.ranges.update(strays=0)
        error = (
            f"The agent keeps taking another path when a range replays it: {lost.run.error}. "
            "Give every worker the same code, and move whatever varies into a step"
        )
        _fail(run, batch, Reason.AGENT_ERROR, error, {})
    elif run.pause_requested:
        run.suspend(Reason.PAUSED, now)
    else:  # it goes on past the batch, or does what a deploy has put before it
        strayed.update(strays=F("strays") + 1)
        run.enqueue(now, run.created_at)
        run.attempts.filter(number=run.attempt).update(reason=SPREAD)


def _fail(run: Run, batch: Step, reason: Reason, error: str, columns: dict[str, Any]) -> None:
    from runs.engine.endings import Trouble, end  # which imports this module, for Cancel

    if reason == Reason.TOO_MANY_REJECTS:  # Resume excuses the totals of this checkpoint
        state = batch.checkpoints.get(number=batch.saved).value
        state["excused"] = totals_of(ranges_of(batch.pk))
        batch.refusal_seen = batch.saved = batch.saved + 1
        batch.checkpoints.create(
            number=batch.saved, value_json=values.encode(state), created_at=clock.now()
        )
    batch.state, batch.error, batch.failures = Step.State.FAILED, error, batch.failures + 1
    batch.save()
    end(Trouble(run, reason, error, batch.name, columns))
