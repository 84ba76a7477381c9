"""Ledger entries that need a person although no run is stopped on them. Derived, never stored."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Exists, F, OuterRef, Q, QuerySet

from ledger.base import clock
from ledger.models import UNSETTLED, Entry
from ledger.models import State as EntryState
from runs.engine.ledger_runs import UNDO
from runs.models import Run, State, Step
from runs.models.states import MOVING
from runs.status.words import money_in_doubt

# A run in one of these will settle its own entries, or is itself listed as needing a person.
ATTENDING = (*MOVING, State.FAILED, State.BLOCKED)
# No run looks at a key that its entry has moved on from.
_DOUBT_LEFT = Q(left_in_doubt__gt="")
_OF_EARLIER_ONES = [Q(contradicted=True), Q(left_standing__gt=""), _DOUBT_LEFT]


@dataclass(frozen=True)
class LooseEnd:
    entry: Entry
    # Its present state needs a person, and not only what came before it.
    itself: bool = True

    @property
    def sentence(self) -> str:
        own = [self._of_the_entry()] if self.itself else []
        return " ".join([*self._of_earlier_ones(), *own])

    def _of_earlier_ones(self) -> Iterator[str]:
        entry = self.entry
        if entry.contradicted:
            yield f"The provider confirmed a {entry.noun} that the ledger doesn't account for."
        if entry.left_standing:
            earlier = ", ".join(entry.left_standing.split("\n"))
            yield f"An earlier {entry.noun} still stands ({earlier}), and may need undoing."
        for key in entry.left_in_doubt.split():
            money = entry.money_in(entry.request_under(key))
            of = f" of {money}" if money else ""
            yield f"An earlier {entry.noun}{of} may have happened. No run is going to settle it."

    def _of_the_entry(self) -> str:
        entry = self.entry
        if entry.state in UNSETTLED:
            doubt = money_in_doubt(entry) or f"The {entry.noun} may have happened."
            return f"{doubt} No run is going to settle it."
        if entry.state == EntryState.REVERSING:
            return "Its undo was begun, and no run is going to finish it."
        if entry.state == EntryState.UNSENT:
            return (
                f"Its run has finished, but the {entry.noun} is not done. Start a new run for it."
            )
        undo, befell = entry.description.wording.undo_noun, entry.what_befalls("was", entry.money)
        if undo and befell and entry.money:
            article = "an" if undo[0] in "aeiou" else "a"
            return f"Needs {article} {undo}: {befell}, and the run was cancelled."
        of = f" of {entry.money}" if entry.money else ""
        return f"Its run was cancelled, but the {entry.noun}{of} stands."


def in_doubt(now: datetime) -> Q:
    """The entries that may have happened, now or under an earlier key, and nobody is sending."""
    # A union, so that each part is read from its own index.
    ids = Entry.objects.values("pk")
    return Q(pk__in=ids.filter(_unanswered(now)).union(ids.filter(_DOUBT_LEFT)))


def _unanswered(now: datetime) -> Q:
    return Q(state=EntryState.UNKNOWN) | Q(state=EntryState.PENDING, deadline__lt=now)


def loose_ends(limit: int, **among: object) -> list[LooseEnd]:
    # A query each, on an index: joined by OR they would read the whole ledger.
    entries = Entry.objects.filter(**among)
    found = {
        entry.pk: LooseEnd(entry, itself)
        for itself, kinds in ((False, _OF_EARLIER_ONES), (True, _of_entries_themselves()))
        for kind in kinds
        for entry in entries.filter(kind)[:limit]
    }
    return [found[pk] for pk in sorted(found)][:limit]


def loose_end_ids() -> "QuerySet[Entry, int]":
    kinds = [*_OF_EARLIER_ONES, *_of_entries_themselves()]
    first, *rest = (Entry.objects.filter(kind).values_list("pk", flat=True) for kind in kinds)
    return first.union(*rest)


def _of_entries_themselves() -> list[Q]:
    users = Step.objects.filter(entry=OuterRef("pk"))
    undoing = Run.objects.filter(for_entry=OuterRef("pk"), agent=UNDO, state__in=ATTENDING)
    # Not a run that stopped on an earlier refusal of it, or that used an earlier effect.
    relies_on_it = Q(saved__gt=0, finished_at__gte=OuterRef("confirmed_at")) | Q(
        run__state__in=MOVING
    )
    left_behind = Q(
        ~Exists(users.filter(relies_on_it).exclude(run__state=State.CANCELLED)),
        Q(relied_on_at=None) | Q(relied_on_at__lt=F("confirmed_at")),
        abandoned=True,
        state=EntryState.CONFIRMED,
        kept=False,
        undoes=None,
    )
    return [
        Q(_unanswered(clock.now()), ~Exists(users.filter(run__state__in=ATTENDING))),
        Q(~Exists(undoing), state=EntryState.REVERSING),
        left_behind,
        Q(
            Exists(users.filter(run__state=State.SUCCEEDED)) | Q(relied_on_at__isnull=False),
            ~Exists(users.filter(run__state__in=ATTENDING)),
            state=EntryState.UNSENT,
            kept=False,
            undoes=None,
        ),
    ]
