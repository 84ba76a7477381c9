"""Finding runs by what people call them."""

import re
from contextlib import suppress
from uuid import UUID

from django.db.models import QuerySet

from ledger.models import Entry
from runs.engine.agents import loaded_agents
from runs.models import Night, Run, State, Step
from runs.models.run import RunQuerySet
from runs.models.states import STOPPED
from runs.status.motion import ACTIVE
from runs.status.words import capitalised


def nouns() -> list[str]:
    return sorted({each.noun[0] for each in loaded_agents().values() if each.noun})


def number_in(text: str) -> str:
    """1042, for "Order 1042" or "#1042"."""
    prefix = "|".join(re.escape(f"{noun} ") for noun in nouns())
    return re.sub(f"^(?i:{prefix})?#?", "", text)


def runs_found(text: str, entries: QuerySet[Entry] | None = None) -> RunQuerySet:
    """A whole number, key, ID or name is found by index. Only part of a title needs a scan."""
    number = number_in(text)
    titles = [text, *(capitalised(f"{noun} {number}") for noun in nouns())]
    runs = Run.objects.values_list("pk", flat=True)
    found = [
        Step.objects.filter(entry__in=() if entries is None else entries).values_list(
            "run", flat=True
        ),
        runs.filter(key__in=filter(None, [text, number])),
        # A run that has sent nothing has no entry.
        runs.filter(state__in=[*ACTIVE, *STOPPED], title__in=titles),
        runs.filter(state=State.WAITING, title__in=titles),
        runs.filter(state=State.CANCELLED, title__in=titles),
        Night.objects.filter(schedule__name__iexact=text, run__isnull=False).values_list(
            "run", flat=True
        ),
    ]
    ids = {run_id for each in found for run_id in each}
    with suppress(ValueError):
        ids.add(UUID(text))
    listed = Run.objects.listed()
    return listed.filter(pk__in=ids) if ids or not text else listed.filter(title__icontains=text)
