"""An admin's edits. Each changes what the ledger believes, and none calls a provider.

This module is the only way in, so every edit has a reason, a version check and a record.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import transaction

from ledger.base import clock, locks, values
from ledger.base.redaction import safe_text
from ledger.models import (
    ANY_REQUEST,
    DID_NOT_HAPPEN,
    UNSETTLED,
    Amendment,
    AuditEvent,
    Entry,
    Installation,
    State,
)
from ledger.protocol import answers, being_sent

Kind = Amendment.Kind

# After these a run sends again, so an earlier sender that is still alive could make it twice.
LEAD_TO_A_SEND = (Kind.DID_NOT_HAPPEN, Kind.AGAIN)

_BEING_SENT = "This entry is being sent. Wait for the provider's answer, then look again."
_NO_UNDO = "Only a confirmed entry whose provider has an undo can be undone."


class NotAmended(Exception):
    """Nothing was changed. The message says why."""


def available(entry: Entry) -> list[Amendment.Kind]:
    """What `amend` would take for this entry now."""
    undo = entry.current_undo()
    if being_sent(entry, clock.now()) or (undo and undo.state in UNSETTLED):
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
        return _BEING_SENT
    if kind == Kind.UNDO:
        return "" if can_undo(entry) else _NO_UNDO
    if kind == Kind.RELEASE or kind in available(entry):
        return ""
    if (undo := entry.current_undo()) and undo.state in UNSETTLED:
        return "Its undo may have been sent. Settle the undo's own entry first."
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
    with amending(entry_id, version, kind, by=by, reason=reason) as (entry, record):
        if kind not in available(entry):
            raise NotAmended(obstacle(entry, kind) or "That is not done by amending the entry.")
        record.override = kind in LEAD_TO_A_SEND and sender_may_be_alive(entry)
        if record.override and not override:
            raise NotAmended(
                "The worker that sent this was never seen to end, so its request may still arrive. "
                "Make sure that it is gone, then confirm that you have."
            )
        _apply(entry, kind, confirmation_id)
    return entry


@transaction.atomic
def enter(
    action: str, subject: str, confirmation_id: str, *, by: str, reason: str, request_json: str = ""
) -> Entry:
    """Records an effect that was done outside. With no request, it satisfies any."""
    now = clock.now()
    entry: Entry
    entry, created = Entry.objects.get_or_create(
        action=action,
        subject=subject,
        defaults={
            "state": State.UNSENT,
            "request_json": request_json or "{}",
            "key": Installation.key_for(action, subject, 1),
            "created_at": now,
            "changed_at": now,
        },
    )
    if not created:
        raise NotAmended(f"The ledger already has the {entry}. Amend that entry instead.")
    with amending(entry.pk, entry.version, Kind.ENTERED, by=by, reason=reason) as (entry, _):
        entry.accepted_json = "" if request_json else ANY_REQUEST
        _apply(entry, Kind.HAPPENED, confirmation_id)
    return entry


def can_undo(entry: Entry) -> bool:
    action = entry.declared_action()
    return entry.state == State.CONFIRMED and action is not None and action.reverse is not None


@transaction.atomic
def begin_undo(entry_id: int, version: int, *, by: str, reason: str) -> Entry:
    """Commits `reversing`, and returns the undo's own entry, which is still to be sent."""
    with amending(entry_id, version, Kind.UNDO, by=by, reason=reason) as (entry, _):
        declared = entry.declared_action()
        if not declared or not can_undo(entry):
            raise NotAmended(_NO_UNDO)
        undo = next_undo(entry, declared.provider)
        undo.save()
        answers.change(entry, State.REVERSING, undo.created_at)
    return undo


def next_undo(entry: Entry, provider: str) -> Entry:
    """Not yet saved."""
    now, number = clock.now(), entry.undos.count() + 1
    action = f"{entry.action}:undo" + (f":{number}" if number > 1 else "")
    request = {"confirmation_id": entry.confirmation_id, "request": entry.request}
    return Entry(
        undoes=entry,
        action=action,
        subject=entry.subject,
        provider=provider,
        state=State.UNSENT,
        request_json=values.encode(request),
        key=Installation.key_for(action, entry.subject, 1),
        created_at=now,
        changed_at=now,
    )


@contextmanager
def amending(
    entry_id: int, version: int, kind: str, *, by: str, reason: str
) -> Iterator[tuple[Entry, Amendment]]:
    """Locks the entry as the admin saw it, and records what the body then does to it."""
    if not reason.strip():
        raise NotAmended("Give a reason.")
    with transaction.atomic():
        locks.expire_if_idle()
        entry = answers.locked(entry_id)
        if being_sent(entry, clock.now()):
            raise NotAmended(_BEING_SENT)
        if entry.version != version:
            raise NotAmended(
                "This entry has changed since you opened the form, so nothing was saved. "
                f"It is now: {entry.get_state_display().lower()}."
            )
        record = Amendment(entry=entry, kind=kind, by=by, reason=safe_text(reason.strip()))
        record.before = _facts(entry)
        yield entry, record
        record.after, record.at = _facts(entry), clock.now()
        record.save()
        what = f"{Kind(kind).label}: the {entry}. {record.reason}"
        AuditEvent.record(by, what, entry.get_absolute_url())


def _apply(entry: Entry, kind: str, confirmation_id: str) -> None:
    state, now = entry.state, clock.now()
    if kind == Kind.HAPPENED:
        if not confirmation_id.strip():
            raise NotAmended("Give the provider's confirmation ID.")
        entry.confirmation_id = values.storable(confirmation_id.strip())
        # An undo would go to the other's effect. One done outside may well cover two subjects.
        others = Entry.objects.filter(action=entry.action, confirmation_id=entry.confirmation_id)
        if other := others.exclude(pk=entry.pk).exclude(provider="").first():
            raise NotAmended(f"That ID belongs to the {other}.")
        state, entry.confirmed_at = State.CONFIRMED, entry.confirmed_at or now
    elif kind == Kind.REVERSED:
        state = State.REVERSED
    elif kind == Kind.ACCEPT:
        entry.accepted_json += "\n" + entry.proposed_json
        entry.proposed_json = ""
    elif kind == Kind.KEEP:
        # Seeing to a contradiction says nothing of whether the effect itself should stand.
        entry.kept = entry.kept or not (entry.contradicted or entry.left_standing)
        entry.contradicted, entry.left_standing = False, ""
    else:
        # "It didn't happen" keeps the key: if the admin is wrong, the provider may still catch it.
        if kind == Kind.AGAIN and state == State.CONFIRMED and not entry.description.resendable:
            entry.left_standing = f"{entry.left_standing}\n{entry.confirmation_id}".strip()
        if kind == Kind.AGAIN:
            entry.use_new_key()
        state, entry.confirmation_id, entry.confirmed_at = State.UNSENT, "", None
        entry.accepted_json = ""
    answers.change(entry, state, now, entry.detail if state == entry.state else "")


def _facts(entry: Entry) -> dict[str, Any]:
    names = ("state", "confirmation_id", "key", "accepted_json", "contradicted", "kept")
    return {name: getattr(entry, name) for name in names}
