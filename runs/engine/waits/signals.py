"""`send_signal` and `run.wait`. Both hold the run's lock, so each signal is read once, in order."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Any
from uuid import UUID

from django.db import connection, transaction
from django.utils.timesince import timesince

from ledger.base import clock, locks, values
from ledger.base.reasons import Reason
from ledger.models import AuditEvent
from runs.engine import sql
from runs.engine.errors import Fatal, InvalidInput, RunIsFinal, Stop, UnknownRun
from runs.engine.step_call import StepCall
from runs.engine.steps import value_or_error
from runs.engine.waits.conditions import wake_if_over
from runs.engine.waits.parking import begin, park, saved_terms
from runs.models import Run, Signal, Wait
from runs.models.run import BULKY

MAX_VALUE_CHARACTERS = 1_000_000
MAX_UNREAD = 10_000


def send_signal(
    run: Run | UUID | str, topic: str, value: Any = None, *, key: str | None = None
) -> bool:
    """Commits with the caller's transaction. False if `key` was a repeat, and nothing was sent."""
    return send_signal_for("", run, topic, value, key=key)


def send_signal_for(
    by: str, run: Run | UUID | str, topic: str, value: Any = None, *, key: str | None = None
) -> bool:
    """`send_signal`, on behalf of a person or a token."""
    run_id, value_json = _id_of(run), _stored(topic, value, key)
    callers_own = connection.in_atomic_block
    with transaction.atomic():
        if not callers_own:  # whose limits are not ours to set
            locks.expire_if_idle()
        found = Run.objects.select_for_update(no_key=True).defer(*BULKY).filter(pk=run_id).first()
        if found is None:
            raise UnknownRun(f"There is no run with the ID {run_id}.", "run")
        if key and found.signals.filter(key=key, key__gt="").exists():  # in its index's words
            return False
        if found.is_final:
            ended = "was cancelled" if found.reason == Reason.CANCELLED else "has succeeded"
            raise RunIsFinal(f"{found} {ended}, so it reads no more signals.", "run")
        if found.signals.filter(read_at=None).count() >= MAX_UNREAD:
            raise InvalidInput(f"{found} has {MAX_UNREAD:,} unread signals, the limit.", "run")
        by = values.storable(by)[:200]
        found.signals.create(
            topic=topic, value_json=value_json, key=key or "", by=by, sent_at=clock.now()
        )
        if by:
            AuditEvent.record(by, f"Sent the signal “{topic}”: {found}", found.get_absolute_url())
        wake_if_over(found)
    return True


def _id_of(run: object) -> UUID:
    try:
        return UUID(str(run.pk if isinstance(run, Run) else run))
    except ValueError:
        hint = " find_run gives None when no run has the key." if run is None else ""
        raise UnknownRun(f"{run!r:.100} is not a run or the ID of one.{hint}", "run") from None


def _stored(topic: str, value: Any, key: str | None) -> str:
    for field, name, most in (("topic", topic, 500), ("key", "-" if key is None else key, 200)):
        try:
            values.check_name(f"The {field}", name, most)
        except ValueError as error:
            raise InvalidInput(f"{error}.", field) from None
    try:
        text = values.encode(value)
    except values.Unstorable as error:
        raise InvalidInput(f"The signal's {error}.", "value") from None
    if len(text) > MAX_VALUE_CHARACTERS:
        raise InvalidInput(
            f"The signal's value is {len(text):,} characters long, and the limit is "
            f"{MAX_VALUE_CHARACTERS:,}.",
            "value",
        )
    return text


def run_wait(
    step_call: StepCall,
    topic: str,
    patience: timedelta | None,
    fallback: Callable[[BaseException], Any] | None,
) -> str:
    step_call.attempt.yield_if_asked()
    take = partial(sql.take_signal, step_call.attempt.claim, topic, step_call.name)
    wait, timed_out = Wait(), False

    def decide(_: sql.Fence) -> str | None:
        nonlocal wait, timed_out
        if (value_json := take()) is None:
            now = clock.now()
            wait = saved_terms(step_call) or begin(step_call, now, patience, topic=topic)
            if wait.topic != topic:  # a deploy has changed it
                wait.topic = topic
                wait.save(update_fields=["topic"])
            timed_out = wait.until is not None and wait.until <= now
        return value_json

    if (saved := step_call.save_if(decide)) is not None:
        return saved
    if not (timed_out and wait.until):
        raise park(step_call, Reason.SIGNAL, wait.until)
    seconds = (wait.until - wait.since).total_seconds()
    within = f"{seconds:g} s" if seconds < 120 else timesince(wait.since, wait.until)
    error = TimeoutError(f"no signal “{topic}” came within {within}".replace("\xa0", " "))
    if fallback is None:
        raise _failure(step_call, error, wait)
    outcome = step_call.overdue() or value_or_error(step_call, lambda: fallback(error))
    step_call.raise_if_stopped()
    if isinstance(outcome, BaseException):
        raise step_call.failure(outcome)
    # A signal that was committed while the fallback ran still wins.
    return step_call.save_if(lambda _: take() or outcome) or outcome


def _failure(step_call: StepCall, error: TimeoutError, wait: Wait) -> Stop:
    run_id = step_call.attempt.claim.run_id

    def still_holds() -> bool:
        if Signal.objects.filter(run=run_id, topic=wait.topic, read_at=None).exists():
            return False
        Wait.objects.filter(pk=wait.pk).delete()  # so that Resume waits anew
        return True

    stop = step_call.failure(Fatal(), Reason.TIMED_OUT, str(error))
    stop.still_holds = still_holds
    return stop
