"""What every amendment shares: its locks, its checks and its record."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import transaction
from django.dispatch import Signal

from ledger import actions
from ledger.base import clock, locks, values
from ledger.base.money import Money
from ledger.base.redaction import typed_text
from ledger.base.wording import UNKNOWN
from ledger.book import Book, Writer
from ledger.models import DID_NOT_HAPPEN, UNSETTLED, Amendment, AuditEvent, Entry, Movement, State
from ledger.protocol import answers, being_sent

Kind = Amendment.Kind

BEING_SENT = "This entry is being sent. Wait for the provider's answer, then look again."
UNDO_IN_DOUBT = "Its undo may have been sent. Settle the undo's own entry first."
_HAPPENED_MEANS: dict[str, Amendment.Kind] = {
    State.CONFIRMED: Kind.CORRECT_ID,
    State.REVERSING: Kind.CALL_OFF,
    State.REVERSED: Kind.NOT_UNDONE,
}

# Sent with `entry` once an amendment is committed. The ledger can't reach runs itself.
amended = Signal()


class NotAmended(Exception):
    """Nothing was changed. The message says why, and `field` which part of the form is at fault."""

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


def meaning(state: str, kind: str) -> Amendment.Kind:
    return _HAPPENED_MEANS.get(state, Kind.HAPPENED) if kind == Kind.HAPPENED else Kind(kind)


def label(entry: Entry, kind: str, *, of_earlier: bool = False) -> str:
    if kind == Kind.UNDO:
        return entry.description.wording.undo_button or "Undo it"
    return str((Kind(kind) if of_earlier else meaning(entry.state, kind)).label)


def has_undo_in_doubt(entry: Entry) -> bool:
    return entry.undos.filter(state__in=UNSETTLED).exists()


def locked_with_undos(entry_id: int) -> Entry:
    """Its undos first, since a worker locks an undo's entry before the effect's."""
    list(Entry.objects.filter(undoes=entry_id).order_by("pk").select_for_update())
    return answers.locked(entry_id)


class Amending:
    """An amendment in hand. Its entry is locked, and its book writes under the admin's name."""

    def __init__(self, entry: Entry, record: Amendment, book: Writer) -> None:
        self.entry, self.record, self.book = entry, record, book
        self.name, self.money = label(entry, record.kind), entry.money

    def is_about(self, kind: str, about: str, money: Money | None) -> None:
        """It speaks of an earlier movement or key, not of the entry as it stands."""
        self.record.kind, self.record.about = kind, about
        self.name, self.money = label(self.entry, kind, of_earlier=True), money and abs(money)

    def call_off_undos(self, effect: Movement | None) -> None:
        """Whatever an admin says of an effect outranks an undo of it that has yet to be sent."""
        waiting = self.entry.undos.filter(undoes_movement=effect, state__in=DID_NOT_HAPPEN)
        for undo in waiting.filter(called_off=False) if effect else ():
            undo.called_off = True
            answers.touch(undo, self.book.at)

    def take_back_undo(self, undone: Movement) -> None:
        self.book.take_back(undone)
        undo = self.entry.undos.filter(pk=undone.undo_entry_id or 0, state=State.CONFIRMED).first()
        if undo and undo.confirmation_id == undone.confirmation_id:
            undo.confirmation_id, undo.confirmed_at, undo.called_off = "", None, True
            answers.change(undo, State.UNSENT, self.book.at, "an admin says that it did not happen")

    def checked_id(self, typed: str, *, under_key: str = "") -> str:
        """With `under_key`, it must not be what the entry is known to have done under another."""
        if not (confirmation_id := values.storable(" ".join(typed.split()))):
            raise NotAmended("Give the provider's confirmation ID.", "confirmation_id")
        known = self.book.named(confirmation_id, self.book.made_by(self.entry))
        if under_key and known and known.key != under_key and self.book.counts(known):
            raise NotAmended(
                f"{confirmation_id} is another {self.entry.noun}, which the ledger has already.",
                "confirmation_id",
            )
        alike = [each for each in self.book.movements if each.confirmation_id == confirmation_id]
        for other in () if known and self.book.counts(known) else alike:
            if other.kind != Movement.Kind.CORRECTION and self.book.counts(other):
                raise NotAmended(
                    f"{confirmation_id} is the ID of a {other.noun} that the ledger has already. "
                    "Give this one's own.",
                    "confirmation_id",
                )
        # An undo would go to the other's effect. One done outside may well cover two subjects.
        same = Movement.objects.filter(
            action=self.entry.base_action, confirmation_id=confirmation_id
        )
        for other in same.exclude(entry=self.book.entry).exclude(provider="").order_by("-pk")[:20]:
            if other.kind != Movement.Kind.CORRECTION and Book(other.entry).counts(other):
                owner = other.undo_entry or other.entry
                raise NotAmended(f"That ID belongs to the {owner}.", "confirmation_id")
        return confirmation_id


@contextmanager
def amending(entry_id: int, version: int, kind: str, *, by: str, reason: str) -> Iterator[Amending]:
    """Locks the entry as the admin saw it, and records what the body then does to it."""
    if not reason.strip():
        raise NotAmended("Give a reason.", "reason")
    with transaction.atomic():
        locks.expire_if_idle()
        entry = locked_with_undos(entry_id)
        now = clock.now()
        if being_sent(entry, now):
            raise NotAmended(BEING_SENT)
        if entry.description is UNKNOWN and actions.unloaded:  # its amount would be lost for good
            raise NotAmended(
                f"This server can't import {', '.join(actions.unloaded)}. Mend that first."
            )
        if entry.version != version:
            raise NotAmended(changed_since(entry))
        record = Amendment(
            entry=entry,
            kind=meaning(entry.state, kind),
            by=by,
            reason=typed_text(reason.strip()),
            before=_facts(entry),
            at=now,
        )
        in_hand = Amending(entry, record, answers.writer(entry, by, now, stated=True))
        yield in_hand
        record.after = _facts(entry) | {"amount": str(in_hand.money or "")}
        record.save()
        details = "".join(f", {each}" for each in (record.about, in_hand.money) if each)
        AuditEvent.record(
            by, f"{in_hand.name}: the {entry}{details}. {record.reason}", entry.get_absolute_url()
        )
        transaction.on_commit(lambda: amended.send(Amendment, entry=entry), robust=True)


def changed_since(entry: Entry) -> str:
    last = entry.amendments.order_by("pk").last()
    amendment = (
        f" Its last amendment was “{last.get_kind_display()}”, by {last.by}." if last else ""
    )
    return (
        "This entry has changed since you opened the form, so this press saved nothing. "
        f"It is now: {entry.get_state_display().lower()}.{amendment}"
    )


def _facts(entry: Entry) -> dict[str, Any]:
    names = ("state", "confirmation_id", "key", "provider", "accepted_json", "contradicted", "kept")
    return {name: getattr(entry, name) for name in names}
