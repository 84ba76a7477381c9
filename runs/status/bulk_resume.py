"""How the latest bulk resume of a group is going, for as long as that is news."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Count, Max

from runs.models import BulkResume, State
from runs.models.states import MOVING, TROUBLED
from runs.status.groups import Group

# Until then, one whose runs stopped again still speaks of the outage in hand.
STILL_NEWS = timedelta(minutes=30)


@dataclass(frozen=True)
class BulkStatus:
    bulk: BulkResume
    states: Counter[str]  # of the runs that it has resumed
    unattended: bool

    @property
    def is_running(self) -> bool:
        return self.bulk.state == BulkResume.State.RUNNING

    @property
    def succeeded(self) -> int:
        return self.states[State.SUCCEEDED]

    @property
    def going(self) -> int:
        return sum(self.states[state] for state in MOVING)

    @property
    def stopped(self) -> int:
        return sum(self.states[state] for state in TROUBLED)

    @property
    def outcomes(self) -> str:
        rest = {
            "still going": self.going,
            "stopped again": self.stopped,
            "paused": self.states[State.PAUSED],
            "cancelled": self.states[State.CANCELLED],
        }
        said = [f"{count:,} {how}" for how, count in rest.items() if count]
        return ", ".join([f"{self.succeeded:,} succeeded", *said])

    @property
    def badge(self) -> tuple[str, str]:
        if self.is_running and self.unattended:
            return "waiting", "Waiting for a worker"
        if self.bulk.state == BulkResume.State.DONE and self.stopped:
            return "blocked", "Ended"
        return self.bulk.state, self.bulk.get_state_display()


def latest_bulk(group: Group) -> BulkResume | None:
    return BulkResume.objects.filter(agent=group.agent, stage=group.stage).order_by("pk").last()


def bulk_status(bulk: BulkResume, now: datetime, *, unattended: bool) -> BulkStatus | None:
    """None once other runs have stopped there since it ended: it says nothing of those."""
    rows = list(bulk.runs.values_list("state").annotate(Count("pk"), Max("changed_at")))
    status = BulkStatus(bulk, Counter({state: count for state, count, _ in rows}), unattended)
    ended = max([bulk.created_at, *(at for _, _, at in rows)])
    if status.is_running or status.going or (status.stopped and now - ended < STILL_NEWS):
        return status
    since = Group(bulk.agent, bulk.stage).runs().filter(changed_at__gt=ended)
    return None if since.exists() else status
