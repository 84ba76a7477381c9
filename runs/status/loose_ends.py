"""Ledger entries that need a person although no run is stopped on them. Derived, never stored."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.db.models.functions import StrIndex
from django.db.models.lookups import GreaterThan

from ledger.base import clock
from ledger.book import Book
from ledger.models import DID_NOT_HAPPEN, UNSETTLED, Entry, Finding, Movement
from ledger.models import State as EntryState
from ledger.protocol import being_sent
from runs.engine.ledger_runs import UNDO
from runs.engine.receipts import LET_GO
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
            yield self._of_the_contradiction()
        if entry.left_standing:
            book = Book(entry)
            for confirmation_id in entry.left_standing.split("\n"):
                yield self._of_one_left_standing(confirmation_id, book.named(confirmation_id))
        for key in entry.left_in_doubt.split():
            money = entry.money_in(entry.request_under(key))
            of = f" of {money}" if money else ""
            yield f"An earlier {entry.noun}{of} may have happened. No run is going to settle it."

    def _of_the_contradiction(self) -> str:
        entry, effect = self.entry, self.entry.undoes_movement
        if made := _taken_as_refused(entry):
            of = f" of {made.money}" if made.money else ""
            return (
                f"A run was told that the {entry.noun}{of} was refused, and went on without it. "
                f"It has happened after all ({made.confirmation_id})."
            )
        undos = Book(entry.undoes or entry).undos_of(effect) if effect else []
        if not effect or len(undos) < 2:
            return f"The provider confirmed a {entry.noun} that the ledger doesn't account for."
        of = f" of {effect.money}" if effect.money else ""
        names = ", ".join(each.confirmation_id or "one done outside" for each in undos)
        return f"The {effect.noun}{of} has been undone more than once ({names})."

    def _of_one_left_standing(self, confirmation_id: str, effect: Movement | None) -> str:
        entry = self.entry
        name = f"earlier {entry.noun}" + (f" of {effect.money}" if effect and effect.money else "")
        undo = entry.undos.filter(undoes_movement=effect, called_off=False).order_by("pk").last()
        if undo and undo.state in UNSETTLED and not being_sent(undo, clock.now()):
            return f"The {undo.noun} of an {name} ({confirmation_id}) is in doubt."
        going = entry.ledger_runs.filter(agent=UNDO, state__in=MOVING)
        if undo and (
            undo.state in UNSETTLED or any(run.input["entry_id"] == undo.pk for run in going)
        ):
            return f"The {undo.noun} of an {name} ({confirmation_id}) is under way."
        return f"An {name} still stands ({confirmation_id}), and may need undoing."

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
        why = _why_it_was_left(entry)
        if undo and befell and entry.money:
            article = "an" if undo[0] in "aeiou" else "a"
            return f"Needs {article} {undo}: {befell}, and the run {why}."
        of = f" of {entry.money}" if entry.money else ""
        return f"Its run {why}, but the {entry.noun}{of} stands."


def _why_it_was_left(entry: Entry) -> str:
    if was_given_up(entry):
        return "asked for it to be undone"
    cancelled = entry.steps.filter(run__state=State.CANCELLED).exists()
    return "was cancelled" if cancelled else "no longer asks for it"


def was_given_up(entry: Entry) -> bool:
    """Whether a run called `run.undo` on the effect that the entry stands on."""
    asked = entry.findings.filter(kind=Finding.Kind.GIVEN_UP)
    return entry.abandoned and asked.filter(at__gte=entry.confirmed_at or entry.changed_at).exists()


def _taken_as_refused(entry: Entry) -> Movement | None:
    taken = entry.findings.filter(kind=Finding.Kind.REFUSAL_TAKEN)
    keys, book = set(taken.values_list("key", flat=True)), Book(entry)
    return next((each for each in book.effects if each.key in keys and book.stands(each)), None)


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
    users = Step.objects.filter(entry=OuterRef("pk")).exclude(LET_GO)
    undoing = Run.objects.filter(for_entry=OuterRef("pk"), agent=UNDO, state__in=ATTENDING)
    undoing_its_own = Step.objects.filter(
        entry__undoes=OuterRef("pk"),
        entry__state__in=[*UNSETTLED, *DID_NOT_HAPPEN],
        entry__called_off=False,
        run__state__in=ATTENDING,
    )
    # Not a run that stopped on an earlier refusal of it, or that used an earlier effect.
    relies_on_it = Q(saved__gt=0, finished_at__gte=OuterRef("confirmed_at")) | Q(
        run__state__in=MOVING
    )
    # A run that was blocked at it, and whose Resume will now take it.
    accepted = GreaterThan(StrIndex(OuterRef("accepted_json"), F("request_json")), 0)
    will_take_it = Q(
        Q(request_json=OuterRef("request_json")) | Q(accepted),
        run__state=State.BLOCKED,
        request_json__gt="",
        saved=0,
    )
    left_behind = Q(
        ~Exists(users.filter(relies_on_it | will_take_it).exclude(run__state=State.CANCELLED)),
        Q(relied_on_at=None) | Q(relied_on_at__lt=F("confirmed_at")),
        abandoned=True,
        state=EntryState.CONFIRMED,
        kept=False,
        undoes=None,
    )
    return [
        Q(_unanswered(clock.now()), ~Exists(users.filter(run__state__in=ATTENDING))),
        Q(~Exists(undoing), ~Exists(undoing_its_own), state=EntryState.REVERSING),
        left_behind,
        Q(
            Exists(users.filter(run__state=State.SUCCEEDED)) | Q(relied_on_at__isnull=False),
            ~Exists(users.filter(run__state__in=ATTENDING)),
            state=EntryState.UNSENT,
            kept=False,
            undoes=None,
        ),
    ]
