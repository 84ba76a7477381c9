"""A `run` that tells its trial of every call, so that a replay can be compared with it."""

import hashlib
import inspect
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import date, datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from ledger.actions import Action
from ledger.base import values
from runs.engine import RunContext
from runs.engine.attempt import Attempt
from runs.engine.errors import Stop
from runs.models import State
from runs.models.states import REASONS

if TYPE_CHECKING:
    from runs.testing.trial import Trial


class Traced(RunContext):
    def __init__(self, attempt: Attempt, retries: int, trial: "Trial") -> None:
        super().__init__(attempt, retries)
        self._trial, self._path = trial, list[str]()
        paths = trial.paths.setdefault(self.id, [])
        self._furthest = max(map(len, paths), default=0)
        paths.append(self._path)

    def step(self, name: str, fn: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
        with self._traced("step", name, *map(shown, args), *_captured(fn)):
            return super().step(name, fn, *args, **options)

    def transaction(self, name: str, fn: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
        with self._traced("transaction", name, *map(shown, args), *_captured(fn)):
            return super().transaction(name, fn, *args, **options)

    def parallel(self, calls: Mapping[str, Any], /, **options: Any) -> Any:
        terms = {name: list(_captured(fn)) for name, fn in calls.items()}
        with self._traced("parallel", min(terms, default=""), shown(dict(sorted(terms.items())))):
            return super().parallel(calls, **options)

    def effect(self, action: Action, subject: str, /, **request: Any) -> Any:
        with self._traced("effect", f"{action.name}:{subject}", *_terms(request)):
            return super().effect(self._trial.providers.stand_in(action), subject, **request)

    def try_effect(self, action: Action, subject: str, /, **request: Any) -> Any:
        with self._traced("try_effect", f"{action.name}:{subject}", *_terms(request)):
            return super().try_effect(self._trial.providers.stand_in(action), subject, **request)

    def undo(self, receipt: Any) -> Any:
        with self._traced("undo", f"the undo of {getattr(receipt, 'confirmation_id', receipt)}"):
            return super().undo(receipt)

    def shards(self, name: str, source: Any, work: Any, /, **options: Any) -> Any:
        records = shown(list(source)) if isinstance(source, Sequence) else "…"
        with self._traced("shards", name, records):
            return super().shards(name, source, work, **options)

    def sleep(self, name: str, until: Any) -> None:
        with self._traced("sleep", name, ends=until):
            super().sleep(name, until)

    def wait(self, name: str, **options: Any) -> Any:
        topic = shown(options.get("topic") or name)
        with self._traced("wait", name, f"topic={topic}", ends=options.get("timeout")):
            return super().wait(name, **options)

    def ask(self, name: str, question: str, **options: Any) -> Any:
        terms = shown(question), f"details={shown(options.get('details'))}"
        with self._traced("ask", name, *terms, ends=options.get("timeout")):
            return super().ask(name, question, **options)

    def children(self, name: str, agent: str, inputs: Any, /, **options: Any) -> Any:
        inputs = inputs if isinstance(inputs, dict | str) else list(inputs)
        with self._traced("children", name, repr(agent), shown(inputs)):
            return super().children(name, agent, inputs, **options)

    def changed(self, name: str) -> bool:
        with self._traced("changed", name):
            return super().changed(name)

    def note(self, text: str) -> None:
        if not self._attempt._inside:
            self._path.append(f"run.note({shown(str(text))})")
        super().note(text)

    @contextmanager
    def _traced(
        self, method: str, name: str, *terms: str, ends: float | datetime | None = None
    ) -> Iterator[None]:
        if self._attempt.stop:
            raise self._attempt.stop
        self._path.append(f"run.{method}({', '.join([repr(name), *terms])})")
        try:
            yield
        except Stop as stop:
            if stop.reason in REASONS[State.WAITING] and stop.until:
                self._trial.surroundings.expect(self.id, ends)
                self._trial.boundary(f"as it begins to wait at {name!r}")
            raise
        if len(self._path) >= self._furthest:
            self._trial.boundary(f"after {name!r} is saved")


def _terms(request: dict[str, Any]) -> list[str]:
    return [f"{name}={shown(value)}" for name, value in request.items()]


def _captured(fn: Callable[..., Any]) -> Iterator[str]:
    """The plain values that a lambda or a partial carries into its step, as arguments do."""
    found = dict(getattr(fn, "keywords", None) or {}) | dict(enumerate(getattr(fn, "args", ())))
    if inspect.isfunction(fn):
        for name, cell in zip(fn.__code__.co_freevars, fn.__closure__ or (), strict=True):
            with suppress(ValueError):  # not yet assigned
                found[name] = cell.cell_contents
    plain = str | int | float | bytes | date | Decimal | uuid.UUID
    return (f"{name}={shown(value)}" for name, value in found.items() if isinstance(value, plain))


def shown(value: Any) -> str:
    """The same for equal values. One that can't be stored is not compared."""
    try:
        text = values.encode(value)
    except values.Unstorable:
        return f"<{type(value).__name__}>"
    return (
        text if len(text) <= 80 else f"{text[:60]}…{hashlib.sha256(text.encode()).hexdigest()[:8]}"
    )
