"""Amending an entry as it stands, and entering an effect that was done outside."""

from django.db import transaction

from ledger.amendments.record import (
    BEING_SENT,
    UNDO_IN_DOUBT,
    Amending,
    Kind,
    NotAmended,
    amending,
    has_undo_in_doubt,
)
from ledger.amendments.undos import can_undo, why_no_undo
from ledger.base import clock, locks, values
from ledger.base.money import Money
from ledger.models import (
    ANY_REQUEST,
    DID_NOT_HAPPEN,
    SAME_AMOUNT,
    UNSETTLED,
    Amendment,
    Entry,
    Installation,
    Movement,
    State,
)
from ledger.proposals import next_proposal
from ledger.protocol import answers, being_sent

# After these a run sends again, so an earlier sender that is still alive could make it twice.
LEAD_TO_A_SEND = (Kind.DID_NOT_HAPPEN, Kind.AGAIN)


def available(entry: Entry) -> list[Amendment.Kind]:
    """What `amend` would take for this entry now."""
    if being_sent(entry, clock.now()) or has_undo_in_doubt(entry):
        return []
    confirmed, doubt = entry.state == State.CONFIRMED, entry.state in UNSETTLED
    original = not entry.undoes_id
    absent = entry.state in DID_NOT_HAPPEN
    stuck = entry.state == State.UNSENT and bool(entry.reference)  # on what the provider has lost
    flagged = entry.contradicted or bool(entry.left_standing)
    offered = {
        Kind.ACCEPT: confirmed and bool(entry.proposed_json),
        Kind.HAPPENED: True,
        Kind.DID_NOT_HAPPEN: doubt or (confirmed and original),
        Kind.REVERSED: original and (confirmed or doubt or entry.state == State.REVERSING),
        Kind.AGAIN: doubt or stuck or (original and (confirmed or entry.state == State.REVERSED)),
        Kind.KEEP: flagged or ((confirmed or absent) and original and not entry.kept),
    }
    return [kind for kind, allowed in offered.items() if allowed]


def sender_may_be_alive(entry: Entry) -> bool:
    """Whatever the state: an earlier amendment does nothing to stop a sender."""
    return entry.sends.filter(key=entry.key, ended_at=None).exists()


def obstacle(entry: Entry, kind: str) -> str:
    """Why this amendment would be refused now, or "" if it wouldn't."""
    if being_sent(entry, clock.now()):
        return BEING_SENT
    if kind == Kind.UNDO:
        return "" if can_undo(entry) else why_no_undo(entry)
    if kind == Kind.RELEASE or kind in available(entry):
        return ""
    if has_undo_in_doubt(entry):
        return UNDO_IN_DOUBT
    return f"That doesn't apply to an entry that is {entry.get_state_display().lower()}."


def amend(
    entry_id: int,
    version: int,
    kind: str,
    *,
    by: str,
    reason: str,
    confirmation_id: str = "",
    override: bool = False,
) -> Entry:
    with amending(entry_id, version, kind, by=by, reason=reason) as in_hand:
        entry, record = in_hand.entry, in_hand.record
        if kind not in available(entry):
            raise NotAmended(obstacle(entry, kind) or "That is not done by amending the entry.")
        record.override = kind in LEAD_TO_A_SEND and sender_may_be_alive(entry)
        if record.override and not override:
            raise NotAmended(
                "The worker that sent this was never seen to end, so its request may still arrive. "
                "Make sure that it is gone, then confirm that you have.",
                "override",
            )
        _apply(in_hand, confirmation_id)
    return entry


@transaction.atomic
def enter(
    action: str,
    subject: str,
    confirmation_id: str,
    *,
    by: str,
    reason: str,
    request_json: str = "",
    money: Money | None = None,
) -> Entry:
    """Records an effect done outside. It satisfies that request, or else any for that amount."""
    locks.expire_if_idle()
    now, accepted = clock.now(), ""
    if money and not request_json:
        terms = {"amount": money.minor_units, "currency": money.currency.lower()}
        request_json, accepted = values.encode(terms), SAME_AMOUNT
    entry: Entry
    entry, created = Entry.objects.get_or_create(
        action=action,
        subject=subject,
        defaults={
            "state": State.UNSENT,
            "request_json": request_json or "{}",
            "accepted_json": accepted if request_json else ANY_REQUEST,
            "key": Installation.key_for(action, subject, 1),
            "created_at": now,
            "changed_at": now,
        },
    )
    if not created:
        raise NotAmended(
            f"The ledger already has the {entry}. Amend that entry instead.", "subject"
        )
    with amending(entry.pk, entry.version, Kind.ENTERED, by=by, reason=reason) as in_hand:
        _apply(in_hand, confirmation_id)
    return in_hand.entry


