"""The workers that are alive, and the runs that wait for them."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import reduce
from operator import or_

from django.db.models import Case, Count, F, Min, OuterRef, Q, Subquery, When
from django.db.models.functions import Coalesce, Greatest

from runs.models import Run, State, Wait, Worker
from runs.models.run import BULKY
from runs.models.worker import SILENCE
from runs.status.words import counted

# A worker that has gone quiet is still shown for this long.
REMEMBERED = timedelta(minutes=10)
ADD_THE_AGENT = "Name its module in a worker's CHECKPOINTS_AGENTS, and restart that worker."
# A batch's ranges count as their one run.
_RUNS = Count("pk", filter=Q(range_of=None)) + Count("range_of", distinct=True)


@dataclass
class Queue:
    name: str
    workers: int = 0
    due: int = 0
    oldest: datetime | None = None


@dataclass
class UnservedAgent:
    queue: str
    name: str
    due: int

    @property
    def sentence(self) -> str:
        return (
            f"No worker of the {self.queue} queue has the agent {self.name}, "
            f"so {counted(self.due)} must wait. {ADD_THE_AGENT}"
        )


class LiveWorkers:
    """Which agents the workers of each queue have, read in one query."""

    def __init__(self, now: datetime) -> None:
        alive = Worker.objects.filter(seen_at__gt=now - SILENCE)
        self._agents: dict[str, list[list[str] | None]] = {}
        self.with_threads: set[str] = set()  # the queues that have a shared process
        for queue, agents, threads in alive.values_list("queue", "agents", "threads"):
            if threads > 1:
                self.with_threads.add(queue)
            self._agents.setdefault(queue, []).append(agents)
        self.queues = set(self._agents)

    def agents_of(self, queue: str) -> set[str] | None:
        """None if one of its workers takes any."""
        lists = self._agents[queue]
        return None if None in lists else {name for each in lists for name in each or []}

    def which_have(self, run: Run) -> list[bool]:
        """For each worker of the run's queue, whether it has the run's agent."""
        return [each is None or run.agent in each for each in self._agents.get(run.queue, [])]


def live_queues(now: datetime) -> list[Queue]:
    found: dict[str, Queue] = {}
    alive = Worker.objects.filter(seen_at__gt=now - SILENCE)
    kinds = Count("pk", filter=Q(threads=1)), Count("pk", filter=Q(threads__gt=1))
    # Each of `--workers` may come with a shared process, which is not counted again.
    for name, solo, shared in alive.values_list("queue").annotate(solo=kinds[0], shared=kinds[1]):
        found[name] = Queue(name, workers=max(solo, shared))
    for queue in waiting_queues(now):
        queue.workers = found[queue.name].workers if queue.name in found else 0
        found[queue.name] = queue
    return sorted(found.values(), key=lambda queue: queue.name)


def waiting_queues(now: datetime, but: Collection[str] = ()) -> list[Queue]:
    due = Run.objects.filter(due_at__lte=now).exclude(queue__in=but).order_by("queue")
    rows = due.values_list("queue").annotate(count=_RUNS, oldest=Min(_due_since()))
    return [Queue(name, due=count, oldest=oldest) for name, count, oldest in rows]


def _due_since() -> Case:
    """When a run began to wait for a worker, which is when its own wait ended.

    One that was moved to the front of its queue has its `created_at` for a `due_at`.
    """
    terms = Wait.objects.filter(step__run=OuterRef("pk"), step__name=OuterRef("step_name"))
    ended = Coalesce(Subquery(terms.values("until")), "changed_at")
    return Case(
        When(state=State.WAITING, due_at=F("created_at"), then=ended),
        default=Greatest("changed_at", "due_at"),
    )


def unserved_agents(now: datetime, alive: LiveWorkers) -> list[UnservedAgent]:
    """Those with due runs in a queue that has workers, none of which has the agent."""
    lacking = [
        Q(queue=queue) & ~Q(agent__in=agents)
        for queue in alive.queues
        if (agents := alive.agents_of(queue)) is not None
    ]
    if not lacking:
        return []
    due = Run.objects.filter(reduce(or_, lacking), due_at__lte=now).order_by("queue", "agent")
    return [UnservedAgent(*row) for row in due.values_list("queue", "agent").annotate(count=_RUNS)]


def recent_workers(now: datetime) -> list[tuple[Worker, bool, Run | None, int]]:
    """Each with whether it is alive, its run if it takes one at a time, and how many it has."""
    seen = list(Worker.objects.filter(seen_at__gt=now - REMEMBERED))
    running = Run.objects.filter(state=State.RUNNING)
    counts = dict(running.values_list("worker").annotate(Count("pk")))
    alone = running.defer(*BULKY).filter(worker__in=[each.pk for each in seen if each.threads == 1])
    on = {run.worker: run.range_of or run for run in alone}
    seen.sort(key=lambda each: (each.seen_at < now - SILENCE, each.host, each.queue, each.pid))
    return [
        (each, each.seen_at > now - SILENCE, on.get(each.pk), counts.get(each.pk, 0))
        for each in seen
    ]
