"""One effect's movements, in memory, by the rules that ledger/book.py had when 0004 was written."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple

from .terms import Terms, money_in


class Author(NamedTuple):
    by: str
    at: datetime
    stated: bool


@dataclass(eq=False)
class Movement:
    id: int
    kind: str
    provider: str
    key: str
    confirmation_id: str
    request_json: str
    sign: int
    amount: int | None
    currency: str
    by: str
    at: datetime
    stated: bool
    reverses_id: int | None = None
    undo_entry_id: int | None = None


class Book:
    author: Author

    def __init__(self, ids: Iterator[int]) -> None:
        self.ids = ids
        self.movements: list[Movement] = []

    @property
    def effects(self) -> list[Movement]:
        return [each for each in self.movements if not each.reverses_id]

    def reversals(self, movement: Movement, kind: str) -> list[Movement]:
        """Whether or not they count."""
        return [
            each for each in self.movements if (each.reverses_id, each.kind) == (movement.id, kind)
        ]

    def counts(self, movement: Movement) -> bool:
        return not any(map(self.counts, self.reversals(movement, "correction")))

    def undos_of(self, effect: Movement) -> list[Movement]:
        return list(filter(self.counts, self.reversals(effect, "undone")))

    def stands(self, effect: Movement) -> bool:
        return self.counts(effect) and not self.undos_of(effect)

    def effect(self, key: str, confirmation_id: str, terms: Terms) -> Movement:
        amount, currency = money_in(terms.request_json)
        movement = Movement(
            id=next(self.ids),
            kind="confirmed" if terms.provider else "outside",
            provider=terms.provider,
            key=key,
            confirmation_id=confirmation_id,
            request_json=terms.request_json,
            sign=1,
            amount=amount,
            currency=currency,
            **self.author._asdict(),
        )
        self.movements.append(movement)
        return movement

    def undo(
        self, effect: Movement, key: str = "", confirmation_id: str = "", entry: int | None = None
    ) -> Movement:
        self.reinstate(effect)  # what was undone had happened
        return self._opposite(
            effect, kind="undone", key=key, confirmation_id=confirmation_id, undo_entry_id=entry
        )

    def take_back(self, movement: Movement) -> None:
        if self.counts(movement):
            self._opposite(movement, kind="correction")

    def reinstate(self, movement: Movement) -> None:
        for correction in self.reversals(movement, "correction"):
            self.take_back(correction)

    def rename(self, effect: Movement, confirmation_id: str) -> Movement:
        undos = self.undos_of(effect)
        for each in (*undos, effect):
            self.take_back(each)
        terms = Terms(effect.provider, effect.request_json)
        renamed = self.effect(effect.key, confirmation_id, terms)
        for each in undos:
            self.undo(renamed, each.key, each.confirmation_id, each.undo_entry_id)
        return renamed

    def _opposite(self, movement: Movement, **columns: Any) -> Movement:
        opposite = replace(
            movement,
            id=next(self.ids),
            reverses_id=movement.id,
            sign=-movement.sign,
            amount=None if movement.amount is None else -movement.amount,
            **self.author._asdict(),
            **columns,
        )
        self.movements.append(opposite)
        return opposite


def named(confirmation_id: str, among: list[Movement]) -> Movement | None:
    return next((each for each in among[::-1] if each.confirmation_id == confirmation_id), None)
