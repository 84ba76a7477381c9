"""Runs a claimed attempt to its end, and writes down how it ended."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.db import connections, transaction
from django.db.models import F, Q

from ledger.base import authored, clock, values
from ledger.base.reasons import Reason
from ledger.base.redaction import describe, trace
from ledger.models import MAY_STAND
from runs.engine import sql, step_logs, tracing
from runs.engine.agents import find_agent
from runs.engine.attempt import Attempt
from runs.engine.batches.results import write_result
from runs.engine.batches.steering import spread
from runs.engine.batches.uploads import Upload, note_reading, take_snapshot
from runs.engine.context import RunContext
from runs.engine.endings import Success, Trouble, end
from runs.engine.errors import (
    EngineFailed,
    InvalidInput,
    LeaseLost,
    RangeDone,
    Spread,
    Stop,
    Strayed,
    weightiest,
)
from runs.engine.forks import kept_from_children
from runs.engine.replay import check_all_replayed
from runs.engine.step_call import LEFT_OPEN
from runs.engine.tries import write_try
from runs.engine.waits.admission import admit
from runs.engine.waits.conditions import wake_if_over
from runs.engine.waits.followers import follow_up_on_commit
from runs.engine.watch import Watch
from runs.files import Choices
from runs.logs import get_logger, working_on
from runs.models import Run, Snapshot, Step
from runs.models.states import STATE_FOR, TROUBLED

log = get_logger(__name__)

MakeContext = Callable[[Attempt, int], RunContext]


def execute(claim: sql.Claim, watch: Watch, context: MakeContext = RunContext) -> None:
    """If this raises, the attempt could not write its ending, and its process must not go on."""
    step_logs.install()
    attempt = Attempt(claim, watch)
    with working_on(attempt.about), kept_from_children(attempt), tracing.attempt_span(attempt):
        _see_through(attempt, context)


def _see_through(attempt: Attempt, context: MakeContext) -> None:
    claim, watch = attempt.claim, attempt.watch
    try:
        result_json = _call_agent(attempt, context)
        write_result(attempt, result_json)
        watch.returned(result_json)
    except LeaseLost:
        log.info("The run was taken from attempt %s, which wrote nothing.", claim.attempt)
    except RangeDone:
        attempt.surely(lambda: end(Success(claim, "null")))
    except EngineFailed as failed:
        raise failed.cause from None
    except Stop as stop:
        # Repeating is safe: a commit that stood has ended the attempt, and so lifted its fence.
        attempt.surely(partial(_record_stop, attempt, stop))
    else:
        attempt.surely(lambda: end(Success(claim, result_json)))


def _call_agent(attempt: Attempt, context: MakeContext) -> str:
    claim = attempt.claim
    if claim.may_be_early:
        attempt.surely(lambda: admit(attempt))
    upload = _upload(attempt)

    def call() -> list[Any]:
        agent = find_agent(claim.agent, on_a_worker=True)
        arguments = agent.parameters.arguments(values.decode(claim.input_json))
        if upload is not None and agent.parameters.file:
            arguments[agent.parameters.file] = upload
        # In a list, so that a coroutine is refused as a result, and not awaited.
        return [agent.function(context(attempt, agent.retries), **arguments)]

    attempt.watch.enter_agent()
    try:
        (result,) = authored.call(weightiest, call)
    except (Exception, SystemExit) as error:
        raise attempt.stop or _failure(error) from None
    finally:
        left_open = [
            each for each in connections.all(initialized_only=True) if authored.roll_back(each)
        ]
        attempt.watch.enter_engine()
    if attempt.stop:
        raise attempt.stop
    if attempt.range:
        raise Strayed("it returned")
    if left_open:
        raise Stop(Reason.AGENT_ERROR, f"The agent {LEFT_OPEN}.")
    attempt.surely(lambda: check_all_replayed(attempt))
    try:
        # Unlike a step's value, a result is never replayed, so its JSON form will do.
        return values.encode(
            result.model_dump(mode="json") if hasattr(result, "model_dump") else result
        )
    except values.Unstorable as error:
        raise Stop(Reason.AGENT_ERROR, f"The result's {error}.") from None
    except Exception as error:  # from the model's own serializer
        raise _failure(error) from None


def _failure(error: BaseException) -> Stop:
    """For an error outside any step. Only one that is the agent's own needs its traceback."""
    if isinstance(error, InvalidInput):
        return Stop(error.reason, describe(error))
    if isinstance(error, ImproperlyConfigured):
        return Stop(Reason.NOT_SET_UP, describe(error))
    return Stop(Reason.AGENT_ERROR, describe(error), trace(error))


