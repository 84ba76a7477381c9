"""A trial's actions: the real ones, watched; or in their place, just what each declares."""

import inspect
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from ledger import actions
from ledger.actions import Action, Call, Refused
from ledger.base import authored


@dataclass
class Providers:
    real: bool
    refuse: Collection[str]

    # Every confirmation ID that was given, by entry.
    done: dict[str, list[str]] = field(default_factory=dict)
    by_key: dict[str, str] = field(default_factory=dict)
    refused: set[str] = field(default_factory=set)
    _replaced: dict[tuple[str, str], Action] = field(default_factory=dict)

    @contextmanager
    def in_place(self) -> Iterator[None]:
        try:
            yield
        finally:
            actions._declared.update(self._replaced)

    def stand_in(self, action: Action) -> Action:
        def find(call: Call, /, *args: Any, **request: Any) -> str | None:
            return self.by_key.get(call.key)

        watched = replace(
            action,
            send=self._watched(action, action.name, action.send),
            reverse=action.reverse and self._watched(action, f"{action.name}:undo", action.reverse),
        )
        if not self.real:
            watched.find, watched.find_reversal = (
                action.find and find,
                action.find_reversal and find,
            )
        # An undo finds its action by name, and must not reach the real one either.
        known_as = action.provider, action.name
        self._replaced.setdefault(known_as, actions._declared.get(known_as, action))
        actions._declared[known_as] = watched
        return watched

    def _watched(self, action: Action, name: str, real: Callable[..., Any]) -> Callable[..., str]:
        def send(call: Call, /, *args: Any, **request: Any) -> str:
            if name in self.refuse:
                self.refused.add(name)
                raise Refused("the test refuses it")
            if self.real:
                confirmation = str(authored.call(lambda _: None, real, call, *args, **request))
            made = self.done.setdefault(f"{name}:{call.subject}", [])
            if not self.real:
                known = self.by_key.get(call.key) if action.dedupes_for else None
                confirmation = known or f"{name}-{call.subject}-{len(made) + 1}"
            made += [confirmation] if confirmation not in made else []
            self.by_key[call.key] = confirmation
            return confirmation

        send.__signature__ = inspect.signature(real)  # type: ignore[attr-defined]
        return send
