"""Writes what became of a send. Call these inside a transaction."""

from datetime import datetime
from uuid import UUID

from django.db.models import Case, F, Q, QuerySet, Value, When

from ledger.base import clock
from ledger.book import Book, Writer
from ledger.models import DID_NOT_HAPPEN, UNSETTLED, Entry, Finding, Movement, Send, State
from ledger.protocol.outcomes import GRACE

_OVERRAN = "it ran past its time limit, and no answer came"
_HEARD = (Finding.Kind.FOUND, Finding.Kind.CONTRADICTION)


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


def writer(entry: Entry, by: str, now: datetime, *, stated: bool = False) -> Writer:
    """For a locked entry. An undo's movements lie with the effect's entry, which is locked next."""
    if entry.undoes_id:
        return Writer(locked(entry.undoes_id), by, now, stated=stated)
    first_send = entry.version == 1 and entry.state in UNSETTLED  # so there is nothing to read
    return Writer(entry, by, now, stated=stated, movements=[] if first_send else None)


def record_happened(entry: Entry, book: Writer, key: str, confirmation_id: str) -> Movement:
    """Writes the movement, which ends any doubt that was left about its key."""
    undone = book.by_id(entry.undoes_movement_id)
    before = book.undos_of(undone) if undone else []
    if was_taken_as_refused(entry, book, key):
        entry.contradicted = True
    movement = book.confirmed(entry, key, confirmation_id)
    if before and movement not in before:
        entry.contradicted = True  # undone twice, which a person must see to
    entry.end_doubt_about(key)
    if entry.undoes_id:
        _finish_undoing(book, movement)
    return movement


def was_taken_as_refused(entry: Entry, book: Book, key: str) -> bool:
    """Whether a run went on without what is only now found to have happened under that key."""
    is_news = not any(each.key == key for each in book.effects)
    taken = entry.findings.filter(key=key, kind=Finding.Kind.REFUSAL_TAKEN)
    return is_news and entry.version > 1 and taken.exists()


def _finish_undoing(book: Writer, undo: Movement) -> None:
    """Undoing an earlier effect leaves the entry's state alone."""
    original, current = book.entry, book.current
    book.list_as_standing()
    if current and current.pk == undo.reverses_id:
        change(original, State.REVERSED, book.at, f"undone as {undo.confirmation_id}")
    else:
        touch(original, book.at)


def touch(entry: Entry, now: datetime) -> None:
    """Saves a locked entry whose state stays. The answer to a send in flight still counts."""
    if (
        entry.state in UNSETTLED
        and entry.sends.filter(version=entry.version, ended_at=None).exists()
    ):
        entry.save()
    else:
        change(entry, entry.state, now, entry.detail)


def confirm(
    entry: Entry,
    key: str,
    confirmation_id: str,
    by: str,
    now: datetime,
    *,
    looked_up: bool = False,
    fresh: bool = False,
) -> None:
    """A confirmation is a fact, however late. Call this before recording the answer it came in.

    A `fresh` one was asked for after the entry last changed, so it outranks an admin's denial.
    """
    current = key == entry.key
    if current and confirmation_id == entry.confirmation_id:
        return
    unexpected = entry.state not in UNSETTLED or not current
    denied = fresh and current and entry.state in DID_NOT_HAPPEN
    heard = unexpected and not denied and already_heard(entry, key, confirmation_id)
    book = writer(entry, by, now)
    # A late lookup may have gone by the subject, and found another key's effect. So it is left to a
    # person, and the sender's own answer still counts afterwards.
    doubtful = not current and _given_under_other_keys(entry, book, key, confirmation_id)
    if heard and (looked_up or not doubtful):
        return
    if doubtful and looked_up:
        _contradict(entry, key, confirmation_id, book)
        touch(entry, now)
        return
    settles = current and entry.state in UNSETTLED + DID_NOT_HAPPEN
    if current and _may_be_a_replay(entry, book, confirmation_id, looked_up):
        _contradict(entry, key, confirmation_id, book)
        if settles:
            detail = f"the provider answered with the earlier {confirmation_id}"
            change(entry, State.UNKNOWN, now, detail)
        else:
            touch(entry, now)
        return
    is_news = not book.accounts_for(entry, key, confirmation_id)
    # One that was entered under a hold, and never touched since, can't have been done twice.
    if unexpected and is_news and entry.version > 0:
        _contradict(entry, key, confirmation_id, book)
    movement = record_happened(entry, book, key, confirmation_id)
    if settles:
        entry.confirmation_id, entry.confirmed_at = confirmation_id, now
        change(entry, State.CONFIRMED, now)
        return
    if not entry.undoes_id:
        if entry.state == State.REVERSED and not entry.confirmation_id and current:
            entry.confirmation_id = confirmation_id  # it was reversed while in doubt
        book.list_as_standing(movement if is_news else None)
    if entry.deadline and now < entry.deadline:
        touch(entry, now)  # no form can have been opened at this version, so it may stay
    else:
        change(entry, entry.state, now, entry.detail)


