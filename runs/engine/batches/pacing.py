"""Lets a batch's calls, and each of their requests to a model, leave within its limit and budget.

Only the agent's thread uses the database for this, so a batch needs one connection however many
threads it has. The others ask it, and it answers them while it waits for their results.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections

from ledger.base import authored
from runs.engine.errors import EngineFailed, Fatal, OverBudget, Stop
from runs.engine.limits import Pacer
from runs.engine.step_call import LEFT_OPEN, StepCall

T = TypeVar("T")


@dataclass(eq=False)
class NoPlace(Exception):
    """The batch must stop before its next call, and what it has done is still good."""

    stop: Stop


@dataclass
class _Ticket:
    """Of one call of `work`. Its first request leaves in the place that the call took."""

    unused: bool = True
    refusal: NoPlace | OverBudget | None = None


_ticket = ContextVar[_Ticket]("ticket")


class Pacing:
    """For one shard."""

    def __init__(self, step_call: StepCall, record: Callable[[], int]) -> None:
        """`record` gives the number of the one in hand."""
        self.step_call, self.usage = step_call, step_call.attempt.usage
        self.has_a_budget = step_call.attempt.claim.token_budget is not None
        self.applies = bool(step_call.limit or self.has_a_budget)
        self._record = record
        self._thread, self._lock = threading.get_ident(), threading.Lock()
        # While threads run: their requests, and a None for each call that has ended.
        self._asked: SimpleQueue[Future[None] | None] | None = None
        self._closed = False

    def before_a_call(self) -> None:
        """Waits for a place, or raises `NoPlace`."""
        if not (self.step_call.limit or self.usage.has_unshared):
            return
        if authored.in_a_transaction(self.step_call.attempt.database):
            raise Fatal(f"work {LEFT_OPEN}")
        with self._off_the_clock():
            self._share_the_count()
            self.step_call.wait_for_a_place()

    def call(self, work: Callable[[], T]) -> T:
        """A request that was held back is never a record's fault, whatever `work` makes of it."""
        token = _ticket.set(ticket := _Ticket())
        try:
            return work()
        finally:
            _ticket.reset(token)
            if ticket.refusal:
                raise ticket.refusal

    def before_a_request(self) -> None:
        """On the thread that is about to ask a model."""
        if not self.applies:
            return
        ticket = _ticket.get(None) or _Ticket(unused=False)
        is_first, ticket.unused = ticket.unused, False
        try:
            if is_first:
                self.usage.check_budget()
            elif authored.in_a_transaction(connections[DEFAULT_DB_ALIAS]):
                raise Fatal("work can't ask a model inside a transaction under a limit or a budget")
            else:
                self._ask()
        except (NoPlace, OverBudget) as refusal:
            ticket.refusal = refusal
            raise

    @contextmanager
    def threads(self) -> Iterator[None]:
        """Leave it before joining the threads, since some may be waiting for an answer."""
        asked = self._asked = SimpleQueue()
        try:
            yield
        finally:
            with self._lock:
                self._closed = True
            while not asked.empty():
                if request := asked.get():
                    request.set_exception(NoPlace(Stop(reason=None)))

    def watch(self, call: Future[Any]) -> None:
        """Has `serve_until` look again once it has ended."""
        asked = self._asked
        assert asked
        call.add_done_callback(lambda _: asked.put(None))

    def serve_until(self, is_over: Callable[[], bool]) -> None:
        """Calls that have begun come first, so it also answers all that are waiting."""
        asked = self._asked
        assert asked
        while not (is_over() and asked.empty()):
            if request := asked.get():
                try:
                    self._admit()
                except BaseException as error:
                    request.set_exception(error)
                else:
                    request.set_result(None)

    def _ask(self) -> None:
        if threading.get_ident() == self._thread:
            return self._admit()
        with self._lock:
            if self._asked is None:  # the agent's thread is inside `work`, which started this one
                return self._admit()
            if self._closed:
                raise NoPlace(Stop(reason=None))
            self._asked.put(request := Future[None]())
        return request.result()

    def _admit(self) -> None:
        with self._off_the_clock():
            self._share_the_count()
        self.usage.check_budget()
        if limit := self.step_call.limit:
            with self._off_the_clock():
                Pacer(self.step_call, limit).wait_in_the_worker()

    def _share_the_count(self) -> None:
        """It comes between any two requests of a thread, so each has one at most uncounted."""
        attempt = self.step_call.attempt
        if self.has_a_budget and self.usage.has_unshared:
            attempt.surely(self.usage.share)
            if attempt.range:
                attempt.surely(self.usage.learn_of_other_ranges)

    @contextmanager
    def _off_the_clock(self) -> Iterator[None]:
        """The record in hand then gets its time anew."""
        step_call, watch = self.step_call, self.step_call.attempt.watch
        step_call.raise_if_stopped()
        watch.enter_engine()
        try:
            yield
        except Stop as stop:
            raise NoPlace(stop) from None
        except Exception as error:
            raise NoPlace(EngineFailed(error)) from None
        finally:
            watch.enter_step(step_call.name, step_call.saved.kind, step_call.seconds)
            watch.at_record(self._record())
