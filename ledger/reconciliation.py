"""Compares entries and their movements with what lookups say. It changes nothing."""

from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass

from django.db.models import QuerySet

from ledger.actions import Action
from ledger.amendments import next_undo, undo_name
from ledger.amendments.record import has_undo_in_doubt
from ledger.base import clock
from ledger.book import Book
from ledger.models import DID_NOT_HAPPEN, UNSETTLED, Entry, Finding, Installation, Movement, State
from ledger.protocol import being_sent, calls

KEYS_AHEAD = 3
_ABSENT = (Finding.Kind.NOT_FOUND, Finding.Kind.DECLINED)


@dataclass(frozen=True)
class Comparison:
    entry: Entry
    difference: str = ""
    skipped: str = ""
    lookup_failed: bool = False  # and `difference` says how


class _LookupFailed(Exception):
    pass


def compare_all(entries: QuerySet[Entry], *, restored: bool = False) -> Iterator[Comparison]:
    last = 0
    while page := list(
        entries.filter(pk__gt=last).order_by("pk").values_list("pk", flat=True)[:500]
    ):
        yield from (compare(Entry.objects.get(pk=entry_id), restored=restored) for entry_id in page)
        last = page[-1]


def compare(entry: Entry, *, restored: bool = False) -> Comparison:
    """With `restored`, it asks about more keys that may have been forgotten, which is slower."""
    action = entry.declared_action()
    if not entry.provider:
        return Comparison(entry, skipped="done outside")
    if action is None:
        return Comparison(entry, f"its provider ({entry.provider}) is not set up here to be asked")
    if not action.find:
        return Comparison(entry, skipped="with no lookup")
    if being_sent(entry, clock.now()):
        return Comparison(entry, skipped="being sent")
    try:
        answer, key_was_forgotten = _look_up(action, entry)
        # Nothing follows an undo that is confirmed, but an effect can be done again.
        may_have_gone_on = key_was_forgotten or (restored and not entry.undoes_id)
        ahead = KEYS_AHEAD if may_have_gone_on or entry.state != State.CONFIRMED else 0
        compared = Comparison(
            entry,
            _difference(entry, answer)
            or _undone_unawares(action, entry, restored)
            or _under_another_key(action, entry, ahead),
        )
    except _LookupFailed as failure:
        compared = Comparison(entry, str(failure), lookup_failed=True)
    if not Entry.objects.filter(pk=entry.pk, version=entry.version).exists():
        return Comparison(entry, skipped="being sent")
    return compared


def _look_up(action: Action, entry: Entry) -> tuple[calls.Answer, bool]:
    """The answer, and whether it came from a key that the ledger doesn't have it under."""
    book, asked = Book(entry.undoes or entry), copy(entry)
    effect = (
        book.named(entry.confirmation_id, book.made_by(entry)) if entry.undoes_id else book.current
    )
    if effect and not entry.undoes_id:
        asked.key = effect.key  # an admin may have taken an earlier effect for the entry's
    answer = calls.look_up(action, asked)
    elsewhere = effect and answer.kind in _ABSENT and _found_elsewhere(action, entry, effect)
    return elsewhere or answer, bool(elsewhere)


def _found_elsewhere(action: Action, entry: Entry, effect: Movement) -> calls.Answer | None:
    """An admin gives an ID without knowing its key, which may be one that a restore forgot."""
    if not effect.stated:
        return None
    book = Book(entry.undoes or entry)
    alike = [each for each in book.made_by(entry) if each.confirmation_id == effect.confirmation_id]
    wanted = sum(map(book.counts, alike))  # One find can't vouch for two.
    keys = _keys(entry, KEYS_AHEAD)
    if original := entry.undoes:
        keys += _keys_of_undos(original, range(2, original.undos.count() + 3), KEYS_AHEAD)
    for key in dict.fromkeys(keys):
        answer = _look_under(action, entry, key)
        if (answer.kind, answer.detail) == (Finding.Kind.FOUND, effect.confirmation_id):
            wanted -= 1
            if wanted <= 0:
                return answer
    return None


def _keys(entry: Entry, ahead: int) -> list[str]:
    """Those that it has had, and some that it would have next."""
    generations = range(1, entry.generation + ahead + 1)
    return [Installation.key_for(entry.action, entry.subject, each) for each in generations]


