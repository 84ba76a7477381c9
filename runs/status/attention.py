"""What needs a person. Home, the alerts and the metrics all read it here, so they agree."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from functools import cached_property

from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.db.models.functions import Coalesce

from ledger.base.reasons import Reason
from ledger.models import Entry
from ledger.models import State as EntryState
from runs.engine.receipts import LET_GO
from runs.models import Alert, Child, Night, Question, Run, State, Step
from runs.models.questions import QuestionQuerySet
from runs.models.run import RunQuerySet
from runs.models.states import MOVING, STOPPED
from runs.status.groups import in_trouble
from runs.status.loose_ends import LooseEnd, in_doubt, loose_end_ids, loose_ends
from runs.status.nights import NightRow, count_nights_amiss, lateness, nights_amiss, with_runs
from runs.status.queues import (
    LiveWorkers,
    Queue,
    UnservedAgent,
    live_queues,
    unserved_agents,
    waiting_queues,
)
from runs.status.run import PATIENCE

MOST_NIGHTS = 200


class Need(StrEnum):
    """The values are labels of a metric, so they are never renamed."""

    QUESTION = "question"
    NO_WORKERS = "no_workers"
    UNSERVED_QUEUE = "unserved_queue"
    UNSERVED_AGENT = "unserved_agent"
    STOPPED_RUN = "stopped_run"
    STALLED_RUN = "stalled_run"
    PAUSED_RUN = "paused_run"
    MISSED_NIGHT = "missed_night"
    LATE_NIGHT = "late_night"
    LOOSE_END = "loose_end"
    UNDELIVERED_ALERT = "undelivered_alert"


@dataclass
class Attention:
    """Each part is read when it is first asked for."""

    now: datetime

    def count(self, need: Need) -> int:
        return self._counters()[need]()

    def is_clear(self) -> bool:
        others = (self.count(need) for need in Need if need != Need.QUESTION)
        return not (self.questions.exists() or any(others))

    def _counters(self) -> dict[Need, Callable[[], int]]:
        return {
            Need.QUESTION: self.questions.count,
            Need.NO_WORKERS: lambda: int(self.no_workers),
            Need.UNSERVED_QUEUE: lambda: len(self.unserved_queues),
            Need.UNSERVED_AGENT: lambda: len(self.unserved_agents),
            Need.STOPPED_RUN: self.stopped_runs.count,
            Need.STALLED_RUN: self.stalled_runs.count,
            Need.PAUSED_RUN: self.paused_runs.count,
            Need.MISSED_NIGHT: lambda: count_nights_amiss(self.now),
            Need.LATE_NIGHT: lambda: len(self.late_nights),
            Need.LOOSE_END: lambda: loose_end_ids().count(),
            Need.UNDELIVERED_ALERT: self.undelivered_alerts.count,
        }

    @property
    def questions(self) -> QuestionQuerySet:
        """A run that waits for anything else needs nobody."""
        return Question.objects.open()

    @cached_property
    def queues(self) -> list[Queue]:
        return live_queues(self.now)

    @cached_property
    def _alive(self) -> LiveWorkers:
        return LiveWorkers(self.now)

    @property
    def no_workers(self) -> bool:
        return not self._alive.queues

    @cached_property
    def unserved_queues(self) -> list[Queue]:
        """Those whose due runs have no worker, although another queue has."""
        return [] if self.no_workers else waiting_queues(self.now, self._alive.queues)

    @cached_property
    def unserved_agents(self) -> list[UnservedAgent]:
        return unserved_agents(self.now, self._alive)

    @property
    def stopped_runs(self) -> RunQuerySet:
        return in_trouble()

    @property
    def stalled_runs(self) -> RunQuerySet:
        """A run that lost its worker is queued again, and stalls there if no other takes it."""
        silent = Q(state=State.RUNNING, lease_until__lt=self.now)
        untaken = Q(state=State.QUEUED, crashes__gt=0, changed_at__lt=self.now - PATIENCE)
        stalled = Run.objects.filter(silent | untaken)
        return Run.objects.filter(pk__in=stalled.values_list(Coalesce("range_of", "pk")))

    @property
    def paused_runs(self) -> RunQuerySet:
        """Those whose money has moved, checkpoint or not, and those that others wait behind."""
        paid = Step.objects.filter(
            run=OuterRef("pk"),
            entry__state=EntryState.CONFIRMED,
            entry__movements__amount__isnull=False,
        ).exclude(LET_GO)
        in_line = Run.objects.filter(
            agent=OuterRef("agent"),
            turn=OuterRef("turn"),
            begins_at__isnull=False,
            reason=Reason.TURN,
        )
        parents = Child.objects.filter(
            run=OuterRef("pk"), step__saved=0, step__run__reason=Reason.CHILDREN
        )
        missed = Q(Exists(paid)) | Q(Exists(in_line), has_turn=True) | Q(Exists(parents))
        return Run.objects.filter(missed, state=State.PAUSED)

    @cached_property
    def missed_nights(self) -> list[NightRow]:
        return nights_amiss(self.now, MOST_NIGHTS)

    @cached_property
    def nights_with_a_deadline(self) -> list[Night]:
        """The unfinished ones. One that a person started after its hour is no surprise."""
        expected = Q(due_at__gt=F("run__created_at")) | Q(by_hand=False, due_at__isnull=False)
        unfinished = Run.objects.filter(pk=OuterRef("run"), state__in=[*MOVING, *STOPPED])
        return list(with_runs(Night.objects.filter(expected, Exists(unfinished)).order_by("-at")))

    @cached_property
    def late_nights(self) -> list[tuple[Night, str]]:
        """Each with why it won't be done in time."""
        found = ((night, lateness(night, self.now)) for night in self.nights_with_a_deadline)
        return [(night, clause) for night, clause in found if clause]

    def loose_ends(self, most: int, **among: object) -> list[LooseEnd]:
        return loose_ends(most, **among)

    def newest_loose_end_ids(self, most: int) -> list[int]:
        return list(loose_end_ids().order_by("-pk")[:most])

    def contradictions(self, most: int) -> list[LooseEnd]:
        """The loose ends where something may have happened twice."""
        return loose_ends(most, contradicted=True)

    @property
    def entries_in_doubt(self) -> QuerySet[Entry]:
        """Each is a loose end, or belongs to a run that will settle it or is stopped on it."""
        entries: QuerySet[Entry] = Entry.objects.filter(in_doubt(self.now))
        return entries

    @property
    def undelivered_alerts(self) -> QuerySet[Alert]:
        return Alert.objects.filter(next_try_at__isnull=False).exclude(error="")
