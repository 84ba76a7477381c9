"""One run of an agent in this process, with at most one crash, and a record of all that it did."""

import hashlib
import inspect
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

from ledger import amendments
from ledger.actions import Action, Call
from ledger.base import authored, values
from ledger.models import UNSETTLED, Amendment, Entry
from runs.engine import RunContext, leases, sql
from runs.engine.attempt import Attempt
from runs.engine.errors import LeaseLost
from runs.engine.executor import execute
from runs.engine.watch import Watch
from runs.models import Run, State
from runs.models.rates import Deferral
from runs.operations import control

MOST_ATTEMPTS = 200
# Moves every part of a date and a time.
MUCH_LATER = timedelta(days=403, hours=7, minutes=11, seconds=13)


@dataclass
class Trial(Watch):
    run: Run
    # The number of the boundary to crash at, from 0; or None.
    crash_at: int | None
    real_actions: bool
    replay_much_later: bool
    on_crash: Callable[[], None]

    boundaries: list[str] = field(default_factory=list)
    # For each attempt, its `run.*` calls in order.
    paths: list[list[str]] = field(default_factory=list)
    # Every confirmation ID that a provider gave, by entry.
    done: dict[str, list[str]] = field(default_factory=dict)
    # What the agent returned, each time that it got to its end.
    results: list[str] = field(default_factory=list)
    _by_key: dict[str, str] = field(default_factory=dict)
    _attempt: Attempt | None = None
    _in_step: str = ""

    def go(self) -> None:
        for _ in range(MOST_ATTEMPTS):
            Run.objects.filter(pk=self.run.pk).exclude(due_at=None).update(
                due_at=self.run.created_at
            )
            Deferral.objects.filter(run=self.run).update(until=self.run.created_at)
            if claim := sql.claim(self.run.queue, uuid.uuid4().hex):
                with self._clock():
                    execute(claim, self, self._context)
                leases.release_dead_worker(
                    leases.Death(claim.worker, "was crashed by the test", shut_down=True)
                )
            self.run.refresh_from_db()
            if not self._settled_as_an_admin_would() and not self.run.is_moving:
                return

    def boundary(self, where: str) -> None:
        self.boundaries.append(where)
        if len(self.boundaries) - 1 == self.crash_at:
            assert self._attempt
            self.on_crash()
            # As after a real death, this attempt writes nothing more, whatever the agent catches.
            self._attempt.stop = LeaseLost()
            raise self._attempt.stop

    def enter_step(self, name: str, kind: str, seconds: float) -> None:
        self._in_step = {"shards": f"a shard of {name!r}", "effect": f"the send of {name!r}"}.get(
            kind, f"the step {name!r}"
        )
        self.boundary(f"before {self._in_step}")

    def back_in_step(self, name: str, kind: str, seconds: float) -> None:
        self._in_step = f"the step {name!r}"

    def enter_engine(self) -> None:
        was_in, self._in_step = self._in_step, ""
        if was_in and self._attempt and not self._attempt.stop:
            self.boundary(f"after {was_in}, before it is saved")

    def returned(self, result_json: str) -> None:
        self.results.append(_shown(values.decode(result_json)))
        self.boundary("after it has returned, before its result is saved")

    def _context(self, attempt: Attempt, retries: int) -> RunContext:
        self._attempt, self._in_step = attempt, ""
        self.paths.append([])
        return _Traced(attempt, retries, self)

    def _clock(self) -> Any:
        if not (self.replay_much_later and len(self.boundaries) > (self.crash_at or 0)):
            return nullcontext()
        import time_machine

        return time_machine.travel(datetime.now(UTC) + MUCH_LATER)

    def stand_in(self, action: Action) -> Action:
        """The action, watched; or in its place a provider with just what it declares."""

        def send(call: Call, /, **request: Any) -> str:
            made = self.done.setdefault(f"{action.name}:{call.subject}", [])
            if self.real_actions:
                confirmation = str(authored.call(lambda _: None, action.send, call, **request))
            elif action.dedupes_for and call.key in self._by_key:
                confirmation = self._by_key[call.key]
            else:
                confirmation = f"{action.name}-{call.subject}-{len(made) + 1}"
            made += [confirmation] if confirmation not in made else []
            self._by_key[call.key] = confirmation
            return confirmation

        send.__signature__ = inspect.signature(action.send)  # type: ignore[attr-defined]
        if self.real_actions or not action.find:
            return replace(action, send=send)
        return replace(action, send=send, find=lambda call, **_: self._by_key.get(call.key))

    def _settled_as_an_admin_would(self) -> bool:
        """Where only a person or the passing of time could settle a doubt, tells the truth."""
        step = self.run.steps.filter(name=self.run.step_name, entry__state__in=UNSETTLED).first()
        patient = step and step.state == "waiting" and self.run.attempt > 3
        if not (step and step.entry and (patient or step.state == "blocked")):
            return False
        entry: Entry = step.entry
        if entry.proposed_json:
            return False
        made = self._by_key.get(entry.key, "")
        kind = Amendment.Kind.HAPPENED if made else Amendment.Kind.DID_NOT_HAPPEN
        amendments.amend(
            entry.pk, entry.version, kind, by="test", reason="test", confirmation_id=made
        )
        if self.run.state == State.BLOCKED:
            control.resume(self.run.pk, "test")
        return True