def _given_under_other_keys(entry: Entry, book: Book, key: str, confirmation_id: str) -> bool:
    """Whether the ID counts on the provider's own word, and was never recorded under this key."""
    movements = book.undos if entry.undoes_id else book.effects
    alike = [each for each in movements if each.confirmation_id == confirmation_id]
    may_be_its_own = any(each.key == key or each.stated for each in alike)
    return any(map(book.counts, alike)) and not may_be_its_own


def _may_be_a_replay(entry: Entry, book: Book, confirmation_id: str, looked_up: bool) -> bool:
    """Whether an ID that is counted already may stand for nothing new.

    A lookup may go by the subject, and find an earlier effect. After a restore, a key that is new
    to the ledger may be the true one of an effect that an admin recorded. Otherwise, a send's
    answer is believed, since a provider may give one ID to every effect.
    """
    if not (earlier := _counted_under_another_key(entry, book, confirmation_id)):
        return False
    if looked_up or not earlier.stated:
        return looked_up
    # A send is replayed under one key alone, so one ID under two keys is no replay.
    same = Q(entry__in=[entry, earlier.undo_entry or entry], detail=confirmation_id)
    heard = Finding.objects.filter(same, kind=Finding.Kind.CONTRADICTION), Send.objects.filter(same)
    return not any(each.exclude(key=entry.key).exists() for each in heard)


def _counted_under_another_key(entry: Entry, book: Book, confirmation_id: str) -> Movement | None:
    earlier = book.named(confirmation_id, book.undos if entry.undoes_id else book.effects)
    return earlier if earlier and earlier.key != entry.key and book.counts(earlier) else None


def replayed_id(entry: Entry) -> str:
    """The earlier ID that an entry was answered with, if that is what has left it in doubt."""
    if not entry.contradicted or entry.state != State.UNKNOWN:
        return ""
    last = entry.findings.filter(key=entry.key, kind=Finding.Kind.CONTRADICTION).last()
    earlier = last and _counted_under_another_key(entry, Book(entry.undoes or entry), last.detail)
    return str(earlier.confirmation_id) if earlier else ""


def _contradict(entry: Entry, key: str, confirmation_id: str, book: Writer) -> None:
    entry.findings.create(
        key=key, kind=Finding.Kind.CONTRADICTION, detail=confirmation_id, by=book.by, at=book.at
    )
    entry.contradicted = True


def already_heard(entry: Entry, key: str, confirmation_id: str) -> bool:
    same = {"key": key, "detail": confirmation_id}
    return (
        entry.sends.filter(outcome=State.CONFIRMED, **same).exists()
        or entry.findings.filter(kind__in=_HEARD, **same).exists()
    )


def sender_lost(
    process: str,
    *,
    run_id: UUID | None = None,
    attempt: int | None = None,
    until: datetime | None = None,
) -> None:
    """The process lost its lease. What it was sending is in doubt, and it may yet be alive.

    `until` is when it will have been killed. Its entry is being sent till then, so settling waits.
    """
    now, sends = clock.now(), _open_sends(process, run_id, attempt)
    for send in sends:
        # The version stays, so that the sender's own answer still counts if it comes first.
        entry = Entry.objects.filter(pk=send.entry_id, version=send.version, state=State.PENDING)
        if until:
            deadline = max(until, send.deadline)
            entry.update(
                deadline=deadline + GRACE,  # the kill takes a moment to be recorded
                detail="its sender is past its time limit, and has yet to be stopped",
            )
            sends.filter(pk=send.pk).update(deadline=deadline)
        else:
            lost = Value("its worker was lost before the answer came")
            entry.update(
                state=State.UNKNOWN,
                deadline=None,
                # Only an overrun gives a pending entry a detail.
                detail=Case(When(detail="", then=lost), default=Value(_OVERRAN)),
                changed_at=now,
            )


def sender_died(process: str, *, run_id: UUID | None = None, attempt: int | None = None) -> None:
    """The process, or its thread for one run, was seen to end, so nothing more can leave it."""
    sends = _open_sends(process, run_id, attempt)
    if not sends.exists():
        return
    pending = sends.filter(entry__state=State.PENDING, entry__version=F("version"))
    overran = list(pending.exclude(entry__detail="").values_list("pk", flat=True))
    sender_lost(process, run_id=run_id, attempt=attempt)
    died = Value("its worker died before the answer came")
    sends.update(
        ended_at=clock.now(),
        outcome=State.UNKNOWN,
        detail=Case(When(pk__in=overran, then=Value(_OVERRAN)), default=died),
    )


def _open_sends(process: str, run_id: UUID | None, attempt: int | None) -> QuerySet[Send]:
    """A process may hold two attempts at one run, if the first lost its lease."""
    sends = Send.objects.filter(process=process, ended_at=None)
    return sends.filter(sender=f"run {run_id}, attempt {attempt}") if run_id else sends
