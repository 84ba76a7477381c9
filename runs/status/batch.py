"""How far a batch has got and when it will end, read from a bounded number of its checkpoints."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from itertools import pairwise
from statistics import median

from ledger.base.reasons import Reason
from runs.engine.batches.parts import parts_of
from runs.engine.batches.steering import ranges_of
from runs.models import Run, State, Step
from runs.models.states import TROUBLED

MAP_CELLS = 200
FEWEST_CELLS = 20  # for a range
RATE_SHARDS = 12


@dataclass(frozen=True)
class Cell:
    first: int
    last: int
    state: str
    rejected: int

    def __str__(self) -> str:
        shards = f"Shard {self.first}" + (f" to {self.last}" if self.last != self.first else "")
        return shards + (f": {self.rejected} rejected" if self.rejected else "")


class BatchProgress:
    """Its figures all come from one checkpoint, so they add up even while the run moves."""

    ranges: Sequence["BatchProgress"] = ()
    most_cells = MAP_CELLS

    def __init__(self, run: Run, step: Step | None, now: datetime, size: float = math.inf) -> None:
        self.run, self.step, self.now = run, step, now
        saved = step.checkpoints.order_by("-number")[:RATE_SHARDS] if step else []
        self.recent = [(each.number, each.created_at, each.value) for each in saved]
        self.saved_shards, _, last = self.recent[0] if self.recent else (0, None, {})
        self.cursor = last.get("cursor")
        self.done: int = last.get("done") or 0
        self.rejected: int = last.get("rejected", 0)
        self.total: int = last.get("total", run.records_total or 0)
        self.seen = self.done + self.rejected
        self.remaining = self.total - self.seen
        self.shards: int = self.saved_shards + math.ceil(self.remaining / last.get("size", size))
        self.shard = min(self.saved_shards + 1, self.shards)

    @classmethod
    def of(cls, run: Run, now: datetime) -> "BatchProgress | None":
        if run.records_total is None:
            return None
        # As in the run's own counts, a batch takes over from the last with its first checkpoint.
        begun = run.steps.filter(kind=Step.Kind.SHARDS, saved__gt=0)
        whole = cls(run, begun.order_by("pk").last(), now)
        return RangesProgress(whole) if whole.recent and "ranges" in whole.recent[0][2] else whole

    @cached_property
    def rate(self) -> float | None:
        """Records a second. A median, so that a stop among the last shards doesn't skew it."""
        rates: list[float] = [
            (new["done"] + new["rejected"] - old["done"] - old["rejected"]) / seconds
            for (_, ended, new), (_, began, old) in pairwise(self.recent)
            if (seconds := (ended - began).total_seconds()) > 0
        ]
        return median(rates) if rates else None

    @property
    def finish_at(self) -> datetime | None:
        if not (self.run.is_moving and self.rate and self.remaining):
            return None
        return self.now + timedelta(seconds=min(self.remaining / self.rate, 1e9))

    @property
    def stopped_by_rejects(self) -> bool:
        return self.run.reason == Reason.TOO_MANY_REJECTS

    @cached_property
    def cells(self) -> list[Cell]:
        """A cell a shard, or as many to a cell as keeps the map small."""
        if not self.shards:
            return []
        width = math.ceil(self.shards / self.most_cells)
        spans = [(at, min(at + width - 1, self.shards)) for at in range(1, self.shards + 1, width)]
        ends = {min(last, self.saved_shards) for _, last in spans}
        saved = self.step.checkpoints.filter(number__in=ends) if self.step else []
        so_far = {0: {"done": 0, "rejected": 0}} | {each.number: each.value for each in saved}
        cells = []
        for first, last in spans:
            before, after = (so_far[min(at, self.saved_shards)] for at in (first - 1, last))
            done, rejected = (after[name] - before[name] for name in ("done", "rejected"))
            cells.append(Cell(first, last, self._state(first, last, done, rejected), rejected))
        return cells

    def _state(self, first: int, last: int, done: int, rejected: int) -> str:
        if last <= self.saved_shards:
            return ("rejects" if done else "rejected") if rejected else "done"
        if first > self.shard or self.run.is_final:
            return "queued"
        if self.run.range_of_id and self.run.state not in (State.RUNNING, State.FAILED):
            return "queued"
        return "failed" if self.run.state in TROUBLED else "running"


class RangesProgress(BatchProgress):
    """The sum of its ranges, each of which has a row of the map."""

    def __init__(self, whole: BatchProgress) -> None:
        assert whole.step
        self.run, self.step, self.now, self.cursor = whole.run, whole.step, whole.now, None
        steps, size = (
            {each.run_id: each for each in parts_of(whole.step)},
            whole.recent[0][2]["size"],
        )
        self.ranges = [
            BatchProgress(each, steps.get(each.pk), self.now, size)
            for each in ranges_of(whole.step.pk)
        ]
        self.recent = max((each.recent for each in self.ranges), key=len)
        for each in self.ranges:
            each.most_cells = max(MAP_CELLS // len(self.ranges), FEWEST_CELLS)
        for name in ("done", "rejected", "total", "seen", "remaining", "shards", "saved_shards"):
            setattr(self, name, sum(getattr(each, name) for each in self.ranges))
        self.shard = min(self.saved_shards + 1, self.shards)

    @cached_property
    def _working(self) -> list[BatchProgress]:
        return [each for each in self.ranges if each.run.state == State.RUNNING]

    @cached_property
    def rate(self) -> float | None:
        """A range that has yet to show its pace is taken to keep that of the others."""
        if not (known := [each.rate for each in self.ranges if each.rate]):
            return None
        return sum(each.rate or median(known) for each in self._working) or median(known)

    @property
    def finish_at(self) -> datetime | None:
        """No sooner than its slowest range, which no other worker can help."""
        if not (together := super().finish_at):
            return None
        return max([together, *filter(None, (each.finish_at for each in self._working))])

    @cached_property
    def cells(self) -> list[Cell]:
        return [cell for each in self.ranges for cell in each.cells]
