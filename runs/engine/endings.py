"""Failing or blocking a run, with its cause put in terms that the runs of one outage share."""

import re
from typing import Any

from ledger.base import clock
from ledger.models import DID_NOT_HAPPEN
from ledger.models import State as EntryState
from runs.models import Risk, Run, State, Step

# Whatever names one order, address or record: a word with a digit, @ or / in it, but not a status.
_PARTICULAR = re.compile(r"(?<!\S)(?!(?<=answered )[45]\d\d\b)\S*?[\d@/]\S*")


def stop_in_trouble(run: Run, state: str, error: str, step_name: str = "", **also: Any) -> None:
    """The caller has locked the run, and has written its step."""
    step = run.steps.select_related("entry").filter(name=step_name).first() if step_name else None
    entry, now = step.entry if step else None, clock.now()
    cause = error.replace(str(entry), entry.noun) if entry else error
    run.move(
        state,
        now,
        error=error,
        step_name=step_name,
        stage=entry.noun if entry else _in_general(step_name.partition(":")[0]),
        cause=_in_general(cause),
        risk=_risk(state, step),
        **also,
    )
    run.events.create(kind=state, attempt=run.attempt, detail=error, at=now)


def _in_general(text: str) -> str:
    return " ".join(_PARTICULAR.sub("…", text[:300]).split())[:100]


def _risk(state: str, step: Step | None) -> str:
    entry = step.entry if step else None
    if state == State.BLOCKED:
        return Risk.DOUBT
    if entry and entry.state == EntryState.REFUSED:
        return Risk.DECLINED
    if step and step.saved and step.kind == Step.Kind.SHARDS and step.refusal_seen == step.saved:
        return Risk.DECLINED  # its rejects stopped it
    if step and step.kind == Step.Kind.STEP and step.refusal_seen:
        return Risk.DECLINED  # the agent halted
    unsettled = entry and entry.state not in (*DID_NOT_HAPPEN, EntryState.CONFIRMED)
    return Risk.DOUBT if unsettled else Risk.SAFE
