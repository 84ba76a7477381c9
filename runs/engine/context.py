"""The `run` that an agent receives."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, TypeVar

from django.conf import settings

from ledger.actions import Action
from ledger.base import values
from ledger.base.clock import Duration, span
from ledger.base.rates import Limit
from ledger.base.reasons import Reason
from runs.engine import branching, parallel, transactions
from runs.engine.agents import check_retries
from runs.engine.attempt import Attempt
from runs.engine.batches.parts import rejections_in
from runs.engine.batches.ranges import MOST_WORKERS, run_batch
from runs.engine.batches.shards import Options, Save
from runs.engine.batches.sources import Source, pager
from runs.engine.batches.totals import Totals
from runs.engine.effects import run_effect
from runs.engine.errors import Fatal
from runs.engine.receipts import Receipt
from runs.engine.replay import check_all_replayed
from runs.engine.steps import run_step
from runs.engine.waits import children, questions, signals, sleep
from runs.engine.waits.children import ChildEnd
from runs.engine.waits.parking import checked_span
from runs.models import Step

if TYPE_CHECKING:
    from pydantic import BaseModel

T = TypeVar("T")


class RunContext:
    def __init__(self, attempt: Attempt, retries: int) -> None:
        self.id = attempt.claim.whole_id
        self.key = attempt.claim.key or None
        self._attempt = attempt
        self._retries = retries
        self._changes: dict[str, bool] = {}

    def step(
        self,
        name: str,
        fn: Callable[..., Awaitable[T]] | Callable[..., T],
        /,
        *args: Any,
        retries: int | None = None,
        timeout: Duration | None = None,
        fallback: Callable[[BaseException], Awaitable[T] | T] | None = None,
        limit: Limit | None = None,
    ) -> T:
        """The value saved under `name`; if there is none, calls `fn(*args)` and saves that."""
        if (saved := self._attempt.replay(name)) is None:
            _check_limit(limit)
            with self._attempt.step_call(
                name, Step.Kind.STEP, *self._limits(retries, timeout)
            ) as step_call:
                step_call.limit = limit
                saved = step_call.saved.value_json or run_step(
                    step_call, lambda: fn(*args), fallback
                )
        # Decoded even the first time, so that a replay can't see anything different.
        value: T = values.decode(saved)
        return value

    def effect(self, action: Action, subject: str, /, **request: Any) -> Receipt:
        """Makes a change to the outside world once, through the ledger."""
        return self._effect(action, subject, request, takes_refusals=False)

    def try_effect(self, action: Action, subject: str, /, **request: Any) -> Receipt:
        """`effect`, but a sure refusal is returned, as the receipt's `refused`."""
        return self._effect(action, subject, request, takes_refusals=True)

    def undo(self, receipt: Receipt) -> Receipt:
        """Reverses the very effect that the receipt names, once."""
        return branching.undo(self._attempt, self._limits, receipt)

    def transaction(
        self,
        name: str,
        fn: Callable[..., T],
        /,
        *args: Any,
        retries: int | None = None,
        timeout: Duration | None = None,
    ) -> T:
        """Commits `fn`'s writes to the default database with its value, exactly once."""
        tries, _ = self._limits(retries, None)
        value: T = values.decode(
            transactions.run_transaction(self._attempt, name, lambda: fn(*args), tries, timeout)
        )
        return value

    def parallel(
        self,
        calls: Mapping[str, Callable[[], Awaitable[T]] | Callable[[], T]],
        /,
        *,
        concurrency: int = 8,
        retries: int | None = None,
        timeout: Duration | None = None,
        fallback: Callable[[str, BaseException], Awaitable[T] | T] | None = None,
        limit: Limit | None = None,
    ) -> dict[str, T]:
        """Several steps at once, each saved as it finishes. Their values, by name."""
        _check_counts(concurrency=concurrency)
        _check_limit(limit)
        saved = parallel.run_parallel(
            self._attempt, calls, concurrency, *self._limits(retries, timeout), fallback, limit
        )
        return {name: values.decode(value_json) for name, value_json in saved.items()}

    def ask(
        self,
        name: str,
        question: str,
        *,
        details: dict[str, Any] | None = None,
        fields: "type[BaseModel] | None" = None,
        role: str = "operator",
        timeout: Duration | None = None,
    ) -> questions.Answer:
        """Waits as a row for a person of that role to approve or decline."""
        return questions.ask(self._attempt, name, question, details, fields, role, timeout)

    def shards(
        self,
        name: str,
        source: Source,
        work: Callable[[Any], Any],
        /,
        *,
        size: int = 500,
        concurrency: int = 1,
        retries: int | None = None,
        timeout: Duration | None = None,
        workers: int = 1,
        per_call: int | None = None,
        save: Save | None = None,
        limit: Limit | None = None,
    ) -> Totals:
        """Calls `work` on each record, with a checkpoint per shard. `timeout` is per call."""
        _check_counts(
            size=size, concurrency=concurrency, per_call=1 if per_call is None else per_call
        )
        _check_counts(workers=workers)
        if workers > MOST_WORKERS:
            raise ValueError(f"workers must be {MOST_WORKERS} at most, not {workers}")
        if not (save is None or callable(save)):
            raise TypeError(f"save must be a function, not {type(save).__name__}")
        save_seconds = max(transactions.deadline(None), transactions.deadline(timeout))
        options = Options(size, concurrency, per_call, save, save_seconds)
        _check_limit(limit)
        original = self._attempt.claim.retry_of
        only = rejections_in(original, name) if original else None
        pages = pager(source, only)
        with self._attempt.step_call(
            name, Step.Kind.SHARDS, *self._limits(retries, timeout)
        ) as step_call:
            step_call.limit = limit
            if save and not (step_call.saved.saved or self._attempt.range):
                self._attempt.surely(lambda: check_all_replayed(self._attempt))
            return run_batch(step_call, pages, work, options, workers)

    def sleep(self, name: str, until: Duration | datetime) -> None:
        """Waits as a row, for that long or until that time."""
        end = sleep.checked(self._attempt, name, until)
        with self._attempt.step_call(name, Step.Kind.SLEEP, *self._limits(0, None)) as step_call:
            if not step_call.done:
                sleep.run_sleep(step_call, end)

    def wait(
        self,
        name: str,
        *,
        topic: str | None = None,
        timeout: Duration | None = None,
        fallback: Callable[[BaseException], Any] | None = None,
    ) -> Any:
        """The value of the oldest unread signal of `topic`, once there is one."""
        topic = name if topic is None else values.check_name("A topic", topic, 500)
        patience = (
            None if timeout is None else checked_span(self._attempt, name, "timeout", timeout)
        )
        with self._attempt.step_call(name, Step.Kind.WAIT, *self._limits(None, None)) as step_call:
            saved = step_call.saved.value_json or signals.run_wait(
                step_call, topic, patience, fallback
            )
        return values.decode(saved)

    def children(
        self,
        name: str,
        agent: str,
        inputs: Iterable[dict[str, Any]],
        /,
        *,
        key: str | None = None,
        concurrency: int | None = None,
        wait_for_stopped: bool = True,
    ) -> list[ChildEnd]:
        """Starts a run of `agent` for each input, once, and returns their ends in order."""
        if concurrency is not None:
            _check_counts(concurrency=concurrency)
        wanted = children.Wanted(agent, inputs, key, concurrency, bool(wait_for_stopped))
        with self._attempt.step_call(name, Step.Kind.CHILDREN, *self._limits(0, None)) as step_call:
            saved = step_call.saved.value_json or children.run_children(step_call, wanted)
        return [ChildEnd(**each) for each in values.decode(saved)]

    def changed(self, name: str) -> bool:
        """False for a run that had passed this point before the code that asks was deployed."""
        if values.check_name("A change's name", name, 200) not in self._changes:
            with self._attempt.step_call(
                f"changed:{name}", Step.Kind.CHANGED, *self._limits(0, None)
            ) as step_call:
                if not step_call.done:
                    step_call.save(values.encode(not self._attempt.saved))
                self._changes[name] = step_call.saved.value_json == "true"
        return self._changes[name]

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

    def _effect(
        self, action: Action, subject: str, request: dict[str, Any], *, takes_refusals: bool
    ) -> Receipt:
        if not isinstance(action, Action):
            method = "try_effect" if takes_refusals else "effect"
            raise TypeError(f"run.{method} takes a function declared with @action, not {action!r}")
        subject = values.check_name("An effect's subject", subject, 200)
        name, limits = f"{action.name}:{subject}", self._limits(action.retries, action.timeout)
        with self._attempt.step_call(name, Step.Kind.EFFECT, *limits) as step_call:
            return run_effect(step_call, action, subject, request, takes_refusals=takes_refusals)

    def _limits(self, retries: int | None, timeout: Duration | None) -> tuple[int, float]:
        limit = timedelta() if timeout is None else span("timeout", timeout)
        return (
            self._retries if retries is None else check_retries(retries),
            limit.total_seconds() or settings.CHECKPOINTS_STEP_SECONDS,
        )


def _check_counts(**options: int) -> None:
    for option, number in options.items():
        if type(number) is not int or number < 1:
            raise ValueError(f"{option} must be a whole number, 1 or more, not {number!r}")


def _check_limit(limit: Limit | None) -> None:
    if not isinstance(limit, Limit | None):
        raise TypeError(f'limit must be a Limit, such as Limit("api", 20), not {limit!r}')
