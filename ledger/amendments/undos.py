"""Beginning an undo. It names the movement that it reverses, and is sent like any effect."""

from django.db import transaction

from ledger.actions import declared_action
from ledger.amendments.record import UNDO_IN_DOUBT, Kind, NotAmended, amending, has_undo_in_doubt
from ledger.base import clock, values
from ledger.book import Book, Writer
from ledger.models import DID_NOT_HAPPEN, UNSETTLED, Entry, Installation, Movement, State
from ledger.protocol import answers, being_sent

NO_UNDO = "Only an effect that stands, and whose provider has an undo, can be undone."
UNKNOWN_REQUEST = (
    "The ledger doesn't know what was asked for under this ID, so it can't ask for that to be "
    "undone. Undo it at the provider, then record “It was reversed”."
)


def can_undo(entry: Entry, movement_id: int | None = None, book: Book | None = None) -> bool:
    """The effect that the entry stands on, unless an earlier movement is named."""
    if entry.undoes_id or has_undo_in_doubt(entry):
        return False
    book = book or Book(entry)
    effect = book.by_id(movement_id) if movement_id else book.current
    if not effect or effect.reverses_id or not book.stands(effect):
        return False
    if effect == book.current:
        free = entry.state == State.CONFIRMED and not request_is_lost(effect)
    else:
        # One that waits to be sent is no obstacle: the new undo calls it off.
        free = bool(effect.request_json)
    action = declared_action(effect.provider, entry.action)
    return free and action is not None and action.reverse is not None


def request_is_lost(effect: Movement | None) -> bool:
    """An effect that was done outside may never have had a request."""
    return effect is not None and not effect.request_json and effect.kind != Movement.Kind.OUTSIDE


def why_no_undo(entry: Entry, movement_id: int | None = None) -> str:
    if has_undo_in_doubt(entry):
        return UNDO_IN_DOUBT
    book = Book(entry)
    return UNKNOWN_REQUEST if request_is_lost(book.by_id(movement_id) or book.current) else NO_UNDO


@transaction.atomic
def begin_undo(
    entry_id: int, version: int, *, by: str, reason: str, movement_id: int | None = None
) -> Entry:
    """Returns the undo's own entry, which is still to be sent."""
    with amending(entry_id, version, Kind.UNDO, by=by, reason=reason) as in_hand:
        entry, book = in_hand.entry, in_hand.book
        if not can_undo(entry, movement_id, book):
            raise NotAmended(why_no_undo(entry, movement_id))
        effect = book.by_id(movement_id) or book.current
        assert effect
        in_hand.call_off_undos(effect)
        if effect != book.current:
            in_hand.is_about(Kind.UNDO, effect.confirmation_id, effect.money)
        undo = open_undo(book, effect)
    return undo


def open_undo(book: Writer, effect: Movement) -> Entry:
    """For an admin and for a run alike. The caller has locked the entry with its undos."""
    entry = book.entry
    undo = next_undo(entry, effect)
    undo.save()
    if effect == book.current:
        answers.change(entry, State.REVERSING, book.at)
    else:
        book.list_as_standing(effect)
        if being_sent(entry, book.at):  # by another run, whose answer must still count
            entry.save()
        else:
            answers.change(entry, entry.state, book.at, entry.detail)
    return undo


def undo_under_way(book: Book, effect: Movement) -> Entry | None:
    """The undo of that effect which is in doubt, or else the one that is still to be sent."""
    undos = list(book.entry.undos.filter(undoes_movement=effect).order_by("pk"))
    found = [each for each in undos if each.state in UNSETTLED]
    if book.stands(effect):
        found += [each for each in undos if each.state in DID_NOT_HAPPEN and not each.called_off]
    return next(iter(found), None)


def undo_name(entry: Entry, number: int) -> str:
    return f"{entry.action}:undo" + (f":{number}" if number > 1 else "")


def next_undo(entry: Entry, effect: Movement) -> Entry:
    """Not yet saved."""
    now, name = clock.now(), undo_name(entry, entry.undos.count() + 1)
    action = declared_action(effect.provider, entry.action)
    request = {"confirmation_id": effect.confirmation_id, "request": effect.request or {}}
    return Entry(
        undoes=entry,
        undoes_movement=effect,
        action=name,
        subject=entry.subject,
        provider=action.provider if action else effect.provider,
        state=State.UNSENT,
        request_json=values.encode(request),
        key=Installation.key_for(name, entry.subject, 1),
        created_at=now,
        changed_at=now,
    )
