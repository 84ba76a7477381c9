"""The one place where a run succeeds, fails, blocks or is cancelled.

Whatever must follow from an end belongs in `end`, so that no way of ending can miss it.
"""

import re
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

from django.db import transaction
from django.db.models import Exists, F, OuterRef

from ledger.base import clock
from ledger.base.reasons import Reason
from ledger.models import DID_NOT_HAPPEN, UNSETTLED, Entry
from ledger.models import State as EntryState
from ledger.proposals import withdraw_proposal
from runs.engine import ledger_runs, sql, tracing
from runs.engine.batches import steering
from runs.engine.handlers import handler_of, start_handler
from runs.engine.waits.followers import follow_up_on_commit
from runs.models import Event, Risk, Run, State, Step
from runs.models.states import FINAL, STATE_FOR

# What names one subject, address or record: a word with a digit, @ or / in it, but not a status.
_PARTICULAR = re.compile(r"(?<!\S)(?!(?<=answered )[45]\d\d\b)\S*?[\d@/]\S*")
_DECISIONS = (Reason.REFUSED_FOR_GOOD, Reason.TOO_MANY_REJECTS, Reason.HALTED, Reason.OVER_BUDGET)


@dataclass(frozen=True)
class Success:
    claim: sql.Claim
    result_json: str


@dataclass(frozen=True)
class Trouble:
    """A failure or a block. The caller has locked the run, and has written its step."""

    run: Run
    reason: Reason
    error: str
    step_name: str = ""
    columns: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Cancellation:
    """The caller has locked the run."""

    run: Run
    by: str


def end(ending: Success | Trouble | Cancellation) -> None:
    match ending:
        case Success(claim, result_json):
            _succeed(claim, result_json)
            tracing.succeeded(claim)
            return
        case Trouble():
            tracing.stopped(ending.run, _stop_in_trouble(ending))
        case Cancellation(run, by):
            _cancel(run, by)
            tracing.stopped(run, None)
    start_handler(ending.run)
    if ending.run.followed:
        follow_up_on_commit(ending.run.pk)


def _succeed(claim: sql.Claim, result_json: str) -> None:
    """With no handler it is one fenced statement, since nearly every run ends so."""
    handled = not claim.range_of and handler_of(claim.agent)
    with transaction.atomic() if handled else nullcontext():
        if handled and sql.lock(claim) is None:
            return
        followed = sql.succeed(claim, result_json)
        if handled:
            start_handler(Run.objects.get(pk=claim.run_id))
        if followed:
            follow_up_on_commit(claim.run_id)


def _cancel(run: Run, by: str) -> None:
    run.record_end(Reason.CANCELLED, clock.now())
    if run.records_total is not None:
        steering.cancel_ranges(run)
    run.questions.filter(answered_at=None).update(answered_at=run.changed_at)
    used = Entry.objects.filter(pk__in=run.steps.values("entry"))
    # What an admin left standing after an earlier cancel says nothing of this one.
    used.filter(kept=True, state=EntryState.CONFIRMED).update(kept=False, version=F("version") + 1)
    used.update(abandoned=True)
    asked = run.steps.filter(entry=OuterRef("pk"), request_json=OuterRef("proposed_json"))
    still_asked = Step.objects.filter(entry=OuterRef("pk"), request_json=OuterRef("proposed_json"))
    withdrawn = used.filter(Exists(asked), ~Exists(still_asked.exclude(run__state__in=FINAL)))
    for entry in withdrawn.order_by("pk"):
        withdraw_proposal(entry)
    for entry in Entry.objects.filter(steps__run=run, state__in=UNSETTLED):
        ledger_runs.start_check(entry, by)


def _stop_in_trouble(trouble: Trouble) -> Event:
    """The stage and the cause are put in terms that the runs of one outage share."""
    run, error, step_name = trouble.run, trouble.error, trouble.step_name
    step = run.steps.select_related("entry").filter(name=step_name).first() if step_name else None
    entry, now = step.entry if step else None, clock.now()
    cause = error.replace(str(entry), entry.noun) if entry else error
    run.record_end(
        trouble.reason,
        now,
        error=error,
        step_name=step_name,
        stage=entry.noun if entry else _in_general(step_name.partition(":")[0]),
        cause=_in_general(cause),
        risk=None if run.range_of_id else _risk(trouble.reason, entry),
        **trouble.columns,
    )
    return run.events.create(kind=run.state, attempt=run.attempt, detail=error, at=now)


def _in_general(text: str) -> str:
    return " ".join(_PARTICULAR.sub("…", text[:300]).split())[:100]


def _risk(reason: Reason, entry: Entry | None) -> str:
    if STATE_FOR[reason] == State.BLOCKED:
        return Risk.DOUBT
    refused = entry and entry.state == EntryState.REFUSED
    if refused or reason in _DECISIONS:
        return Risk.DECLINED
    unsettled = entry and entry.state not in (*DID_NOT_HAPPEN, EntryState.CONFIRMED)
    return Risk.DOUBT if unsettled else Risk.SAFE
