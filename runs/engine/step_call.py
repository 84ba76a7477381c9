"""One `run.*` call: its time limit, its checkpoint, and how it stops the run."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import transaction

from ledger.actions import seconds_asked
from ledger.base import authored
from ledger.base.rates import Limit
from ledger.base.reasons import Reason
from ledger.base.redaction import describe, trace
from runs.engine import deferrals, sql
from runs.engine.errors import Fatal, OverBudget, RetryLater, Stop
from runs.engine.limits import Pacer
from runs.engine.step_logs import StepLog
from runs.engine.tries import EndedTry
from runs.models import Checkpoint, Step, Try
from runs.models.states import STATE_FOR

if TYPE_CHECKING:
    from runs.engine.attempt import Attempt

LONGEST_RETRY_SECONDS = 300
# Being asked to wait is hardly a failure, but a spent quota must not be waited on for ever.
PATIENT_RETRIES = 12
LONGEST_ASKED_SECONDS = 30 * 86_400
LEFT_OPEN = "left a transaction open or autocommit off, so what it wrote there was rolled back"


@dataclass
class StepCall:
    attempt: "Attempt"
    name: str
    saved: sql.SavedStep
    retries: int
    seconds: float
    began: float = field(default_factory=time.monotonic)
    limit: Limit | None = None
    parallel_call: int | None = None
    log: StepLog = field(default_factory=StepLog)  # of the try in hand
    _wait_is_over: bool = False
    _stopping: Stop | None = None

    def __post_init__(self) -> None:
        self._is_the_first_try = not self.saved.state

    @property
    def done(self) -> bool:
        return self.saved.state == Step.State.DONE

    def overdue(self) -> TimeoutError | None:
        """The error of the last try, if the supervisor had to end it."""
        if self.saved.state != Step.State.OVERDUE:
            return None
        return TimeoutError(f"it took longer than its limit of {self.seconds:g} s")

    def wait_for_a_place(self) -> None:
        """Returns once its `Limit` allows another call, or parks the run until it will."""
        self.finish_its_wait()
        if self.limit:
            began = time.monotonic()
            self._pacer.wait()
            self.began += time.monotonic() - began

    @cached_property
    def _pacer(self) -> Pacer:
        assert self.limit
        return Pacer(self, self.limit)

    def finish_its_wait(self) -> None:
        """Parks the run again, if a Resume has brought it here before its next try is due."""
        if self.saved.state == Step.State.WAITING and not self._wait_is_over:
            deferrals.raise_if_early(self)
            self._wait_is_over = True

    @contextmanager
    def authors_code(self, limit: timedelta | None = None) -> Iterator[None]:
        """`limit` is given for a call to a provider, which then keeps to its action's rate."""
        seconds = limit.total_seconds() if limit else self.seconds
        if limit and self.limit:
            seconds = self._pacer.before_the_provider(seconds)
        self.attempt.watch.enter_step(self.name, self.saved.kind, seconds)
        try:
            try:
                with self.log:
                    yield
            except Stop as stop:
                self.keep_its_lines(stop)
                raise
            finally:
                left_open = authored.roll_back(self.attempt.database)
            if left_open and not self.attempt.stop:
                # Not raised here, since a provider's answer must still be recorded.
                sentence = f"The step {self.name!r} {LEFT_OPEN}."
                self.attempt.stop = Stop(Reason.AGENT_ERROR, sentence, step_name=self.name)
        finally:
            self.attempt.watch.enter_engine()

    def save(
        self,
        value_json: str,
        *,
        done: bool = True,
        also: Callable[[sql.Written], None] | None = None,
        **more: Any,
    ) -> None:
        """Commits a checkpoint, and what `also` writes, once, through any lost connection."""
        tries = 0

        def write() -> None:
            nonlocal tries
            tries += 1
            if tries == 1 and not also:
                self.checkpoint(value_json, done=done, **more)
                return
            with transaction.atomic():
                # The lock waits for an earlier try that the database is still committing.
                fence = self.attempt.hold_fence()
                if tries > 1 and (stood := self._commit_that_stood(fence)):
                    transaction.on_commit(self.attempt.usage.committed)
                    transaction.on_commit(lambda: self.remember(stood, value_json, done))
                    return
                written = self.checkpoint(value_json, done=done, **more)
                if also:
                    also(written)

        self.attempt.surely(write)

    def save_if(self, decide: Callable[[sql.Fence], str | None]) -> str | None:
        """Calls `decide` with the run locked, and commits its writes with any value it gives."""
        tries = 0

        @transaction.atomic
        def write() -> str | None:
            nonlocal tries
            tries += 1
            fence = self.attempt.hold_fence()
            if tries > 1 and (stood := self._commit_that_stood(fence)):
                saved = Checkpoint.objects.get(step=stood.step_id, number=stood.number).value_json
                transaction.on_commit(self.attempt.usage.committed)
                transaction.on_commit(lambda: self.remember(stood, saved))
                return saved
            if (value_json := decide(fence)) is not None:
                self.checkpoint(value_json)
            return value_json

        return self.attempt.surely(write)

    def _commit_that_stood(self, fence: sql.Fence) -> sql.Written | None:
        """Only this attempt writes under its fence, so a newer checkpoint is the one in hand."""
        steps = Step.objects.filter(run=self.attempt.claim.run_id, name=self.name)
        newer = steps.filter(saved__gt=self.saved.saved).values_list("pk", "saved").first()
        return sql.Written(*newer, fence.pause_requested) if newer else None

    def checkpoint(self, value_json: str, *, done: bool = True, **more: Any) -> sql.Written:
        usage = self.attempt.usage
        if not usage.has_news:
            return self._write(value_json, done, more)
        with transaction.atomic():
            self.attempt.hold_fence()
            written = self._write(value_json, done, more)
            usage.save(written.step_id)
        return written

    def _write(self, value_json: str, done: bool, more: dict[str, Any]) -> sql.Written:
        written = sql.checkpoint(
            self.attempt.claim,
            name=self.name,
            kind=self.saved.kind,
            value_json=value_json,
            took=time.monotonic() - self.began,
            done=done,
            newly_done=done and self._adds_to_progress(),
            parallel_call=self.parallel_call,
            log_json=self.log.to_json(),
            is_the_first_try=self._is_the_first_try,
            **more,
        )
        transaction.on_commit(lambda: self.remember(written, value_json, done))
        return written

    def _adds_to_progress(self) -> bool:
        """An effect or an answer may be saved again, and a batch saves each shard."""
        kind = self.saved.kind
        return kind == Step.Kind.SHARDS or not (self.saved.saved or kind == Step.Kind.CHANGED)

    def remember(self, written: sql.Written, value_json: str, done: bool = True) -> None:
        """Call it once a checkpoint has been committed."""
        self.saved = self.saved._replace(
            state=Step.State.DONE if done else Step.State.STARTED,
            saved=written.number,
            tries_spent=0,
            waits_spent=0,
            value_json=value_json,
        )
        self.began = time.monotonic()
        self._is_the_first_try = False
        self.log.clear()
        if self._stopping:  # a batch has saved part of its shard, with those very lines
            self._stopping.ended_try = None
        self.attempt.pause_requested, self.attempt.progressed = written.pause_requested, True

    def raise_if_stopped(self) -> None:
        """A nested `run.*` call stops the run, even if the step swallowed the error."""
        if self.attempt.stop:
            self.keep_its_lines(self.attempt.stop)
            raise self.attempt.stop

    def keep_its_lines(self, stop: Stop) -> None:
        """For a mistake in the step that stops the run at once, and spends no try."""
        if stop.reason == Reason.AGENT_ERROR and self.log.count and not stop.ended_try:
            stop.ended_try = self._ended(Try.Outcome.FAILED, stop)

    def _ended(self, outcome: Try.Outcome, stop: Stop) -> EndedTry:
        seconds = time.monotonic() - self.began
        log_json = self.log.to_json()
        return EndedTry(
            self.name, self.saved.kind, outcome, stop.error, stop.traceback, seconds, log_json
        )

    def may_retry(self, error: BaseException | None) -> bool:
        if (asked := seconds_asked(error)) is not None:
            return deferrals.patient_wait(asked, self.saved, self._waited()) is not None
        if self.retries and isinstance(error, RetryLater):
            return self.saved.waits_spent < PATIENT_RETRIES
        return self.saved.tries_spent < self.retries and not isinstance(error, Fatal)

    def may_fall_back(self, error: BaseException) -> bool:
        return not (self.may_retry(error) or isinstance(error, OverBudget))

    def _waited(self) -> float:
        """Since its last checkpoint or Resume, because a provider asked."""
        return deferrals.seconds_waited(self) if self.saved.waits_spent else 0

    def failure(
        self,
        error: BaseException | None,
        reason: Reason | None = None,
        sentence: str = "",
        **step_changes: Any,
    ) -> Stop:
        """Spends a try. If it was the last, the run fails for `reason`; if not, it waits."""
        if isinstance(error, ImproperlyConfigured):
            reason = reason or Reason.NOT_SET_UP
        if isinstance(error, OverBudget):
            reason = Reason.OVER_BUDGET
        timed_out = isinstance(error, TimeoutError) and self.overdue()
        reason = reason or (Reason.TIMED_OUT if timed_out else Reason.STEP_FAILED)
        sentence = describe(error) if error and not sentence else sentence
        asked, waited, seconds = seconds_asked(error), self._waited(), None
        if asked is None:
            if self.may_retry(error):
                reason, seconds = Reason.RETRY, self._backoff(error)
        elif (seconds := deferrals.patient_wait(asked, self.saved, waited)) is not None:
            reason, waited = Reason.PROVIDER, waited + seconds
        else:
            sentence = f"{sentence.rstrip('.')}. {deferrals.out_of_patience(asked, waited)}"
        asked_to_wait = asked is not None or isinstance(error, RetryLater)
        stop = self._stop(
            reason,
            sentence,
            tries_spent=self.saved.tries_spent + (not asked_to_wait),
            waits_spent=self.saved.waits_spent + asked_to_wait,
            **step_changes,
        )
        stop.traceback = trace(error) if error and error.__traceback__ else ""
        # An overrun was written down when its worker was stopped.
        if self.log.count or not (timed_out or (self.overdue() and error is None)):
            stop.ended_try = self._ended(Try.Outcome.FAILED, stop)
        self.log = StepLog()  # a thread that outlives this try keeps the old one
        self._is_the_first_try = False
        if seconds is not None:
            stop.delay = timedelta(seconds=seconds)
            deferrals.defer(self, stop, waited=waited)
        return stop

    def _backoff(self, error: BaseException | None) -> float:
        spent = min(self.saved.tries_spent + self.saved.waits_spent, 30)
        wait: float = min(settings.CHECKPOINTS_RETRY_SECONDS * 2**spent, LONGEST_RETRY_SECONDS)
        asked = error.seconds if isinstance(error, RetryLater) and error.seconds > 0 else 0
        return wait * random.uniform(0.5, 1) + min(asked, LONGEST_ASKED_SECONDS)

    def stop(self, reason: Reason, sentence: str, /, **step_changes: Any) -> Stop:
        """Spends no try. It is listed among them only if there are lines to show."""
        stop = self._stop(reason, sentence, **step_changes)
        if self.log.count:
            stop.ended_try = self._ended(Try.Outcome.STOPPED, stop)
            self._stopping = stop
        return stop

    def _stop(self, reason: Reason, sentence: str, /, **step_changes: Any) -> Stop:
        state = str(STATE_FOR[reason])
        changes = {"kind": self.saved.kind, "state": state, "error": sentence, **step_changes}
        if self.parallel_call is not None:
            changes["parallel_call"] = self.parallel_call
        return Stop(reason, sentence, step_name=self.name, step_changes=changes)
