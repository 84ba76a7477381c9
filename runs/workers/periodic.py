"""Work that is done by the clock. Any host may do it, and a slow chore never holds up a lease.

An idle process makes one statement each LOOK_SECONDS, which says which chores have work.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from math import inf
from typing import Any

from django.conf import settings
from django.db import connection
from django.db.models import Exists, Subquery
from django.db.models.expressions import BaseExpression
from django.db.models.functions import Now

from ledger.base import outages
from ledger.models import Amendment, Finding, Installation
from runs.alerts import delivery, rules
from runs.engine import lines
from runs.engine.watch import Phase
from runs.logs import get_logger
from runs.operations import bulk_resume, control, follow_ups, retention, waking
from runs.schedules import scheduler
from runs.workers.slots import ENGINE_SECONDS, Slot

log = get_logger(__name__)

LOOK_SECONDS = 1.5
# A row is committed a little after the time that it bears, so each pass overlaps the last.
OVERLAP = timedelta(seconds=5)
EVER = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass
class Chore:
    """`work` and `sign` are given the time since which things may have been left undone."""

    name: str
    # One pass. The other chores have their turn wherever it yields.
    work: Callable[[datetime], Iterator[object]]
    # Has a true value if there is work. It must be cheap however many runs there are.
    sign: Callable[[datetime], BaseExpression] | None = None
    # In seconds: the least and the most between two passes, and the pause at each yield.
    rest: float = LOOK_SECONDS
    at_latest: float = inf
    pause: float = 0.05

    since: datetime = EVER
    began: datetime = EVER
    under_way: Iterator[object] | None = None
    due: float = inf
    rested: float = 0


def _chore(
    job: Callable[[], object],
    sign: Callable[[], BaseExpression] | None = None,
    rest: float = LOOK_SECONDS,
    at_latest: float = inf,
    pause: float = 0.05,
) -> Chore:
    """Of a function that is called again for as long as it returns true."""
    return Chore(
        job.__name__,
        lambda _: iter(lambda: bool(job()), False),
        (lambda _: sign()) if sign else None,
        rest,
        at_latest,
        pause,
    )


def _on_news(name: str, source: type[Amendment | Finding]) -> Chore:
    return Chore(name, partial(waking.wake_on_news, source), partial(waking.any_news, source))


def jobs_by_process() -> dict[str, list[Chore]]:
    """A process each. The messenger waits on outside services, so it is kept from the schedules."""
    scheduling = [
        _chore(scheduler.fire_due, scheduler.any_due),
        _chore(waking.wake_released, waking.any_released),
        _chore(lines.move_stalled_lines, lines.any_stalled),
        _on_news("wake_amended", Amendment),
        _on_news("wake_looked_up", Finding),
        Chore(
            "put_started_first",
            waking.put_started_first,
            lambda since: Subquery(waking.came_due(since).values("due_at")[:1]),
        ),
        Chore(
            "follow_up", lambda _: follow_ups.follow_up_stopped(), lambda _: follow_ups.any_due()
        ),
        Chore("sweep", lambda _: follow_ups.sweep(), at_latest=60, pause=12),
        _chore(bulk_resume.reclassify_amended, lambda: Exists(bulk_resume.no_longer_safe())),
        _chore(bulk_resume.advance_bulk_resumes, lambda: Exists(bulk_resume.under_way()), 0.25),
        _chore(scheduler.resume_for_files, lambda: Exists(scheduler.nights_without_files()), 5),
        Chore(
            "settle_undo_runs",
            lambda since: map(control.settle_undo_run, control.undo_runs_at_rest(since)),
            lambda since: Exists(control.undo_runs_at_rest(since)),
            pause=0,
        ),
        _chore(retention.prune_a_little, at_latest=300, pause=1.5),
    ]
    messenger = []
    if settings.CHECKPOINTS_ALERT_URLS:
        delivery.check_addresses()
        messenger += [
            _chore(rules.raise_alerts, rules.any_news, at_latest=15),
            _chore(rules.raise_loose_end_alert, at_latest=15),
            _chore(delivery.send_next, delivery.any_due, 0.5),
            _chore(delivery.resolve_incidents, at_latest=15),
        ]
    if settings.CHECKPOINTS_MONITOR_URL:
        messenger += [_chore(delivery.ping_monitor, at_latest=settings.CHECKPOINTS_MONITOR_SECONDS)]
    return {"scheduler": scheduling} | ({"messenger": messenger} if messenger else {})


def run_jobs(slot: Slot, chores: list[Chore]) -> None:
    rota = Rota(chores)
    while True:
        wait = max(rota.due - time.monotonic(), 0)
        slot.enter(Phase.ENGINE, wait + ENGINE_SECONDS)
        time.sleep(wait)
        rota.take_turn()


class Rota:
    """Whose turn it is. A chore that fails is tried again, and stops no other."""

    def __init__(self, chores: list[Chore]) -> None:
        self.chores = chores
        self.look_at = 0 if any(chore.sign for chore in chores) else inf
        self.looked = EVER  # by the database's clock
        self.failing: dict[str, type[Exception]] = {}
        for chore in chores:
            chore.due = inf if chore.at_latest == inf else time.monotonic()

    @property
    def due(self) -> float:
        return min(self.look_at, *(chore.due for chore in self.chores))

    def take_turn(self) -> None:
        chore = min(self.chores, key=lambda each: each.due)
        if self.look_at < chore.due:
            self._look()
        else:
            self._go_on(chore)

    def _look(self) -> None:
        signs = {
            chore.name: chore.sign(chore.since)
            for chore in self.chores
            if chore.sign and chore.under_way is None
        }
        found: Mapping[str, Any]
        try:
            found = Installation.objects.values(now=Now(), **signs).get()  # a table of one row
        except Exception as error:
            # Unless the database is away, each chore finds out for itself.
            found = {} if self._failed("look", error) else dict.fromkeys(signs, True)
        else:
            self._worked("look")
            self.looked = found["now"]
        now = time.monotonic()
        self.look_at = now + LOOK_SECONDS
        for chore in self.chores:
            if found.get(chore.name):
                chore.due = min(chore.due, max(now, chore.rested))
            elif chore.name in found and chore.due == inf:
                chore.since = self.looked - OVERLAP

    def _go_on(self, chore: Chore) -> None:
        rest = chore.rest
        try:
            if chore.under_way is None:
                chore.under_way, chore.began = chore.work(chore.since), self.looked
            next(chore.under_way)
        except StopIteration:
            chore.since = chore.began - OVERLAP
            self._worked(chore.name)
        except Exception as error:
            self._failed(chore.name, error)
            rest = max(rest, LOOK_SECONDS)
        else:
            chore.due = time.monotonic() + chore.pause
            return
        now = time.monotonic()
        chore.under_way, chore.rested, chore.due = None, now + rest, now + chore.at_latest
        if chore.sign:
            self.look_at = min(self.look_at, chore.rested)

    def _failed(self, name: str, error: Exception) -> bool:
        """Logs it once for as long as it lasts. True for an outage, which the keeper reports."""
        if outages.is_lost(error):
            connection.close()
            return True
        if self.failing.get(name) is not type(error):
            log.error("The periodic job %s failed, and will be tried again.", name, exc_info=error)
        self.failing[name] = type(error)
        return False

    def _worked(self, name: str) -> None:
        if self.failing.pop(name, None):
            log.info("The periodic job %s works again.", name)