def _upload(attempt: Attempt) -> Upload | None:
    claim = attempt.claim
    if snapshot_id := claim.snapshot_id:
        return Upload(attempt.surely(lambda: Snapshot.objects.get(pk=snapshot_id)))
    if not claim.file_path:
        return None
    asked = Run.objects.values_list("file_encoding", "file_choices_json", "key")
    encoding, choices, key = attempt.surely(lambda: asked.get(pk=claim.run_id))
    attempt.watch.enter_agent()
    try:
        agent, input = find_agent(claim.agent, on_a_worker=True), values.decode(claim.input_json)
        try:  # first, so that a missing file never hides bad input
            authored.call(weightiest, agent.parameters.arguments, input)
        except (Exception, SystemExit) as error:
            raise _failure(error) from None
        snapshot = take_snapshot(
            Path(claim.file_path),
            claim.file_path,
            attempt.watch.enter_agent,
            encoding=encoding,
            choices=Choices.from_stored(choices),
        )
        try:
            authored.call(weightiest, agent.plan_for, agent.parameters.with_file(input, snapshot))
        except (Exception, SystemExit) as error:
            snapshot.delete()  # so that a resume reads the mended file
            raise _failure(error) from None
    except (InvalidInput, ImproperlyConfigured) as error:
        raise _failure(error) from None
    finally:
        attempt.watch.enter_engine()
    attempt.surely(lambda: _keep_snapshot(attempt, snapshot, has_a_key=bool(key)))
    return Upload(snapshot)


@transaction.atomic
def _keep_snapshot(attempt: Attempt, snapshot: Snapshot, *, has_a_key: bool) -> None:
    """It is safe to repeat."""
    attempt.hold_fence()
    unread = sql.fenced_run(attempt.claim).filter(snapshot=None)
    if unread.update(snapshot=snapshot, records_total=snapshot.count, crashes=0):
        note_reading(attempt.claim.run_id, snapshot, has_a_key=has_a_key)


def _record_stop(attempt: Attempt, stop: Stop) -> None:
    claim = attempt.claim
    with transaction.atomic():
        if sql.lock(claim) is None:
            return
        run, now = Run.objects.get(pk=claim.run_id), clock.now()
        if run.is_spread:  # a commit whose answer was lost has stood
            return
        attempt.usage.save()
        if stop.still_holds and not stop.still_holds():
            stop = Stop(reason=None)
        if stop.step_changes:
            write_step(run, stop.step_name, stop.step_changes)
        if stop.ended_try:
            write_try(run.pk, claim.attempt, stop.ended_try)
        columns = {"traceback": stop.traceback, "record": None, **stop.at_record}
        if stop.reason and STATE_FOR[stop.reason] in TROUBLED:
            end(Trouble(run, stop.reason, stop.error, stop.step_name, columns))
        elif isinstance(stop, Spread) and not run.pause_requested:
            spread(run, stop.step_name, now)
        else:
            columns |= {"error": stop.error, "step_name": stop.step_name, "held_for": stop.held_for}
            if reason := Reason.PAUSED if run.pause_requested else stop.reason:
                run.suspend(reason, now, stop.until or now + stop.delay, **columns)
                wake_if_over(run)  # a waker that came as the agent unwound found it still running
                if run.range_of_id and not run.is_moving:
                    follow_up_on_commit(run.pk)
            else:
                run.enqueue(now, run.created_at if _holds_an_effect(run) else now, **columns)
    if stop.error:
        log.info(
            "%s (%s): %s", run, run.state, stop.error, extra={"about": {"step": stop.step_name}}
        )


def _holds_an_effect(run: Run) -> bool:
    """Such a run keeps its place in the queue, so that started work finishes first."""
    made = Q(saved__gt=0) | Q(entry__state__in=MAY_STAND)
    return run.steps.filter(made, kind=Step.Kind.EFFECT).exists()


def write_step(run: Run, name: str, changes: dict[str, Any]) -> None:
    """For a step that ends a try with no checkpoint. The caller has locked the run."""
    failed = int("tries_spent" in changes)
    if not run.steps.filter(name=name).update(failures=F("failures") + failed, **changes):
        Step.objects.create(run=run, name=name, failures=failed, started_at=clock.now(), **changes)
