"""Speaking of what an entry has moved on from: an earlier effect or undo, or a key in doubt."""

from dataclasses import dataclass

from ledger.amendments.record import (
    UNDO_IN_DOUBT,
    Amending,
    Kind,
    NotAmended,
    amending,
    has_undo_in_doubt,
)
from ledger.amendments.undos import can_undo
from ledger.base.money import Money
from ledger.book import Book
from ledger.models import Amendment, Entry, Movement
from ledger.protocol import answers


@dataclass(frozen=True)
class Earlier:
    """A movement that counts, or else a key whose send may have happened."""

    entry: Entry
    kinds: list[Amendment.Kind]
    movement: Movement | None = None
    key: str = ""

    @property
    def reference(self) -> str:
        """What a form calls it."""
        return str(self.movement.pk) if self.movement else self.key

    @property
    def money(self) -> Money | None:
        if self.movement:
            return self.movement.money and abs(self.movement.money)
        return self.entry.money_in(self.entry.request_under(self.key))

    @property
    def is_undo(self) -> bool:
        return bool(self.movement and self.movement.reverses_id)


def earlier_ones(entry: Entry, book: Book | None = None) -> list[Earlier]:
    """Each with the amendments that it would take."""
    found = [
        Earlier(entry, [Kind.HAPPENED, Kind.DID_NOT_HAPPEN], key=key)
        for key in entry.left_in_doubt.split()
    ]
    if entry.undoes_id:
        return found
    book = book or Book(entry)
    for effect in filter(book.counts, book.effects):
        undos = book.undos_of(effect)
        if effect == book.current:
            undos = undos if len(undos) > 1 else []  # a single one goes with the entry's state
        elif not undos:
            kinds = [Kind.UNDO] if can_undo(entry, effect.pk, book) else []
            kinds += [Kind.REVERSED, Kind.DID_NOT_HAPPEN]
            listed = effect.confirmation_id in entry.left_standing.split("\n")
            found.append(Earlier(entry, kinds + [Kind.KEEP] * listed, effect))
        # An effect that was never named can't stand again, since nothing could then undo it.
        if effect.confirmation_id or len(undos) > 1:
            found += [Earlier(entry, [Kind.DID_NOT_HAPPEN], each) for each in undos]
    return found


def amend_earlier(
    entry_id: int,
    version: int,
    kind: str,
    reference: str,
    *,
    by: str,
    reason: str,
    confirmation_id: str = "",
) -> Entry:
    """Leaves the entry's state alone, and sends nothing."""
    with amending(entry_id, version, kind, by=by, reason=reason) as in_hand:
        entry = in_hand.entry
        if has_undo_in_doubt(entry):
            raise NotAmended(UNDO_IN_DOUBT)
        offered = earlier_ones(entry, in_hand.book)
        earlier = next((each for each in offered if each.reference == reference), None)
        if not earlier or kind not in earlier.kinds or kind == Kind.UNDO:
            raise NotAmended("That no longer applies. Look at the entry again.")
        if earlier.movement:
            in_hand.is_about(
                kind, earlier.movement.confirmation_id or "an undo done outside", earlier.money
            )
            _of_a_movement(in_hand, kind, earlier.movement)
        else:
            in_hand.is_about(kind, f"the key {earlier.key}", earlier.money)
            _of_a_key(in_hand, kind, earlier.key, confirmation_id)
        answers.change(entry, entry.state, in_hand.book.at, entry.detail)
    return entry


def _of_a_movement(in_hand: Amending, kind: str, movement: Movement) -> None:
    entry, book = in_hand.entry, in_hand.book
    undone = book.by_id(movement.reverses_id)
    in_hand.call_off_undos(undone or movement)
    if undone:
        in_hand.take_back_undo(movement)
    elif kind == Kind.REVERSED:
        book.undo(movement)
    elif kind == Kind.DID_NOT_HAPPEN:
        book.take_back(movement)
    else:
        listed = entry.left_standing.split("\n")
        entry.left_standing = "\n".join(each for each in listed if each != movement.confirmation_id)
    book.list_as_standing(undone)


def _of_a_key(in_hand: Amending, kind: str, key: str, confirmation_id: str) -> None:
    entry, book = in_hand.entry, in_hand.book
    if kind == Kind.DID_NOT_HAPPEN:
        entry.end_doubt_about(key)
        return
    confirmation_id = in_hand.checked_id(confirmation_id, under_key=key)
    movement = answers.record_happened(entry, book, key, confirmation_id)
    if not entry.undoes_id:
        book.list_as_standing(movement)
