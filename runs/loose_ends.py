"""Ledger entries that need a person although no run is stopped on them. Derived, never stored."""

from dataclasses import dataclass

from django.db.models import Exists, OuterRef, Q

from ledger.models import MAY_STAND, UNSETTLED, Entry
from ledger.money import shown_amount
from runs.models import State, Step


@dataclass(frozen=True)
class LooseEnd:
    entry: Entry

    @property
    def sentence(self) -> str:
        entry, amount = self.entry, shown_amount(self.entry.request)
        if entry.contradicted:
            return f"The provider confirmed a {entry.action} that the ledger doesn't account for."
        if entry.state in UNSETTLED and amount:
            return f"Its run was cancelled, and the customer may have been charged {amount}."
        if entry.state in UNSETTLED:
            return f"Its run was cancelled, and the {entry.action} may have happened."
        if amount:
            return f"Needs a refund: the customer was charged {amount}, and the run was cancelled."
        return f"Its run was cancelled, but the {entry.action} stands."


def loose_ends(limit: int, **among: object) -> list[LooseEnd]:
    of_cancelled = Step.objects.filter(run__state=State.CANCELLED, entry__isnull=False)
    still_wanted = Step.objects.filter(entry=OuterRef("pk")).exclude(run__state=State.CANCELLED)
    abandoned = Q(~Exists(still_wanted), pk__in=of_cancelled.values("entry"), state__in=MAY_STAND)
    entries = Entry.objects.filter(**among).order_by("pk")
    # Two queries, each on an index: joined by OR they would read the whole ledger.
    found = [*entries.filter(contradicted=True)[:limit], *entries.filter(abandoned)[:limit]]
    return [LooseEnd(entry) for entry in dict.fromkeys(found)][:limit]
