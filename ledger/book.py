"""An effect's movements: which of them count, and how more are added.

Whoever adds one holds the lock on the effect's own entry, and commits it with what it learned.
"""

from datetime import datetime
from typing import Any

from ledger.base.money import Money
from ledger.models import DID_NOT_HAPPEN, Entry, Movement, State

Kind = Movement.Kind


class Book:
    def __init__(self, entry: Entry, movements: list[Movement] | None = None) -> None:
        """`entry` is the effect's own, never an undo's."""
        self.entry = entry
        self.movements: list[Movement] = (
            list(entry.movements.order_by("pk")) if movements is None else movements
        )

    @property
    def effects(self) -> list[Movement]:
        return [each for each in self.movements if not each.reverses_id]

    @property
    def undos(self) -> list[Movement]:
        return [each for each in self.movements if each.kind == Kind.UNDONE]

    @property
    def current(self) -> Movement | None:
        """The effect that the entry's state speaks of."""
        if self.entry.state not in (State.CONFIRMED, State.REVERSING, State.REVERSED):
            return None
        return self.named(self.entry.confirmation_id)

    @property
    def earlier_standing(self) -> list[Movement]:
        current = self.current
        return [each for each in self.effects if each != current and self.stands(each)]

    def named(self, confirmation_id: str, among: list[Movement] | None = None) -> Movement | None:
        among = self.effects if among is None else among
        return next((each for each in among[::-1] if each.confirmation_id == confirmation_id), None)

    def by_id(self, movement_id: int | None) -> Movement | None:
        return next((each for each in self.movements if each.pk == movement_id), None)

    def made_by(self, entry: Entry) -> list[Movement]:
        """The effects of an effect's entry, or the undos of an undo's."""
        if not entry.undoes_id:
            return self.effects
        return [each for each in self.undos if each.undo_entry_id == entry.pk]

    def accounts_for(self, entry: Entry, key: str, confirmation_id: str) -> bool:
        """Whether it is counted already, by its ID or as reversed before it had one."""
        counted = [each for each in self.made_by(entry) if each.key == key and self.counts(each)]
        return any(each.confirmation_id in (confirmation_id, "") for each in counted)

    def counts(self, movement: Movement) -> bool:
        """False while a correction takes it back. A correction can itself be taken back."""
        return not self._reversals(movement, Kind.CORRECTION)

    def undos_of(self, effect: Movement) -> list[Movement]:
        return self._reversals(effect, Kind.UNDONE)

    def other_undos(self, undo: Entry) -> list[Movement]:
        """Those that already count against the effect of an undo's entry, but for its own."""
        effect = self.by_id(undo.undoes_movement_id)
        own = self.named(undo.confirmation_id, self.made_by(undo))
        return [each for each in self.undos_of(effect) if each != own] if effect else []

    def stand_in_for(self, undo: Entry) -> Movement | None:
        """An admin's word, with no ID, for what this undo was to do and is not known to have."""
        return self.named("", self.other_undos(undo)) if undo.state in DID_NOT_HAPPEN else None

    def stands(self, effect: Movement) -> bool:
        return self.counts(effect) and not self.undos_of(effect)

    def as_corrected(self, effect: Movement) -> Movement | None:
        """The effect itself, or what an admin renamed it to. None if it was only taken back."""
        if not (corrections := self._reversals(effect, Kind.CORRECTION)):
            return effect
        taken_back = corrections[-1]
        for each in self.movements[self.movements.index(taken_back) :]:
            if (each.sign, each.key, each.at) == (1, effect.key, taken_back.at):
                return self.as_corrected(self._effect_of(each))
        return None

    def _effect_of(self, movement: Movement) -> Movement:
        """An ID that is put back as it was gets a correction of its correction."""
        reversed_ = self.by_id(movement.reverses_id)
        return self._effect_of(reversed_) if reversed_ else movement

    def _reversals(self, movement: Movement, kind: str) -> list[Movement]:
        found = [
            each for each in self.movements if (each.reverses_id, each.kind) == (movement.pk, kind)
        ]
        return list(filter(self.counts, found))