def _apply(in_hand: Amending, confirmation_id: str) -> None:
    entry, book, kind = in_hand.entry, in_hand.book, in_hand.record.kind
    state, was_current = entry.state, None if entry.undoes_id else book.current
    if kind not in (Kind.ACCEPT, Kind.KEEP):
        in_hand.call_off_undos(was_current)
    match kind:
        case Kind.HAPPENED | Kind.ENTERED | Kind.CORRECT_ID:
            _happened(in_hand, in_hand.checked_id(confirmation_id))
            state = State.CONFIRMED
        case Kind.CALL_OFF:
            state = State.CONFIRMED
        case Kind.NOT_UNDONE:
            assert was_current
            for undone in book.undos_of(was_current):
                in_hand.take_back_undo(undone)
            if not entry.confirmation_id:  # it was reversed while in doubt
                entry.confirmation_id = in_hand.checked_id(confirmation_id, under_key=entry.key)
                entry.confirmed_at = book.at
                book.rename(was_current, entry.confirmation_id)
            state = State.CONFIRMED
        case Kind.REVERSED:
            # Said of an entry in doubt, it writes both signs.
            book.undo(was_current or book.effect(entry.key, "", entry.request_json, entry.money))
            state = State.REVERSED
        case Kind.ACCEPT:
            entry.accepted_json += "\n" + entry.proposed_json
        case Kind.KEEP if entry.blocks_as_contradicted:
            entry.contradicted = False  # a run needs this to go on, so it says no more
        case Kind.KEEP:
            # Seeing to a contradiction says nothing of whether the effect itself should stand.
            entry.kept = entry.kept or not (entry.contradicted or entry.left_standing)
            for earlier in book.earlier_standing if entry.left_standing else ():
                in_hand.call_off_undos(earlier)
            entry.contradicted, entry.left_standing = False, ""
        case _:
            if kind == Kind.AGAIN:
                if state in UNSETTLED:
                    _leave_in_doubt(entry)
                entry.use_new_key()
            elif was_current:
                book.take_back(was_current)
            # "It didn't happen" keeps the key: if that is wrong, the provider may still catch it.
            state, entry.confirmation_id, entry.confirmed_at = State.UNSENT, "", None
            entry.accepted_json = ""
    if not entry.proposed_json or entry.satisfies(entry.proposed_json):
        entry.proposed_json = next_proposal(entry)
    detail = entry.detail if state == entry.state else ""
    entry.kept, entry.state = entry.kept and state == entry.state, state
    if not entry.undoes_id and kind != Kind.KEEP:
        book.list_as_standing(was_current)
    answers.change(entry, state, book.at, detail)


def _happened(in_hand: Amending, confirmation_id: str) -> None:
    entry, book = in_hand.entry, in_hand.book
    mine = book.made_by(entry)
    known = book.named(confirmation_id, mine)
    former = book.named(entry.confirmation_id, mine) if entry.confirmation_id else None
    if known and not entry.undoes_id and book.undos_of(known):
        raise NotAmended(
            f"{confirmation_id} is an earlier {entry.noun}, which was undone.", "confirmation_id"
        )
    if entry.awaits_its_proposal and not known:
        entry.use_new_key()  # as a send of that request would have
        entry.request_json, entry.accepted_json = entry.proposed_json, ""
        in_hand.money = entry.money
    if stand_in := book.stand_in_for(entry):
        book.take_back(stand_in)
    if former and former.key != entry.key and not known and not entry.undoes_id:
        _rename_the_chosen_one(in_hand, former, confirmation_id)
    elif not former or former != known:
        if former:
            _give_up(in_hand, former, known)
        if known and known.key != entry.key:
            _choose(in_hand, known)
        else:
            answers.record_happened(entry, book, entry.key, confirmation_id)
    entry.confirmation_id, entry.confirmed_at = confirmation_id, entry.confirmed_at or book.at


def _give_up(in_hand: Amending, former: Movement, known: Movement | None) -> None:
    """Takes back the ID that the entry had, unless both happened and the admin only chooses one."""
    entry, book = in_hand.entry, in_hand.book
    vouched = not former.stated or answers.already_heard(entry, former.key, former.confirmation_id)
    if known and book.counts(known) and (vouched or former.key != entry.key):
        return
    book.take_back(former)
    sent = entry.sends.filter(key=entry.key).exclude(outcome__in=DID_NOT_HAPPEN)
    if known and known.key != entry.key == former.key and sent.exists():
        _leave_in_doubt(entry)  # that ID was all that had settled it


def _choose(in_hand: Amending, earlier: Movement) -> None:
    """An earlier effect is taken for this one, and must not pass for a later request."""
    entry = in_hand.entry
    if entry.state in UNSETTLED:
        _leave_in_doubt(entry)
    answers.record_happened(entry, in_hand.book, earlier.key, earlier.confirmation_id)
    if not entry.undoes_id:
        in_hand.call_off_undos(earlier)
        entry.use_new_key()
        entry.request_json, entry.accepted_json = earlier.request_json or "{}", ""
        entry.kept, in_hand.money = False, earlier.money


def _rename_the_chosen_one(in_hand: Amending, chosen: Movement, confirmation_id: str) -> None:
    """The new ID may be that of a send in doubt, and the chosen one must then stay."""
    entry = in_hand.entry
    if entry.left_in_doubt:
        raise NotAmended(
            f"Another {entry.noun} of this entry is still in doubt, and {confirmation_id} may be "
            "that one. Say first whether it happened.",
            "confirmation_id",
        )
    in_hand.book.rename(chosen, confirmation_id)


def _leave_in_doubt(entry: Entry) -> None:
    """The entry moves on, and what may have happened under its key must not be forgotten."""
    if not entry.description.resendable:
        entry.left_in_doubt = f"{entry.left_in_doubt}\n{entry.key}".strip()
