"""One attempt at a run: what it has replayed, what it may write, and when it must stop."""

import hashlib
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, TypeVar

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, DatabaseError, InterfaceError, connections, transaction
from django.db.models import Subquery

from ledger.base import authored, clock, event_loop
from ledger.base.outages import surely
from ledger.base.reasons import Reason
from ledger.base.redaction import typed_text
from ledger.base.values import check_name
from runs.engine import sql, tracing
from runs.engine.errors import EngineFailed, LeaseLost, Stop, Strayed
from runs.engine.step_call import StepCall
from runs.engine.usage import Usage
from runs.engine.watch import Watch
from runs.models import Event, Range, Run, Step

T = TypeVar("T")

# The name of the call of `run.parallel` that this code is part of.
parallel_call = ContextVar("parallel_call", default="")


class Attempt:
    def __init__(self, claim: sql.Claim, watch: Watch) -> None:
        self.claim = claim
        self.watch = watch
        self.saved = sql.saved_steps(claim) if claim.attempt > 1 else {}
        self.usage = Usage(claim)
        # What its log lines say of it.
        self.about: dict[str, Any] = {"run": str(claim.whole_id), "attempt": claim.attempt}
        self.replayed: set[str] = set()
        self.stop: Stop | None = None
        self.nested_in: set[str] = set()  # the parallel calls that have called `run.*`
        self.pause_requested = False
        self.progressed = False
        self.made_an_effect = False
        self.database = connections[DEFAULT_DB_ALIAS]  # this thread's, which is slow to look up
        self._marks: set[str] | None = None
        self._inside: str | None = None
        self._thread = threading.get_ident()
        self._began = time.monotonic()
        self._slice_ends: float | None = None
        self.range = self._take_up_a_range() if claim.range_of else None
        # Until a range reaches its batch, it replays the run's steps, and may write nothing.
        self.read_only = self.range is not None

    def _take_up_a_range(self) -> Range:
        claim = self.claim
        own = Range.objects.select_related("batch").get(run=claim.run_id)
        whole = Run.objects.values_list("key", "retry_of", "input_json")
        key, retry_of, input_json = whole.get(pk=claim.whole_id)
        self.claim = replace(claim, key=key, retry_of=retry_of, input_json=input_json)
        theirs = sql.saved_steps(replace(claim, run_id=claim.whole_id))
        del theirs[own.batch.name]
        self.saved |= theirs
        return own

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
    def step_call(self, name: str, kind: str, retries: int, seconds: float) -> Iterator[StepCall]:
        """Surrounds every `run.*` call that makes one step."""
        with self.step_calls([name], kind, retries, seconds) as (step_call,):
            self.about["step"] = name
            with tracing.step_span(step_call):
                yield step_call
            self.made_an_effect |= kind == "effect"

    @contextmanager
    def step_calls(
        self, names: Sequence[str], kind: str, retries: int, seconds: float
    ) -> Iterator[list[StepCall]]:
        """Surrounds every `run.*` call. A stop sticks, so catching it gains an agent nothing."""
        if caller := parallel_call.get():
            self.nested_in.add(caller)
        if self.stop:
            raise self.stop
        try:
            for name in names:
                self._check(name, kind)
                if self.read_only:
                    self._check_it_is_saved(name, kind)
            self.replayed.update(names)
            self._inside = names[0]
            self.watch.enter_engine()
            try:
                yield [
                    StepCall(self, name, self._take(name, kind), retries, seconds) for name in names
                ]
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

    def _take(self, name: str, kind: str) -> sql.SavedStep:
        return self.saved.pop(name, None) or sql.SavedStep(
            name, kind, "", 0, 0, 0, None, None, None
        )

    def _check_it_is_saved(self, name: str, kind: str) -> None:
        saved = self.saved.get(name)
        if self.range and (name, kind) == (self.range.batch.name, Step.Kind.SHARDS):
            self.read_only = self.made_an_effect = False
        elif not (saved and saved.saved and (saved.state == "done" or kind == Step.Kind.EFFECT)):
            raise Strayed(f"it asked for the step {name!r}, which is not saved")

    def _check(self, name: str, kind: str) -> None:
        try:
            check_name("A step's name", name, 500)
        except ValueError as error:
            raise Stop(Reason.AGENT_ERROR, f"{error}.") from None
        if inside := parallel_call.get() or self._inside:
            problem = f"was called inside the step {inside!r}. Steps can't be nested"
        elif threading.get_ident() != self._thread:
            problem = "was called from another thread. Call run.* from the agent's own"
        elif event_loop.running() and not os.environ.get("DJANGO_ALLOW_ASYNC_UNSAFE"):
            problem = "was called from async code. Call run.* outside it, with an async function"
        elif authored.in_a_transaction(self.database):
            problem = "was called inside a transaction, where its checkpoint would not be durable"
        elif name in self.replayed:
            problem = "is used twice in this run. Give each step a name of its own"
        elif name in self.saved and self.saved[name].kind != kind:
            before, now = (Step.Kind(each).label for each in (self.saved[name].kind, kind))
            problem = f"was saved by run.{before}, not run.{now}. Rename it"
        else:
            return
        raise Stop(Reason.AGENT_ERROR, f"The step {name!r} {problem}.")

    def yield_if_asked(self) -> None:
        """Called before new work, so a run always stops at a checkpoint."""
        if self.read_only:
            raise Strayed(f"it asked for the step {self._inside!r} on other terms")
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
        notes = Event.objects.filter(run=self.claim.whole_id)

        def add() -> None:
            if self._marks is None:
                self._marks = set(notes.exclude(mark="").values_list("mark", flat=True))
            if mark in self._marks:
                return
            with transaction.atomic():
                self.hold_fence()
                notes.get_or_create(
                    run_id=self.claim.whole_id,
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

        if self.read_only or (self._marks and mark in self._marks):
            return
        try:
            if event_loop.running():  # other runs' steps share the loop, so it waits for no outage
                event_loop.off_the_loop(add)
            else:
                surely(add, alive=lambda: None)  # the author's time limit goes on
        except (DatabaseError, InterfaceError) as error:
            self.stop = self.stop or EngineFailed(error)
            raise self.stop from None

    def hold_fence(self) -> sql.Fence:
        """Call it first in a transaction, and nothing else in it can outlive the lease."""
        if (fence := sql.lock(self.claim)) is None:
            raise LeaseLost
        return fence
