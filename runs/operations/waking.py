"""Moving waiting runs to the front of their queue, in batches that no timeout cuts short.

A run that is due since it was made goes ahead of every run that came after it.
"""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from django.db import connection, transaction
from django.db.models import BooleanField, Case, Exists, F, OuterRef, Q, QuerySet, Value, When
from django.db.models.expressions import RawSQL
from django.db.models.functions import Now

from ledger.base import clock, locks
from ledger.models import MAY_STAND, Amendment, Entry, Finding
from runs.engine.effects import HELD_AT_MOST
from runs.models import Run, State, Step
from runs.status.motion import waiting_runs

BATCH = 500

# It leaps through the index from one action to the next, so it costs the same however many runs
# are held. As in `holds.is_held`, an action's own row outranks the row for all.
_RELEASED = """
WITH RECURSIVE awaited (name) AS (
    SELECT min(held_for) FROM runs_run WHERE held_for > ''
    UNION ALL
    SELECT (SELECT min(held_for) FROM runs_run WHERE held_for > name AND held_for > '')
    FROM awaited WHERE name IS NOT NULL
)
SELECT name FROM awaited WHERE name IS NOT NULL AND NOT coalesce(
    (SELECT held FROM ledger_hold WHERE action IN (name, '') ORDER BY action DESC LIMIT 1), false
)
"""


def any_released() -> RawSQL:
    return RawSQL(f"EXISTS ({_RELEASED})", [], BooleanField())


def wake_released() -> bool:
    """Wakes a batch for each action that is no longer held, and says whether there were any.

    It is a sweep, so a run that parks just as its hold ends is not missed.
    """
    with connection.cursor() as cursor:
        cursor.execute(_RELEASED)
        released = [action for (action,) in cursor.fetchall()]
    return sum(_wake(_held().filter(held_for=action)) for action in released) > 0


def any_news(source: type[Amendment | Finding], since: datetime) -> Exists:
    newest = source.objects.order_by("-pk").values("pk")[:1]
    return Exists(source.objects.filter(pk__in=newest, at__gt=since))


def wake_on_news(source: type[Amendment | Finding], since: datetime) -> Iterator[None]:
    """An entry that an admin or a lookup has changed may need no send, so its held run goes on.

    After a restore, that is how the next stage comes to be reconciled. Yields between batches.
    """
    since = max(since, clock.now() - HELD_AT_MOST)  # so a first pass never reads the whole history
    news = source.objects.order_by("-pk").values_list("pk", "entry", "at")
    page = list(news[:BATCH])
    while ids := [entry_id for _, entry_id, at in page if at > since]:
        ids += Entry.objects.filter(undoes__in=ids).values_list("pk", flat=True)
        steps = Step.objects.filter(
            entry__in=ids, name=F("run__step_name"), entry__changed_at__gt=F("run__changed_at")
        )
        # Each is found from its entry, so the other held runs are never read.
        held = [pk for pk, action in steps.values_list("run", "run__held_for") if action]
        for first in range(0, len(held), BATCH):
            _wake(Run.objects.filter(pk__in=held[first : first + BATCH]).exclude(held_for=""))
        yield
        page = list(news.filter(pk__lt=page[-1][0])[:BATCH])


def came_due(since: datetime) -> QuerySet[Run, Any]:
    due = waiting_runs().filter(due_at__gt=since, due_at__lte=Now())
    return due.order_by("due_at").values_list("due_at", "pk")


def put_started_first(since: datetime) -> Iterator[None]:
    """For the runs that have made an effect, once a retry is due. Yields between batches."""
    due = came_due(since).order_by("due_at", "pk")
    page = list(due[:BATCH])
    while page:
        started = Run.objects.filter(
            Exists(effects_made().filter(run=OuterRef("pk"))),
            pk__in=[pk for _, pk in page],
            due_at__gt=F("created_at"),
        )
        # One that has been tried again meanwhile keeps its new wait.
        still_due = Case(When(due_at__lte=Now(), then="created_at"), default="due_at")
        change(started, due_at=still_due)
        if len(page) < BATCH:
            return
        yield
        at, last = page[-1]
        page = list(due.filter(due_at__gte=at).exclude(due_at=at, pk__lte=last)[:BATCH])


def effects_made() -> QuerySet[Step]:
    """One that is in doubt counts, since the customer may have been charged."""
    return Step.objects.filter(Q(saved__gt=0) | Q(entry__state__in=MAY_STAND), entry__isnull=False)


def _held() -> QuerySet[Run]:
    """In the words of its index, which SQLite would otherwise not use."""
    return Run.objects.filter(held_for__gt="")


def _wake(runs: QuerySet[Run]) -> int:
    """A run that was paused as it parked, or has been claimed since, only loses the mark."""
    due_at = Case(When(state=State.WAITING, then="created_at"), default="due_at")
    changed_at = Case(When(state=State.WAITING, then=Now()), default="changed_at")
    return change(runs, held_for=Value(""), due_at=due_at, changed_at=changed_at)


@transaction.atomic
def change(runs: QuerySet[Run], **columns: Any) -> int:
    """One batch. It skips a locked row, so a frozen worker holds up no other run."""
    locks.expire_if_idle()
    free = runs.select_for_update(skip_locked=True, no_key=True).values_list("pk", flat=True)
    return Run.objects.filter(pk__in=list(free[:BATCH])).update(**columns)
