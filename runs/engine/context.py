"""The `run` that an agent receives."""

from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Any, TypeVar

from django.conf import settings

from ledger.actions import Action
from ledger.base import authored, values
from ledger.base.clock import Duration, span
from ledger.base.reasons import Reason
from ledger.base.redaction import describe
from runs.engine.agents import check_retries
from runs.engine.attempt import Attempt, StepCall
from runs.engine.batches.shards import Batch, Totals
from runs.engine.batches.sources import Source, pager
from runs.engine.effects import Receipt, run_effect
from runs.engine.errors import Fatal, weightiest
from runs.models import Rejection, Step

T = TypeVar("T")


class RunContext:
    def __init__(self, attempt: Attempt, retries: int) -> None:
        self.id = attempt.claim.run_id
        self.key = attempt.claim.key or None
        self._attempt = attempt
        self._retries = retries

    def step(
        self,
        name: str,
        fn: Callable[..., Awaitable[T]] | Callable[..., T],
        /,
        *args: Any,
        retries: int | None = None,
        timeout: Duration | None = None,
        fallback: Callable[[BaseException], Awaitable[T] | T] | None = None,
    ) -> T:
        """The value saved under `name`; if there is none, calls `fn(*args)` and saves that."""
        if (saved := self._attempt.replay(name)) is None:
            with self._attempt.step_call(
                name, Step.Kind.STEP, *self._limits(retries, timeout)
            ) as step_call:
                saved = step_call.saved.value_json or _first_time(
                    step_call, lambda: fn(*args), fallback
                )
        # Decoded even the first time, so that a replay can't see anything different.
        value: T = values.decode(saved)
        return value

    def effect(self, action: Action, subject: str, /, **request: Any) -> Receipt:
        """Makes a change to the outside world once, through the ledger."""
        if not isinstance(action, Action):
            raise TypeError(f"run.effect takes a function declared with @action, not {action!r}")
        subject = values.check_name("An effect's subject", subject, 200)
        limits = self._limits(action.retries, action.timeout)
        with self._attempt.step_call(
            f"{action.name}:{subject}", Step.Kind.EFFECT, *limits
        ) as step_call:
            return run_effect(step_call, action, subject, request)

    def shards(
        self,
        name: str,
        source: Source,
        work: Callable[[Any], dict[str, Any] | Awaitable[dict[str, Any]]],
        /,
        *,
        size: int = 500,
        concurrency: int = 1,
        retries: int | None = None,
        timeout: Duration | None = None,
    ) -> Totals:
        """Calls `work` on each record, with a checkpoint per shard. `timeout` is per record."""
        for option, number in (("size", size), ("concurrency", concurrency)):
            if type(number) is not int or number < 1:
                raise ValueError(f"{option} must be a whole number, 1 or more, not {number!r}")
        original = self._attempt.claim.retry_of
        only = Rejection.objects.filter(step__run=original, step__name=name) if original else None
        pages = pager(source, only)
        with self._attempt.step_call(
            name, Step.Kind.SHARDS, *self._limits(retries, timeout)
        ) as step_call:
            return Batch(step_call, pages, work, size, concurrency).run()

    def halt(self, name: str, reason: str) -> None:
        """Fails the run with `reason`. After a person's Resume, it returns instead."""
        with self._attempt.step_call(name, Step.Kind.STEP, *self._limits(0, None)) as step_call:
            if not step_call.saved.state:
                raise step_call.failure(Fatal(reason), Reason.HALTED, refusal_seen=1)
            if not step_call.done:
                step_call.save("null")

    def note(self, text: str) -> None:
        """Adds to the run's thread. The same text is added once, however often it is replayed."""
        self._attempt.note(str(text))

    def _limits(self, retries: int | None, timeout: Duration | None) -> tuple[int, float]:
        limit = timedelta() if timeout is None else span("timeout", timeout)
        return (
            self._retries if retries is None else check_retries(retries),
            limit.total_seconds() or settings.CHECKPOINTS_STEP_SECONDS,
        )


def _first_time(
    step_call: StepCall, call: Callable[[], Any], fallback: Callable[[BaseException], Any] | None
) -> str:
    step_call.attempt.yield_if_asked()
    overdue = step_call.overdue()
    outcome = overdue or _try(step_call, call)
    error = ""
    step_call.raise_if_stopped()
    if isinstance(outcome, BaseException) and fallback and not step_call.may_retry(outcome):
        cause, error = outcome, describe(outcome)
        outcome = _try(step_call, lambda: fallback(cause))
    if isinstance(outcome, BaseException):
        raise step_call.failure(outcome)
    step_call.raise_if_stopped()
    step_call.save(outcome, error=error)
    return outcome


def _try(step_call: StepCall, call: Callable[[], Any]) -> str | BaseException:
    try:
        with step_call.authors_code():
            value = authored.call(weightiest, call)
    except (Exception, SystemExit) as error:
        return error
    try:
        return values.encode(value)
    except values.Unstorable as error:
        # A mistake in the agent, which neither a retry nor a fallback should hide.
        raise step_call.failure(Fatal(f"its {error}")) from None
