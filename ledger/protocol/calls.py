"""Calls an action's own code, and reads whatever comes back as one of the ledger's states."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from django.db import connection
from django.utils import timezone

from ledger.actions import (
    Action,
    Call,
    Confirmation,
    InProgress,
    Mismatch,
    NotSent,
    Refused,
    RefusedForGood,
    Unavailable,
    seconds_asked,
)
from ledger.base import authored
from ledger.base.event_loop import off_the_loop
from ledger.base.redaction import describe, safe_text
from ledger.base.values import storable
from ledger.models import Entry, Finding, State


@dataclass(frozen=True)
class Answer:
    kind: str
    detail: str = ""  # the confirmation ID, or the reason
    error: BaseException | None = None
    remark: str = ""

    @property
    def is_final(self) -> bool:
        return isinstance(self.error, RefusedForGood)


def prepare(action: Action, entry: Entry) -> Call:
    deadline = timezone.now() + action.timeout
    save = partial(remember, entry.pk, entry.key)
    return Call(entry.key, entry.subject, entry.request, deadline, entry.reference or None, save)


def remember(entry_id: int, key: str, reference: str) -> str:
    """The first one wins, so senders that race under one key all commit the same object."""
    current = Entry.objects.filter(pk=entry_id, key=key)

    def save() -> str | None:
        current.filter(reference="").update(reference=reference)
        first: str | None = current.values_list("reference", flat=True).first()
        return first

    if not (saved := off_the_loop(save)):
        raise NotSent("its key was replaced while it was being prepared")
    return saved


def send(action: Action, call: Call) -> Answer:
    if timezone.now() >= call.deadline:
        return Answer(State.UNSENT, "its worker stalled until the call's deadline had passed")
    try:
        returned = authored.call(_agreed, action.send, call, **call.request)
        said = str(returned.remark) if isinstance(returned, Confirmation) else ""
        remark = said and safe_text(said, 500)
        return Answer(State.CONFIRMED, _confirmation_id(returned), remark=remark)
    except Refused as error:
        return Answer(State.REFUSED, describe(error), error)
    except NotSent as error:
        return Answer(State.UNSENT, describe(error), error)
    except (Exception, SystemExit) as error:
        return Answer(State.UNKNOWN, describe(error), error)


def look_up(action: Action, entry: Entry) -> Answer:
    assert action.find
    assert not connection.in_atomic_block
    call = prepare(action, entry)
    try:
        found = authored.call(_agreed, action.find, call, **call.request)
        if found is None:
            return Answer(Finding.Kind.NOT_FOUND)
        return Answer(Finding.Kind.FOUND, _confirmation_id(found))
    except Refused as error:
        return Answer(Finding.Kind.DECLINED, describe(error), error)
    except InProgress as error:
        return Answer(Finding.Kind.IN_PROGRESS, describe(error), error)
    except (Exception, SystemExit) as error:
        return Answer(Finding.Kind.FAILED, describe(error), error)


def _agreed(errors: Sequence[BaseException]) -> BaseException | None:
    """Beside any other error, a refusal doesn't prove that nothing happened."""
    asking = [error for error in errors if seconds_asked(error) is not None]
    longest = max(asking, key=lambda error: seconds_asked(error) or 0, default=None)
    for kind in (Refused, NotSent, InProgress):
        if all(isinstance(error, kind) for error in errors):
            final = (error for error in errors if isinstance(error, RefusedForGood))
            return longest or next(final, errors[0])
    if mismatch := next((error for error in errors if isinstance(error, Mismatch)), None):
        return mismatch
    if longest is None:
        return None
    return Unavailable("; ".join(map(describe, errors[:5])), retry_after=seconds_asked(longest))


def _confirmation_id(returned: Any) -> str:
    if type(returned) is int:
        return str(returned)
    if not isinstance(returned, str) or not returned.strip():
        raise ValueError(f"it returned {type(returned).__name__}, not a confirmation ID")
    return storable(str(returned) if isinstance(returned, Confirmation) else returned)[:500]
