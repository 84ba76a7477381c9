"""Calls a batch's `work`: a record or a list at a time, on threads, and within its limit."""

from collections import deque
from collections.abc import Callable, Container, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from django.core.exceptions import ImproperlyConfigured
from django.db import connections

from ledger.actions import seconds_asked
from ledger.base import authored, values
from ledger.base.redaction import describe, safe_text
from runs.engine.batches.pacing import NoPlace, Pacing
from runs.engine.errors import Fatal, OverBudget, Reject, RetryLater, weightiest
from runs.engine.step_call import LEFT_OPEN, StepCall
from runs.files import BadRecord
from runs.models import Rejection

T = TypeVar("T")
# A frozen output with its column names, or the reason that there is none.
Outcome = tuple[dict[str, Any] | str, dict[str, Any]] | Rejection


@dataclass(eq=False)
class OfTheCall(Exception):
    """A call of many records has failed, and none of them is known to be at fault."""

    error: BaseException


class Misfit(Fatal):
    """What `work` returned can't be matched to its records."""


def asks_to_wait(error: BaseException) -> bool:
    return isinstance(error, RetryLater) or seconds_asked(error) is not None


class Calls:
    pacing: Pacing  # of the shard in hand

    def __init__(
        self, step_call: StepCall, work: Callable[[Any], Any], per_call: int | None
    ) -> None:
        self.step_call, self.work, self.per_call = step_call, work, per_call
        self.number = 0  # of the record whose outcome is asked for next

    def outcomes(
        self, records: Sequence[Any], threads: int, alone: Container[int]
    ) -> Generator[Outcome, None, None]:
        """One for each record, in order. Those at the places `alone` get a call of their own."""
        usage = self.step_call.attempt.usage
        self.pacing = Pacing(self.step_call, lambda: self.number)
        usage.batch_admits = self.pacing.before_a_request
        try:
            yield from self._outcomes(records, threads, alone)
        except OverBudget as error:
            raise OfTheCall(error) from None
        finally:
            usage.batch_admits = None

    def _outcomes(
        self, records: Sequence[Any], threads: int, alone: Container[int]
    ) -> Generator[Outcome, None, None]:
        if self.per_call is None:
            yield from self._results(self._one, records, threads)
            return
        groups = list(_groups(records, self.per_call, alone))
        with closing(self._results(self._many, groups, threads)) as results:
            for group, result in zip(groups, results, strict=True):
                yield from self._by_record(group, result)

    def _by_record(self, group: list[Any], result: list[Any] | BaseException) -> Iterator[Outcome]:
        """A call that has failed for good is halved, until the record at fault is alone."""
        if not isinstance(result, BaseException):
            outputs = iter(result)
            for record in group:
                yield _outcome(record if isinstance(record, BadRecord) else next(outputs))
        elif isinstance(group[0], BadRecord):
            yield _outcome(group[0])
            yield from self._by_record(group[1:], result)
        elif len(_sound(group)) == 1:
            if not isinstance(result, Reject):
                raise result
            yield from self._by_record(group, [result])
        elif isinstance(result, Reject) or self._may_be_one_records_fault(result):
            for half in (group[: len(group) // 2], group[len(group) // 2 :]):
                called = self._in_its_turn(half) if self.pacing.applies else half
                yield from self._by_record(half, self._many(called))
        else:
            raise OfTheCall(result)

    def _may_be_one_records_fault(self, error: BaseException) -> bool:
        of_all = asks_to_wait(error) or isinstance(error, Misfit | ImproperlyConfigured)
        return not (of_all or self.step_call.may_retry(error))

    def _one(self, record: Any) -> Outcome:
        if isinstance(record, BadRecord):
            return _outcome(record)
        try:
            output = self._call(record)
        except Reject as reject:
            return _outcome(reject)
        if not isinstance(output, dict):
            raise Fatal(f"work must return a dict, not {type(output).__name__}")
        return _frozen(output)

    def _many(self, group: list[Any]) -> list[Any] | BaseException:
        if not (count := len(records := _sound(group))):
            return []
        try:
            outputs = self._call(records)
        except (NoPlace, OverBudget):  # no half of the call would fare better
            raise
        except (Exception, SystemExit) as error:
            return error
        if not isinstance(outputs, list | tuple):
            return Misfit(f"work must return a list, not {type(outputs).__name__}")
        if len(outputs) != count:
            return Misfit(
                f"work was given {count:,} record{'s' * (count != 1)}, and returned a list of "
                f"{len(outputs):,}. It must return a dict or a Reject for each, in order"
            )
        return list(outputs)

    def _results(
        self, call: Callable[[Any], T], arguments: Sequence[Any], threads: int
    ) -> Generator[T, None, None]:
        paced = self.pacing.applies
        if threads == 1:
            yield from map(call, map(self._in_its_turn, arguments) if paced else arguments)
            return
        pool, context = ThreadPoolExecutor(threads), copy_context()

        def one(argument: Any) -> T:
            return context.copy().run(_on_a_thread, call, argument)

        try:
            if paced:
                with self.pacing.threads():
                    yield from self._paced(arguments, threads, lambda each: pool.submit(one, each))
            else:
                yield from pool.map(one, arguments)
        finally:
            pool.shutdown(cancel_futures=True)

    def _paced(
        self, arguments: Sequence[Any], threads: int, launch: Callable[[Any], Future[T]]
    ) -> Iterator[T]:
        """A call takes its place only once a thread is free, so that it leaves on time."""
        launched: deque[Future[T]] = deque()

        def oldest() -> T:
            self.pacing.serve_until(launched[0].done)
            return launched.popleft().result()

        for argument in arguments:
            # Each wait for a place gives the oldest call its time anew, so those are few.
            while launched and (launched[0].done() or len(launched) >= 4 * threads):
                yield oldest()
            self.pacing.serve_until(lambda: sum(not each.done() for each in launched) < threads)
            while any(each.done() and _has_failed(each) for each in launched):
                yield oldest()  # no more leave until that is settled
            try:
                self._in_its_turn(argument)
            except NoPlace:
                while launched:
                    yield oldest()
                raise
            launched.append(launch(argument))
            self.pacing.watch(launched[-1])
        while launched:
            yield oldest()

    def _in_its_turn(self, argument: Any) -> Any:
        if _sound(argument if self.per_call else [argument]):
            self.pacing.before_a_call()
        return argument

    def _call(self, argument: Any) -> Any:
        if self.pacing.applies:
            return self.pacing.call(partial(authored.call, weightiest, self.work, argument))
        return authored.call(weightiest, self.work, argument)


def _has_failed(call: Future[Any]) -> bool:
    return bool(call.exception()) or isinstance(call.result(), BaseException)


def _on_a_thread(call: Callable[[Any], T], argument: Any) -> T:
    try:
        result = call(argument)
        if any(map(authored.in_a_transaction, connections.all(initialized_only=True))):
            raise Fatal(f"work {LEFT_OPEN}")
        return result
    finally:
        connections.close_all()


def _groups(records: Sequence[Any], most: int, alone: Container[int]) -> Iterator[list[Any]]:
    group: list[Any] = []
    for at, record in enumerate(records):
        if group and (len(group) == most or at in alone or at - 1 in alone):
            yield group
            group = []
        group.append(record)
    if group:
        yield group


def _sound(records: list[Any]) -> list[Any]:
    return [each for each in records if not isinstance(each, BadRecord)]


def _outcome(output: Any) -> Outcome:
    if isinstance(output, dict):
        return _frozen(output)
    if isinstance(output, BadRecord):
        return Rejection(reason=safe_text(output.reason))
    if isinstance(output, Reject):
        return Rejection(reason=describe(output))
    raise Fatal(f"work must give a dict or a Reject for each record, not {type(output).__name__}")


def _frozen(output: dict[str, Any]) -> Outcome:
    try:
        row = values.frozen(output)  # `work` may reuse the dict that it returned
        return row, row if isinstance(row, dict) else dict(output)
    except values.Unstorable as error:
        raise Fatal(f"its output's {error}") from None