class _Traced(RunContext):
    def __init__(self, attempt: Attempt, retries: int, trial: Trial) -> None:
        super().__init__(attempt, retries)
        self._trial = trial

    def step(self, name: str, fn: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
        with self._traced(
            name, f"run.step({', '.join([repr(name), *map(_shown, args), *_captured(fn)])})"
        ):
            return super().step(name, fn, *args, **options)

    def parallel(self, calls: Any, /, **options: Any) -> Any:
        named = dict(calls) if isinstance(calls, Mapping) else {}
        shown = (": ".join([repr(name), *_captured(fn)]) for name, fn in named.items())
        with self._traced(str(next(reversed(named), "")), f"run.parallel({', '.join(shown)})"):
            return super().parallel(calls, **options)

    def effect(self, action: Action, subject: str, /, **request: Any) -> Any:
        terms = "".join(f", {name}={_shown(value)}" for name, value in request.items())
        with self._traced(
            f"{action.name}:{subject}", f"run.effect({action.name}, {subject!r}{terms})"
        ):
            return super().effect(self._trial.stand_in(action), subject, **request)

    def shards(self, name: str, source: Any, work: Any, /, **options: Any) -> Any:
        records = _shown(list(source)) if isinstance(source, Sequence) else "…"
        with self._traced(name, f"run.shards({name!r}, {records})"):
            return super().shards(name, source, work, **options)

    def note(self, text: str) -> None:
        if not self._attempt._inside:
            self._trial.paths[-1].append(f"run.note({_shown(str(text))})")
        super().note(text)

    @contextmanager
    def _traced(self, name: str, call: str) -> Iterator[None]:
        if self._attempt.stop:
            raise self._attempt.stop
        self._trial.paths[-1].append(call)
        yield
        if len(self._trial.paths[-1]) > max(map(len, self._trial.paths[:-1]), default=0) - 1:
            self._trial.boundary(f"after {name!r} is saved")


def _captured(fn: Callable[..., Any]) -> Iterator[str]:
    """The plain values that a lambda or a partial carries into its step, as arguments do."""
    found = dict(getattr(fn, "keywords", None) or {}) | dict(enumerate(getattr(fn, "args", ())))
    if inspect.isfunction(fn):
        for name, cell in zip(fn.__code__.co_freevars, fn.__closure__ or (), strict=True):
            with suppress(ValueError):  # not yet assigned
                found[name] = cell.cell_contents
    plain = str | int | float | bytes | date | Decimal | uuid.UUID
    return (f"{name}={_shown(value)}" for name, value in found.items() if isinstance(value, plain))


def _shown(value: Any) -> str:
    """The same for equal values. One that can't be stored is not compared."""
    try:
        text = values.encode(value)
    except values.Unstorable:
        return f"<{type(value).__name__}>"
    return (
        text if len(text) <= 80 else f"{text[:60]}…{hashlib.sha256(text.encode()).hexdigest()[:8]}"
    )
