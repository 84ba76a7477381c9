"""One attempt at a run: what it has replayed, what it may write, and when it must stop."""

import hashlib
import os
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, TypeVar

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import DEFAULT_DB_ALIAS, DatabaseError, InterfaceError, connections, transaction
from django.db.models import Subquery

from ledger.base import authored, clock, event_loop
from ledger.base.outages import surely
from ledger.base.reasons import Reason
from ledger.base.redaction import describe, safe_text, trace, typed_text
from ledger.base.values import check_name
from runs.engine import sql
from runs.engine.errors import EngineFailed, Fatal, LeaseLost, RetryLater, Stop
from runs.engine.usage import Usage
from runs.engine.watch import Watch
from runs.models import Event, Run, Step
from runs.models.states import STATE_FOR

T = TypeVar("T")

LONGEST_RETRY_SECONDS = 300
# Being asked to wait is hardly a failure, but a spent quota must not be waited on for ever.
PATIENT_RETRIES = 12
LONGEST_ASKED_SECONDS = 86_400
LEFT_OPEN = "left a transaction open or autocommit off, so what it wrote there was rolled back"


class Attempt:
    def __init__(self, claim: sql.Claim, watch: Watch) -> None:
        self.claim = claim
        self.watch = watch
        self.saved = sql.saved_steps(claim) if claim.attempt > 1 else {}
        self.usage = Usage(claim)
        # What its log lines say of it.
        self.about: dict[str, Any] = {"run": str(claim.run_id), "attempt": claim.attempt}
        self.replayed: set[str] = set()
        self.stop: Stop | None = None
        self.pause_requested = False
        self.progressed = False
        self.made_an_effect = False
        self.database = connections[DEFAULT_DB_ALIAS]  # this thread's, which is slow to look up
        self._marks: set[str] | None = None
        self._inside: str | None = None
        self._thread = threading.get_ident()
        self._began = time.monotonic()
        self._slice_ends: float | None = None

    def replay(self, name: str) -> str | None:
        """A saved step's value, without the cost of a StepCall. None if it takes one to say."""
        saved = self.saved.get(name) if type(name) is str else None
        plain = saved and saved.kind == "step" and saved.state == "done"
        if (
            not (saved and plain)
            or self.stop
            or self._inside
            or threading.get_ident() != self._thread
        ):
            return None
        del self.saved[name]
        self.replayed.add(name)
        self.watch.replayed()
        return saved.value_json

    @contextmanager
    def step_call(self, name: str, kind: str, retries: int, seconds: float) -> Iterator["StepCall"]:
        """Surrounds every `run.*` call. A stop sticks, so catching it gains an agent nothing."""
        if self.stop:
            raise self.stop
        try:
            self._check(name, kind)
            self.replayed.add(name)
            self._inside = self.about["step"] = name
            self.watch.enter_engine()
            try:
                saved = self.saved.pop(name, None) or sql.SavedStep(
                    name, kind, "", 0, 0, 0, None, None, None
                )
                yield StepCall(self, name, saved, retries, seconds)
                self.made_an_effect |= kind == "effect"
            finally:
                self._inside = self.about["step"] = None
                self.watch.enter_agent()
        except Stop as stop:
            self.stop = self.stop or stop
            raise self.stop from None
        except Exception as error:
            # Steps catch their own errors, so this one is ours, and the agent must not see it.
            self.stop = self.stop or EngineFailed(error)
            raise self.stop from None

    def _check(self, name: str, kind: str) -> None:
        try:
            check_name("A step's name", name, 500)
        except ValueError as error:
            raise Stop(Reason.AGENT_ERROR, f"{error}.") from None
        if self._inside:
            problem = f"was called inside the step {self._inside!r}. Steps can't be nested"
        elif threading.get_ident() != self._thread:
            problem = "was called from another thread. Call run.* from the agent's own"
        elif event_loop.running() and not os.environ.get("DJANGO_ALLOW_ASYNC_UNSAFE"):
            problem = "was called from async code. Call run.* outside it, with an async function"
        elif authored.in_a_transaction(self.database):
            problem = "was called inside a transaction, where its checkpoint would not be durable"
        elif name in self.replayed:
            problem = "is used twice in this run. Give each step a name of its own"
        elif name in self.saved and self.saved[name].kind != kind:
            problem = f"was saved by run.{self.saved[name].kind}, not run.{kind}. Rename it"
        else:
            return
        raise Stop(Reason.AGENT_ERROR, f"The step {name!r} {problem}.")

    def yield_if_asked(self) -> None:
        """Called before new work, so a run always stops at a checkpoint."""
        now = time.monotonic()
        if self._slice_ends is None:  # at least as long as the replay took, or replays would win
            self._slice_ends = now + max(settings.CHECKPOINTS_SLICE_SECONDS, now - self._began)
        slice_over = now > self._slice_ends
        if self.pause_requested or self.watch.stopping():
            raise Stop(reason=None)
        if slice_over and self.progressed and self.watch.others_are_waiting():
            if not self.made_an_effect or self.surely(self._another_is_ahead):
                raise Stop(reason=None)
            self._slice_ends = now + settings.CHECKPOINTS_SLICE_SECONDS

    def _another_is_ahead(self) -> bool:
        """A run that has made an effect keeps its place, so it could give way only to these."""
        own = Run.objects.filter(pk=self.claim.run_id)
        return Run.objects.filter(
            queue=Subquery(own.values("queue")), due_at__lt=Subquery(own.values("created_at"))
        ).exists()

    def surely(self, write: Callable[[], T]) -> T:
        """Repeats `write` through a lost connection. It is for between an author's calls."""
        return surely(write, self.watch.enter_engine)

    def note(self, text: str) -> None:
        mark = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
        notes = Event.objects.filter(run=self.claim.run_id)

        def add() -> None:
            if self._marks is None:
                self._marks = set(notes.exclude(mark="").values_list("mark", flat=True))
            if mark in self._marks:
                return
            with transaction.atomic():
                self.hold_fence()
                notes.get_or_create(
                    run_id=self.claim.run_id,
                    mark=mark,
                    defaults={
                        "kind": Event.Kind.NOTE,
                        "attempt": self.claim.attempt,
                        "by": f"the agent {self.claim.agent}",
                        "detail": typed_text(text),
                        "at": clock.now(),
                    },
                )
            self._marks.add(mark)

        if self._marks and mark in self._marks:
            return
        try:
            if event_loop.running():  # other runs' steps share the loop, so it waits for no outage
                event_loop.off_the_loop(add)
            else:
                surely(add, alive=lambda: None)  # the author's time limit goes on
        except (DatabaseError, InterfaceError) as error:
            self.stop = self.stop or EngineFailed(error)
            raise self.stop from None

    def hold_fence(self) -> None:
        """Call it first in a transaction, and nothing else in it can outlive the lease."""
        if sql.lock(self.claim) is None:
            raise LeaseLost


