"""Deciding, without a guess, whether an effect in doubt happened."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Max

from ledger.actions import Action
from ledger.base import clock, locks
from ledger.base.reasons import Reason
from ledger.models import UNSETTLED, Entry, Finding, State
from ledger.protocol import answers, calls
from ledger.protocol.calls import Answer
from ledger.protocol.outcomes import GRACE, SOON, Unfinished, Wait

Calling = Callable[[timedelta], AbstractContextManager[None]]


def being_sent(entry: Entry, now: datetime) -> bool:
    return entry.state == State.PENDING and entry.deadline is not None and now < entry.deadline


def still_deduped(
    action: Action, entry: Entry, now: datetime, lingers: timedelta = timedelta()
) -> bool:
    """Whether a send that starts now arrives while the provider remembers the key."""
    if not (action.dedupes_for and entry.key_first_sent_at and entry.key_expires_at):
        return False
    # The promise made at the first send binds, unless today's is shorter.
    expires = min(entry.key_expires_at, entry.key_first_sent_at + action.dedupes_for)
    margin = GRACE + lingers if lingers else timedelta()
    return now + action.timeout + margin < expires


@dataclass(frozen=True)
class Inquiry:
    answer: Answer | None = None
    entry_changed: bool = False
    # Set when asking again later may settle it.
    not_yet: Wait | Unfinished | None = None


def inquire(action: Action, entry: Entry, by: str, calling: Calling) -> Inquiry:
    """Asks the provider's lookup, if there is one, and records what that proves. Never sends."""
    if not action.find:
        return Inquiry()
    # Read before the lookup begins: only a "not found" heard after that moment counts.
    counts_from, asked_at = _absence_counts_from(action, entry), clock.now()
    with calling(action.timeout + GRACE):
        answer = calls.look_up(action, entry)
    absence_counts = counts_from is not None and counts_from <= asked_at
    if _record(entry, answer, by, absence_counts=absence_counts).version != entry.version:
        return Inquiry(answer, entry_changed=True)
    if answer.kind == Finding.Kind.FAILED:
        sentence = f"the {entry} may have happened, and its lookup failed: {answer.detail}"
        return Inquiry(answer, not_yet=Unfinished(Reason.NO_ANSWER, sentence, answer.error))
    if entry.state in UNSETTLED and answer.kind == Finding.Kind.IN_PROGRESS:
        age = clock.now() - (entry.key_first_sent_at or entry.changed_at)
        delay = min(max(age / 2, SOON), timedelta(hours=1))
        sentence = f"the provider is still working on the {entry}: {answer.detail}"
        return Inquiry(answer, not_yet=Wait(Reason.PROVIDER, sentence, delay))
    if entry.state in UNSETTLED and action.settles_after is not None:
        sentence = f"the provider may yet show the {entry}"
        if counts_from:
            return Inquiry(
                answer, not_yet=Wait(Reason.PROVIDER, sentence, counts_from - clock.now())
            )
        if entry.sends.filter(key=entry.key, deadline__gt=asked_at - GRACE).exists():
            return Inquiry(
                answer, not_yet=Wait(Reason.PROVIDER, sentence, GRACE)
            )  # its sender may yet report
    return Inquiry(answer)


def _absence_counts_from(action: Action, entry: Entry) -> datetime | None:
    """When a lookup's "not found" starts to prove something. None while a sender may be alive."""
    sends = entry.sends.filter(key=entry.key)
    if action.settles_after is None or sends.filter(ended_at=None).exists():
        return None
    last: datetime | None = sends.aggregate(last=Max("ended_at"))["last"]
    return (last or entry.changed_at) + action.settles_after


@transaction.atomic
def _record(asked: Entry, answer: Answer, by: str, *, absence_counts: bool) -> Entry:
    locks.expire_if_idle()
    entry, now = answers.locked(asked.pk), clock.now()
    undecided = entry.version == asked.version and entry.state in UNSETTLED
    if answer.kind == Finding.Kind.FOUND:
        fresh = entry.version == asked.version
        answers.confirm(entry, asked.key, answer.detail, by, now, looked_up=True, fresh=fresh)
    elif undecided and answer.kind == Finding.Kind.DECLINED:
        if answer.is_final:
            entry.bar_its_request(answer.detail)
        answers.change(entry, State.REFUSED, now, answer.detail)
    elif undecided and answer.kind == Finding.Kind.NOT_FOUND and absence_counts:
        answers.change(entry, State.UNSENT, now, "the provider has no record of it")
    entry.findings.create(key=asked.key, kind=answer.kind, detail=answer.detail, by=by, at=now)
    return entry
