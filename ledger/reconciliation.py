"""Compares entries with what their providers' lookups say. It changes nothing."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass

from django.db.models import QuerySet

from ledger.actions import Action
from ledger.amendments import next_undo
from ledger.base import clock
from ledger.models import DID_NOT_HAPPEN, UNSETTLED, Entry, Finding, Installation, State
from ledger.protocol import answers, being_sent, calls

KEYS_AHEAD = 3


@dataclass(frozen=True)
class Comparison:
    entry: Entry
    difference: str = ""
    skipped: str = ""
    lookup_failed: bool = False  # and `difference` says how


class _LookupFailed(Exception):
    pass


def compare_all(entries: QuerySet[Entry]) -> Iterator[Comparison]:
    last = 0
    while page := list(
        entries.filter(pk__gt=last).order_by("pk").values_list("pk", flat=True)[:500]
    ):
        yield from (compare(Entry.objects.get(pk=entry_id)) for entry_id in page)
        last = page[-1]


def compare(entry: Entry) -> Comparison:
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
        compared = Comparison(
            entry,
            _difference(entry, calls.look_up(action, entry))
            or _under_another_key(action, entry)
            or _undone_unawares(action, entry),
        )
    except _LookupFailed as failure:
        compared = Comparison(entry, str(failure), lookup_failed=True)
    if not Entry.objects.filter(pk=entry.pk, version=entry.version).exists():
        return Comparison(entry, skipped="being sent")
    return compared


def _under_another_key(action: Action, entry: Entry) -> str:
    """An earlier key may have gone through late. A restored database has forgotten later ones."""
    ahead = 0 if entry.state == State.CONFIRMED else KEYS_AHEAD
    for generation in range(1, entry.generation + ahead + 1):
        if generation == entry.generation:
            continue
        other = copy(entry)
        other.key = Installation.key_for(entry.action, entry.subject, generation)
        other.reference = ""
        answer = calls.look_up(action, other)
        if answer.kind == Finding.Kind.FAILED:
            raise _LookupFailed(f"its lookup failed, for the key {other.key}: {answer.detail}")
        unheard = not answers.already_heard(entry, other.key, answer.detail)
        if answer.kind == Finding.Kind.FOUND and answer.detail != entry.confirmation_id and unheard:
            return f"the provider has {answer.detail} under another of its keys, {other.key}"
    return ""


def _undone_unawares(action: Action, entry: Entry) -> str:
    undo = next_undo(entry, action.provider) if entry.state == State.CONFIRMED else None
    reversal = undo and action.reversal(undo.action)
    if not (undo and reversal and reversal.find):
        return ""
    answer = calls.look_up(reversal, undo)
    found = answer.kind == Finding.Kind.FOUND
    return (
        f"the ledger says confirmed, and the provider has undone it as {answer.detail}"
        if found
        else ""
    )


def _difference(entry: Entry, answer: calls.Answer) -> str:
    if answer.kind == Finding.Kind.FAILED:
        raise _LookupFailed(f"its lookup failed: {answer.detail}")
    found = answer.kind == Finding.Kind.FOUND
    absent = answer.kind in (Finding.Kind.NOT_FOUND, Finding.Kind.DECLINED)
    agrees = found and answer.detail == entry.confirmation_id
    if entry.state in DID_NOT_HAPPEN:
        agrees = absent
    elif entry.state == State.REVERSED:  # a provider may stop listing what it has undone
        agrees = agrees or absent
    if agrees and entry.state not in UNSETTLED:
        return ""
    ours = f"{entry.get_state_display().lower()} {entry.confirmation_id}".rstrip()
    theirs: dict[str, str] = {
        Finding.Kind.FOUND: f"has it as {answer.detail}",
        Finding.Kind.NOT_FOUND: "has no record of it",
        Finding.Kind.DECLINED: f"declined it: {answer.detail}",
        Finding.Kind.IN_PROGRESS: "is still working on it",
    }
    return f"the ledger says {ours}, and the provider {theirs[answer.kind]}"