@dataclass
class StepCall:
    """One `run.*` call."""

    attempt: Attempt
    name: str
    saved: sql.SavedStep
    retries: int
    seconds: float
    began: float = field(default_factory=time.monotonic)

    @property
    def done(self) -> bool:
        return self.saved.state == Step.State.DONE

    def overdue(self) -> TimeoutError | None:
        """The error of the last try, if the supervisor had to end it."""
        if self.saved.state != Step.State.OVERDUE:
            return None
        return TimeoutError(f"it took longer than its limit of {self.seconds:g} s")

    @contextmanager
    def authors_code(self, limit: timedelta | None = None) -> Iterator[None]:
        seconds = limit.total_seconds() if limit else self.seconds
        self.attempt.watch.enter_step(self.name, self.saved.kind, seconds)
        try:
            try:
                yield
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
                if (fence := sql.lock(self.attempt.claim)) is None:
                    raise LeaseLost
                if tries > 1 and (stood := self._commit_that_stood(fence)):
                    transaction.on_commit(self.attempt.usage.committed)
                    transaction.on_commit(lambda: self.remember(stood, value_json, done))
                    return
                written = self.checkpoint(value_json, done=done, **more)
                if also:
                    also(written)

        self.attempt.surely(write)

    def _commit_that_stood(self, fence: sql.Fence) -> sql.Written | None:
        """Only this attempt writes under its fence, so a newer checkpoint is the one in hand."""
        steps = Step.objects.filter(run=self.attempt.claim.run_id, name=self.name)
        newer = steps.filter(saved__gt=self.saved.saved).values_list("pk", "saved").first()
        return sql.Written(*newer, fence.pause_requested) if newer else None

    def checkpoint(self, value_json: str, *, done: bool = True, **more: Any) -> sql.Written:
        usage = self.attempt.usage
        if not (usage.unsaved or usage.summary):
            return self._write(value_json, done, more)
        with transaction.atomic():
            self.attempt.hold_fence()
            written = self._write(value_json, done, more)
            usage.save()
            summary = safe_text(usage.summary, 300)
            Step.objects.filter(pk=written.step_id).update(summary=summary)
        return written

    def _write(self, value_json: str, done: bool, more: dict[str, Any]) -> sql.Written:
        written = sql.checkpoint(
            self.attempt.claim,
            name=self.name,
            kind=self.saved.kind,
            value_json=value_json,
            took=time.monotonic() - self.began,
            done=done,
            newly_done=done and not (self.saved.saved and self.saved.kind == Step.Kind.EFFECT),
            **more,
        )
        transaction.on_commit(lambda: self.remember(written, value_json, done))
        return written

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
        self.attempt.pause_requested, self.attempt.progressed = written.pause_requested, True

    def raise_if_stopped(self) -> None:
        """A nested `run.*` call stops the run, even if the step swallowed the error."""
        if self.attempt.stop:
            raise self.attempt.stop

    def may_retry(self, error: BaseException | None) -> bool:
        if self.retries and isinstance(error, RetryLater):
            return self.saved.waits_spent < PATIENT_RETRIES
        return self.saved.tries_spent < self.retries and not isinstance(error, Fatal)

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
        timed_out = isinstance(error, TimeoutError) and self.overdue()
        reason = reason or (Reason.TIMED_OUT if timed_out else Reason.STEP_FAILED)
        asked_to_wait = isinstance(error, RetryLater)
        stop = self.stop(
            Reason.RETRY if self.may_retry(error) else reason,
            describe(error) if error and not sentence else sentence,
            tries_spent=self.saved.tries_spent + (not asked_to_wait),
            waits_spent=self.saved.waits_spent + asked_to_wait,
            **step_changes,
        )
        stop.traceback = trace(error) if error and error.__traceback__ else ""
        wait = settings.CHECKPOINTS_RETRY_SECONDS * 2 ** min(
            self.saved.tries_spent + self.saved.waits_spent, 30
        )
        stop.delay = timedelta(seconds=min(wait, LONGEST_RETRY_SECONDS) * random.uniform(0.5, 1))
        if isinstance(error, RetryLater) and error.seconds > 0:
            stop.delay += timedelta(seconds=min(error.seconds, LONGEST_ASKED_SECONDS))
        return stop

    def stop(self, reason: Reason, sentence: str, /, **step_changes: Any) -> Stop:
        state = str(STATE_FOR[reason])
        changes = {"kind": self.saved.kind, "state": state, "error": sentence, **step_changes}
        return Stop(reason, sentence, step_name=self.name, step_changes=changes)
