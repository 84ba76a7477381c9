"""The workers that are alive, and the runs that wait for them."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Count, Min

from runs.models import Run, State, Worker
from runs.models.run import BULKY
from runs.models.worker import SILENCE

# A worker that has gone quiet is still shown for this long.
REMEMBERED = timedelta(minutes=10)


@dataclass
class Queue:
    name: str
    workers: int = 0
    due: int = 0
    oldest: datetime | None = None


def live_queues(now: datetime) -> list[Queue]:
    found: dict[str, Queue] = {}
    alive = Worker.objects.filter(seen_at__gt=now - SILENCE)
    for name, count in alive.values_list("queue").annotate(Count("pk")):
        found[name] = Queue(name, workers=count)
    for queue in waiting_queues(now):
        queue.workers = found[queue.name].workers if queue.name in found else 0
        found[queue.name] = queue
    return sorted(found.values(), key=lambda queue: queue.name)


def waiting_queues(now: datetime, but: Collection[str] = ()) -> list[Queue]:
    due = Run.objects.filter(due_at__lte=now).exclude(queue__in=but).order_by("queue")
    rows = due.values_list("queue").annotate(Count("pk"), Min("changed_at"))
    return [Queue(name, due=count, oldest=oldest) for name, count, oldest in rows]


def recent_workers(now: datetime) -> list[tuple[Worker, bool, Run | None]]:
    """Each with whether it is alive, and the run that it is on."""
    seen = list(Worker.objects.filter(seen_at__gt=now - REMEMBERED))
    running = Run.objects.defer(*BULKY).filter(state=State.RUNNING)
    on = {run.worker: run for run in running}
    seen.sort(key=lambda each: (each.seen_at < now - SILENCE, each.host, each.queue, each.pid))
    return [(each, each.seen_at > now - SILENCE, on.get(each.pk)) for each in seen]
