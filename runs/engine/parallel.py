"""`run.parallel`: ordinary steps, several at a time.

Only an author's code runs on the other threads. The agent's own launches each call, and writes
down each value or failed try as it comes, so that a kill costs only the calls in flight.
"""

import heapq
import json
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from hashlib import blake2b
from queue import Empty
from typing import Any

from django.db import transaction
from django.db.models import F

from ledger.base import clock
from ledger.base.rates import Limit
from ledger.base.reasons import Reason
from ledger.base.redaction import describe
from runs.engine import claims
from runs.engine.attempt import Attempt
from runs.engine.call_threads import MOMENT_SECONDS, Call, CallThreads, Ending
from runs.engine.errors import LeaseLost, Stop
from runs.engine.step_call import StepCall
from runs.engine.tries import EndedTry, write_try
from runs.engine.watch import SEVERAL
from runs.models import Step
from runs.models.rates import Deferral

MOST_CALLS, MOST_AT_ONCE = 10_000, 256
# The supervisor leaves this long to CallThreads, which can end an overrun at no cost to the others.
GRACE_SECONDS = 2
# Each wake-up replays every call, so the more there are, the more retries share one.
SLACK_SECONDS_A_CALL = 0.005

Fallback = Callable[[str, BaseException], Any]


def run_parallel(
    attempt: Attempt,
    calls: Mapping[str, Callable[[], Any]],
    concurrency: int,
    retries: int,
    seconds: float,
    fallback: Fallback | None,
    limit: Limit | None,
) -> dict[str, str]:
    """Each value's JSON, in the order of the calls."""
    functions = _checked(calls, concurrency, fallback)
    if not functions:
        return {}
    with attempt.step_calls(list(functions), Step.Kind.STEP, retries, seconds) as step_calls:
        if unfinished := [each for each in step_calls if not each.done]:
            number = _number_for(step_calls[0].name)
            for each in unfinished:
                each.limit, each.parallel_call = limit, number
            with closing(CallThreads(seconds)) as threads:
                Parallel(attempt, functions, fallback, concurrency, threads).run(unfinished)
        return {each.name: each.saved.value_json or "null" for each in step_calls}


def _number_for(first_name: str) -> int:
    """Tells this call from the run's others, and is the same on every replay."""
    return int.from_bytes(blake2b(first_name.encode(), digest_size=8).digest(), signed=True)


def _checked(
    calls: Mapping[str, Callable[[], Any]], concurrency: int, fallback: Fallback | None
) -> dict[str, Callable[[], Any]]:
    if not isinstance(calls, Mapping):
        raise TypeError(f"run.parallel takes a dict of functions, not {type(calls).__name__}")
    if len(calls) > MOST_CALLS:
        raise ValueError(
            f"run.parallel takes at most {MOST_CALLS:,} calls, not {len(calls):,}. "
            "For more, use run.shards"
        )
    if concurrency > MOST_AT_ONCE:
        raise ValueError(f"concurrency must be at most {MOST_AT_ONCE}, not {concurrency:,}")
    for name, function in (functions := dict(calls)).items():
        if not callable(function):
            raise TypeError(
                f"The call {name!r} must be a function, not {type(function).__name__}. "
                "Give partial(fn, ...) in place of fn(...)"
            )
    if fallback is not None and not callable(fallback):
        raise TypeError(f"fallback must be a function, not {type(fallback).__name__}")
    return functions


@dataclass(order=True)
class NextTry:
    due: float  # by time.monotonic()
    place: int
    step_call: StepCall = field(compare=False)
    # What parks the run until then, if it has been put off.
    stop: Stop | None = field(compare=False, default=None)