def _keys_of_undos(entry: Entry, numbers: Iterable[int], generations: int = 1) -> list[str]:
    """The first keys of each. An undo that was called off has used up its number."""
    return [
        Installation.key_for(undo_name(entry, number), entry.subject, generation)
        for number in numbers
        for generation in range(1, generations + 1)
    ]


def _look_under(action: Action, entry: Entry, key: str) -> calls.Answer:
    other = copy(entry)
    other.key, other.reference = key, ""
    other.request_json = entry.request_under(key) or entry.request_json
    answer = calls.look_up(action, other)
    if answer.kind == Finding.Kind.FAILED:
        raise _LookupFailed(f"its lookup failed, for the key {key}: {answer.detail}")
    return answer


def _under_another_key(action: Action, entry: Entry, ahead: int) -> str:
    """An earlier key may have gone through late. A restored database has forgotten later ones."""
    book = Book(entry.undoes or entry)
    counted = list(filter(book.counts, book.made_by(entry)))
    for key in _keys(entry, ahead):
        if key == entry.key:
            continue
        answer = _look_under(action, entry, key)
        found = answer.detail if answer.kind == Finding.Kind.FOUND else ""
        ours = [each for each in counted if each.key == key]
        if found and not (book.named(found, counted) or book.named("", ours)):
            return f"the provider has {found} under another of its keys, {key}"
        # A provider may stop listing what it has undone, and knows nothing of another's keys.
        standing = [each for each in ours if each.provider == entry.provider and book.stands(each)]
        missing = standing and answer.kind in _ABSENT
        if missing and not _found_elsewhere(action, entry, standing[0]):
            lost = standing[0].confirmation_id
            return f"the ledger has the earlier {lost}, and the provider has no record of it"
        if key in entry.left_in_doubt.split():
            return f"the ledger has the key {key} in doubt, and the provider {_said(answer)}"
    return ""


def _undone_unawares(action: Action, entry: Entry, restored: bool) -> str:
    """Asks about the next undo of each effect that stands."""
    if entry.undoes_id or not (action.reverse and action.find_reversal):
        return ""
    book = Book(entry)
    standing = {
        f"has the earlier {each.confirmation_id}": each
        for each in book.earlier_standing
        if each.provider == entry.provider and each.request_json
    }
    # After the backup, an undo that has stopped here may have been called off and made anew.
    stopped = restored and entry.state == State.REVERSING and not has_undo_in_doubt(entry)
    if (entry.state == State.CONFIRMED or stopped) and book.current and book.current.request_json:
        standing = {f"says {entry.get_state_display().lower()}": book.current, **standing}
    stated = [each for each in book.undos if each.stated and book.counts(each)]
    for ours, effect in standing.items():
        undo = next_undo(entry, effect)
        reversal, keys = action.reversal(undo.action), [undo.key]
        assert reversal
        if restored:
            keys = _keys(undo, KEYS_AHEAD - 1) + _keys_of_undos(entry, [entry.undos.count() + 2])
        for key in keys:
            undo.key = key
            answer = calls.look_up(reversal, undo)
            if answer.kind == Finding.Kind.FAILED:
                raise _LookupFailed(f"the lookup of its undo failed: {answer.detail}")
            if answer.kind == Finding.Kind.FOUND and not book.named(answer.detail, stated):
                return f"the ledger {ours}, and the provider has undone it as {answer.detail}"
    return ""


def _difference(entry: Entry, answer: calls.Answer) -> str:
    if answer.kind == Finding.Kind.FAILED:
        raise _LookupFailed(f"its lookup failed: {answer.detail}")
    found = answer.kind == Finding.Kind.FOUND
    absent = answer.kind in _ABSENT
    agrees = found and answer.detail == entry.confirmation_id
    if entry.state in DID_NOT_HAPPEN:
        agrees = absent
    elif entry.state == State.REVERSED:  # a provider may stop listing what it has undone
        agrees = agrees or absent or (found and not entry.confirmation_id)
    if agrees and entry.state not in UNSETTLED:
        return ""
    ours = f"{entry.get_state_display().lower()} {entry.confirmation_id}".rstrip()
    return f"the ledger says {ours}, and the provider {_said(answer)}"


def _said(answer: calls.Answer) -> str:
    theirs: dict[str, str] = {
        Finding.Kind.FOUND: f"has it as {answer.detail}",
        Finding.Kind.NOT_FOUND: "has no record of it",
        Finding.Kind.DECLINED: f"declined it: {answer.detail}",
        Finding.Kind.IN_PROGRESS: "is still working on it",
    }
    return theirs[answer.kind]