class Writer(Book):
    """A book that one author adds to, at one time."""

    def __init__(
        self,
        entry: Entry,
        by: str,
        at: datetime,
        *,
        stated: bool,
        movements: list[Movement] | None = None,
    ) -> None:
        super().__init__(entry, movements)
        self.by, self.at, self.stated = by, at, stated

    def confirmed(self, entry: Entry, key: str, confirmation_id: str) -> Movement:
        """Once for each key and ID, however often it is heard. `entry` may be an undo's."""
        mine = self.made_by(entry)
        # An admin gives an ID without knowing which key it was sent under.
        same = [
            each
            for each in mine
            if each.key == key or self.stated or (each.stated and key != entry.key)
        ]
        if known := self.named(confirmation_id, same):
            self.reinstate(known)
            return known
        if nameless := self.named(
            "", [each for each in mine if each.key == key and self.counts(each)]
        ):
            return self.rename(nameless, confirmation_id)
        if undone := self.by_id(entry.undoes_movement_id):
            return self.undo(undone, confirmation_id, key=key, undo_entry=entry)
        request_json = entry.request_under(key)
        return self.effect(key, confirmation_id, request_json, entry.money_in(request_json))

    def effect(
        self, key: str, confirmation_id: str, request_json: str, money: Money | None
    ) -> Movement:
        provider = self._provider_under(key)
        return self._add(
            kind=Kind.CONFIRMED if provider else Kind.OUTSIDE,
            provider=provider,
            sign=1,
            key=key,
            confirmation_id=confirmation_id,
            request_json=request_json,
            amount=money.minor_units if money else None,
            currency=money.currency if money else "",
        )

    def _provider_under(self, key: str) -> str:
        """A key has one provider. The amendment that moved the entry on from it recorded which."""
        provider: str = self.entry.provider
        if key == self.entry.key:
            return provider
        if known := next((each for each in self.effects if each.key == key), None):
            return str(known.provider)
        last = self.entry.amendments.filter(before__key=key).order_by("pk").last()
        return str(last.before.get("provider", provider)) if last else provider

    def undo(self, effect: Movement, confirmation_id: str = "", **columns: Any) -> Movement:
        self.reinstate(effect)  # what was undone had happened
        return self._opposite(effect, Kind.UNDONE, confirmation_id=confirmation_id, **columns)

    def take_back(self, movement: Movement) -> None:
        if self.counts(movement):
            self._opposite(movement, Kind.CORRECTION, **_identity(movement))

    def reinstate(self, movement: Movement) -> None:
        for correction in self._reversals(movement, Kind.CORRECTION):
            self.take_back(correction)

    def rename(self, effect: Movement, confirmation_id: str) -> Movement:
        """Takes it back with its undos, and writes them all again under the right ID."""
        undos = self.undos_of(effect)
        for each in (*undos, effect):
            self.take_back(each)
        renamed = self.effect(effect.key, confirmation_id, effect.request_json, effect.money)
        for each in undos:
            self.undo(renamed, **_identity(each))
        return renamed

    def _opposite(self, movement: Movement, kind: str, **columns: Any) -> Movement:
        return self._add(
            kind=kind,
            provider=movement.provider,
            reverses=movement,
            sign=-movement.sign,
            request_json=movement.request_json,
            amount=None if movement.amount is None else -movement.amount,
            currency=movement.currency,
            **columns,
        )

    def _add(self, **columns: Any) -> Movement:
        movement: Movement = Movement.objects.create(
            entry=self.entry,
            action=self.entry.action,
            subject=self.entry.subject,
            stated=self.stated,
            by=self.by[:200],
            at=self.at,
            **columns,
        )
        self.movements.append(movement)
        return movement

    def list_as_standing(self, effect: Movement | None = None) -> None:
        """Keeps `left_standing` true, with `effect` added. The caller saves the entry."""
        listed = set(self.entry.left_standing.split("\n"))
        if effect and not self.entry.description.resendable:
            listed.add(effect.confirmation_id)
        standing = dict.fromkeys(each.confirmation_id for each in self.earlier_standing)
        self.entry.left_standing = "\n".join(each for each in standing if each and each in listed)


def _identity(movement: Movement) -> dict[str, Any]:
    names = ("key", "confirmation_id", "undo_entry_id")
    return {name: getattr(movement, name) for name in names}