class Parallel:
    def __init__(
        self,
        attempt: Attempt,
        functions: dict[str, Callable[[], Any]],
        fallback: Fallback | None,
        concurrency: int,
        threads: CallThreads,
    ) -> None:
        self.attempt, self.functions, self.fallback = attempt, functions, fallback
        self.threads = threads
        self.places = {name: place for place, name in enumerate(functions)}
        # One at a time, so that the call which kills or freezes its process is found.
        crashing = attempt.claim.crashes >= claims.CRASHES_BEFORE_ALONE and not attempt.progressed
        self.concurrency = 1 if crashing else concurrency
        self.to_try: list[NextTry] = []  # a heap
        self.in_flight: set[Call] = set()
        self.failed: dict[int, Stop] = {}  # for good, by place
        self.halt: Stop | None = None  # once it is set, nothing more is launched
        self.overran = False

    def run(self, step_calls: list[StepCall]) -> None:
        """Returns if every one is saved, and otherwise raises what stops the run."""
        try:
            self._take_up(step_calls)
            while self.in_flight or self._may_launch():
                # What has finished is saved first, which is also how a Pause or a Cancel is seen.
                if self.threads.endings.empty() and self._may_launch():
                    self._launch_the_next()
                elif ending := self._next_ending():
                    self._settle(ending)
        except (Stop, Exception) as error:
            # Nothing more can be written. The calls are seen out, so that none runs unwatched.
            self.halt = error if isinstance(error, Stop) else Stop(reason=None)
            while self.in_flight:
                self._next_ending()
            raise
        if stop := self.attempt.stop or self.halt or self._outcome():
            raise stop

    def _take_up(self, step_calls: list[StepCall]) -> None:
        """Goes on from where earlier attempts left each."""
        tried = any(each.saved.state for each in step_calls)
        waits, failures = self.attempt.surely(self._earlier_stops) if tried else ({}, {})
        for step_call in step_calls:
            saved, name = step_call.saved, step_call.name
            resumed = not (saved.tries_spent or saved.waits_spent)
            if overdue := step_call.overdue():
                self._settle_error(Ending(Call(step_call, self.functions[name]), overdue))
            elif name in failures and not resumed:
                self.failed[self.places[name]] = failures[name]
            elif name in waits:
                self._put_off(step_call, waits[name])
            else:
                heapq.heappush(self.to_try, NextTry(0, self.places[name], step_call))

    def _earlier_stops(self) -> tuple[dict[str, Stop], dict[str, Stop]]:
        run_id, now = self.attempt.claim.run_id, clock.now()
        steps = Step.objects.filter(run=run_id, kind=Step.Kind.STEP)
        errors = dict(steps.filter(state=Step.State.WAITING).values_list("name", "error"))
        deferrals = Deferral.objects.filter(run=run_id).values_list("step_name", "reason", "until")
        waits = {
            name: Stop(Reason(reason), errors[name], "", until - now, until, name)
            for name, reason, until in deferrals
            if name in errors
        }
        failures = {}
        failed = steps.filter(state=Step.State.FAILED)
        for name, error, kept in failed.values_list("name", "error", "request_json"):
            reason, traceback = json.loads(kept) if kept else (Reason.STEP_FAILED, "")
            failures[name] = Stop(Reason(reason), error, traceback, step_name=name)
        return waits, failures

    def _put_off(self, step_call: StepCall, stop: Stop) -> None:
        seconds = stop.delay.total_seconds()
        # One that is past due goes first, since it may hold a place under a Limit.
        due = time.monotonic() + seconds if seconds >= 0 else seconds
        heapq.heappush(self.to_try, NextTry(due, self.places[step_call.name], step_call, stop))

    def _may_launch(self) -> bool:
        return self._seconds_to_a_launch() <= 0

    def _seconds_to_a_launch(self) -> float:
        held = self.halt or self.overran or self.attempt.stop
        if held or not self.to_try or len(self.in_flight) >= self.concurrency:
            return float("inf")
        return self.to_try[0].due - time.monotonic()

    def _launch_the_next(self) -> None:
        step_call = heapq.heappop(self.to_try).step_call
        try:
            self.attempt.yield_if_asked()
            if step_call.limit or step_call.saved.state:  # it will ask the database
                self.attempt.watch.enter_engine()
            step_call.wait_for_a_place()
        except LeaseLost:
            raise
        except Stop as stop:
            self.halt = stop
        else:
            step_call.began = time.monotonic()
            self._launch(Call(step_call, self.functions[step_call.name]))

    def _launch(self, call: Call) -> None:
        kind, seconds = self._kind(len(self.in_flight) + 1), self.threads.seconds + GRACE_SECONDS
        self.attempt.watch.enter_step(call.step_call.name, kind, seconds)
        self.threads.start(call)
        self.in_flight.add(call)

    def _kind(self, in_flight: int) -> str:
        return SEVERAL if in_flight > 1 or self.overran else Step.Kind.STEP

    def _next_ending(self) -> Ending | None:
        """None if it is time to look again at the deadlines, or at the retries."""
        watch, endings = self.attempt.watch, self.threads.endings
        kind = self._kind(len(self.in_flight))
        first = min(self.in_flight, key=lambda call: call.deadline)
        left = first.deadline - time.monotonic()
        if endings.empty():
            watch.back_in_step(first.step_call.name, kind, left + GRACE_SECONDS)
        seconds = min(max(left, MOMENT_SECONDS), max(self._seconds_to_a_launch(), 0), 3600)
        try:
            ending = endings.get(timeout=seconds)
        except Empty:
            return None
        self.in_flight.remove(ending.call)
        watch.back_in_step(ending.call.step_call.name, SEVERAL, GRACE_SECONDS)
        return ending

    def _settle(self, ending: Ending) -> None:
        attempt, call, outcome = self.attempt, ending.call, ending.outcome
        attempt.watch.enter_engine()
        self.overran |= ending.overran
        only_a_sibling_erred = attempt.nested_in and call.step_call.name not in attempt.nested_in
        if attempt.stop and not only_a_sibling_erred:
            call.step_call.keep_its_lines(attempt.stop)
            return
        if isinstance(outcome, Stop):
            self.halt = outcome
        elif isinstance(outcome, BaseException):
            self._settle_error(ending)
        else:
            attempt.usage.take(call.summary)
            call.step_call.save(outcome, error=describe(call.instead_of) if call.instead_of else "")

    def _settle_error(self, ending: Ending) -> None:
        step_call, error = ending.call.step_call, ending.outcome
        assert isinstance(error, BaseException)
        may_fall_back = not (ending.mistake or ending.call.instead_of)
        if self.fallback and may_fall_back and step_call.may_fall_back(error):
            self._launch(Call(step_call, partial(self.fallback, step_call.name, error), error))
            return
        stop = step_call.failure(error, Reason.TIMED_OUT if ending.overran else ending.mistake)
        changes, stop.step_changes = stop.step_changes, {}
        ended, stop.ended_try = stop.ended_try, None
        if changes["state"] == Step.State.WAITING:
            self._put_off(step_call, stop)
        else:
            self.failed[self.places[step_call.name]] = stop
            # For a later attempt, if the run fails only then. A plain step has no request.
            changes["request_json"] = json.dumps([stop.reason, stop.traceback])
        self.attempt.surely(partial(self._write_the_try, step_call, changes, ended))
        step_call.saved = step_call.saved._replace(
            **{name: changes[name] for name in ("state", "tries_spent", "waits_spent")}
        )

    @transaction.atomic
    def _write_the_try(
        self, step_call: StepCall, changes: dict[str, Any], ended: EndedTry | None
    ) -> None:
        """It is safe to repeat, since each try changes one of the two counts."""
        fence = self.attempt.hold_fence()
        self.attempt.pause_requested = fence.pause_requested
        step, is_new = Step.objects.get_or_create(
            run_id=self.attempt.claim.run_id,
            name=step_call.name,
            defaults={**changes, "failures": 1, "started_at": clock.now()},
        )
        if (step.tries_spent, step.waits_spent) != (changes["tries_spent"], changes["waits_spent"]):
            Step.objects.filter(pk=step.pk).update(failures=F("failures") + 1, **changes)
        elif not is_new:
            return
        if ended:
            write_try(self.attempt.claim.run_id, self.attempt.claim.attempt, ended)

    def _outcome(self) -> Stop | None:
        """One that has failed for good fails the run once the others have had their tries."""
        if self.to_try and (self.to_try[0].due > time.monotonic()):
            by = self.to_try[0].due + SLACK_SECONDS_A_CALL * len(self.functions)
            return max(each for each in self.to_try if each.due <= by).stop
        if self.failed and not self.to_try:
            return self.failed[min(self.failed)]
        # After an overrun the process is replaced, and the run goes on in another.
        return Stop(reason=None) if self.to_try or self.overran else None
