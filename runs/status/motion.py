"""Which runs are about to move. A page refreshes quickly only for those."""

from datetime import datetime, timedelta

from django.db import connection
from django.db.models import BooleanField, Func, Q, QuerySet

from ledger.base.reasons import Reason
from runs.models import Run, State

# Longer than a slow page goes between refreshes, so that it is quick by the time a wait ends.
SOON = timedelta(seconds=20)
ACTIVE = (State.QUEUED, State.RUNNING)
# A run that waits for one of these has got past whatever stopped it, and asks nothing of anyone.
AT_REST = Q(state=State.WAITING, reason__in=[Reason.SLEEP, Reason.SIGNAL, Reason.QUESTION])


def moves_soon(run: Run, now: datetime) -> bool:
    return run.state in ACTIVE or (run.due_at is not None and run.due_at <= now + SOON)


def moving_soon(now: datetime, through: str = "") -> Q:
    """`moves_soon` as a filter. For another model, pass the way to its run, such as "run__"."""
    return Q((f"{through}state__in", ACTIVE)) | Q((f"{through}due_at__lte", now + SOON))


def anything_moves_soon(now: datetime) -> bool:
    """It reads none of the runs whose time is far off."""
    due = waiting_runs().filter(due_at__lte=now + SOON).order_by("due_at")
    return Run.objects.filter(state__in=ACTIVE).exists() or bool(due.values("due_at")[:1])


def waiting_runs() -> QuerySet[Run]:
    """For a filter on `due_at`. Without the hint, SQLite reads every waiting run by state."""
    waiting: Q | Func = Q(state=State.WAITING)
    if connection.vendor == "sqlite":
        waiting = Func(waiting, function="likely", output_field=BooleanField())
    return Run.objects.filter(waiting)
