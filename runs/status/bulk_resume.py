"""How the latest bulk resume of a group is going, for as long as that is news."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Count, Max, Q

from runs.models import BulkResume, State
from runs.models.states import MOVING, TROUBLED
from runs.status.groups import Group
from runs.status.motion import AT_REST, moving_soon

# Until then, one whose runs stopped again still speaks of the outage in hand.
STILL_NEWS = timedelta(minutes=30)


@dataclass(frozen=True)
class BulkStatus:
    bulk: BulkResume
    states: Counter[str]  # of the runs that it has resumed
    at_rest: int  # of those, how many now wait for a time, a signal or an answer
    moves_soon: bool
    unattended: bool

    @property
    def is_running(self) -> bool:
        return self.bulk.state == BulkResume.State.RUNNING

    @property
    def succeeded(self) -> int:
        return self.states[State.SUCCEEDED]

    @property
    def going(self) -> int:
        return sum(self.states[state] for state in MOVING) - self.at_rest

    @property
    def stopped(self) -> int:
        return sum(self.states[state] for state in TROUBLED)

    @property
    def outcomes(self) -> str:
        rest = {
            "still going": self.going,
            "waiting for a time, a signal or an answer": self.at_rest,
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
    """A stage has one under way at most, so that one is shown whichever runs it takes."""
    at_stage = BulkResume.objects.filter(agent=group.agent, stage=group.stage)
    shown = Q(parent=group.parent) | Q(state=BulkResume.State.RUNNING)
    return at_stage.filter(shown).order_by("pk").last()


def bulk_status(bulk: BulkResume, now: datetime, *, unattended: bool) -> BulkStatus | None:
    """None once other runs have stopped there since it ended: it says nothing of those."""
    rows = bulk.runs.values("state").annotate(
        count=Count("pk"),
        at_rest=Count("pk", filter=AT_REST),
        soon=Count("pk", filter=moving_soon(now)),
        last=Max("changed_at"),
    )
    states = Counter({row["state"]: row["count"] for row in rows})
    at_rest, soon = sum(row["at_rest"] for row in rows), any(row["soon"] for row in rows)
    status = BulkStatus(bulk, states, at_rest, soon, unattended)
    ended = max([bulk.created_at, *(row["last"] for row in rows)])
    if status.is_running or status.going or (status.stopped and now - ended < STILL_NEWS):
        return status
    since = Group(bulk.agent, bulk.stage, parent=bulk.parent).runs().filter(changed_at__gt=ended)
    return None if since.exists() else status
