"""Writes what became of a send. Call these inside a transaction."""

from datetime import datetime

from ledger.base import clock
from ledger.models import DID_NOT_HAPPEN, UNSETTLED, Entry, Finding, Send, State


def locked(entry_id: int) -> Entry:
    entry: Entry = Entry.objects.select_for_update().get(pk=entry_id)
    return entry


def change(entry: Entry, state: str, now: datetime, detail: str = "") -> None:
    """Saves a locked entry. The new version voids every decision made from the old one."""
    if state != entry.state:
        entry.kept = False
    entry.state, entry.detail, entry.changed_at = state, detail, now
    entry.version += 1
    if state != State.PENDING:
        entry.deadline = None
    entry.save()
    if state == State.CONFIRMED and entry.undoes_id:
        _finish_undoing(entry, locked(entry.undoes_id), now)


def _finish_undoing(undo: Entry, original: Entry, now: datetime) -> None:
    standing = original.state in (State.REVERSING, State.CONFIRMED)
    if standing and original.confirmation_id == undo.request["confirmation_id"]:
        change(original, State.REVERSED, now, f"undone as {undo.confirmation_id}")


def confirm(
    entry: Entry, key: str, confirmation_id: str, by: str, now: datetime, *, fresh: bool = False
) -> None:
    """A confirmation is a fact, however late. Call this before recording the answer it came in.

    A `fresh` one was asked for after the entry last changed, so it outranks an admin's denial.
    """
    current = key == entry.key
    if current and confirmation_id == entry.confirmation_id:
        return
    if entry.state not in UNSETTLED or not current:
        denied = fresh and current and entry.state in DID_NOT_HAPPEN
        if not denied and already_heard(entry, key, confirmation_id):
            return
        entry.findings.create(
            key=key, kind=Finding.Kind.CONTRADICTION, detail=confirmation_id, by=by, at=now
        )
        entry.contradicted = True
    if current and entry.state in UNSETTLED + DID_NOT_HAPPEN:
        entry.confirmation_id, entry.confirmed_at = confirmation_id, now
        change(entry, State.CONFIRMED, now)
    else:
        change(entry, entry.state, now, entry.detail)


def already_heard(entry: Entry, key: str, confirmation_id: str) -> bool:
    same = {"key": key, "detail": confirmation_id}
    kinds = (Finding.Kind.FOUND, Finding.Kind.CONTRADICTION)
    return (
        entry.sends.filter(outcome=State.CONFIRMED, **same).exists()
        or entry.findings.filter(kind__in=kinds, **same).exists()
    )


def sender_lost(process: str) -> None:
    """The process lost its lease. What it was sending is in doubt, and it may yet be alive."""
    now = clock.now()
    for send in Send.objects.filter(process=process, ended_at=None):
        # The version stays, so that the sender's own answer still counts if it comes first.
        Entry.objects.filter(pk=send.entry_id, version=send.version, state=State.PENDING).update(
            state=State.UNKNOWN,
            deadline=None,
            detail="its worker was lost before the answer came",
            changed_at=now,
        )


def sender_died(process: str) -> None:
    """The process was seen to die, so nothing more can leave it."""
    sender_lost(process)
    Send.objects.filter(process=process, ended_at=None).update(
        ended_at=clock.now(), outcome=State.UNKNOWN, detail="its worker died before the answer came"
    )
