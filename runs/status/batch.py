"""How far a batch has got and when it will end, read from a bounded number of its checkpoints."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from itertools import pairwise
from statistics import median

from ledger.base.reasons import Reason
from runs.models import Run, Step
from runs.models.states import TROUBLED

MAP_CELLS = 200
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

    def __init__(self, run: Run, step: Step | None, now: datetime) -> None:
        self.run, self.step, self.now = run, step, now
        saved = step.checkpoints.order_by("-number")[:RATE_SHARDS] if step else []
        self.recent = [(each.number, each.created_at, each.value) for each in saved]
        self.saved_shards, _, last = self.recent[0] if self.recent else (0, None, {})
        self.cursor = last.get("cursor")
        self.done: int = last.get("done", 0)
        self.rejected: int = last.get("rejected", 0)
        self.total: int = last.get("total", run.records_total or 0)
        self.seen = self.done + self.rejected
        self.remaining = self.total - self.seen
        self.shards: int = self.saved_shards + math.ceil(
            self.remaining / last.get("size", math.inf)
        )
        self.shard = min(self.saved_shards + 1, self.shards)

    @classmethod
    def of(cls, run: Run, now: datetime) -> "BatchProgress | None":
        if run.records_total is None:
            return None
        return cls(run, run.steps.filter(kind=Step.Kind.SHARDS).order_by("pk").last(), now)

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
        if not self.step or not self.shards:
            return []
        width = math.ceil(self.shards / MAP_CELLS)
        spans = [(at, min(at + width - 1, self.shards)) for at in range(1, self.shards + 1, width)]
        ends = {min(last, self.saved_shards) for _, last in spans}
        saved = self.step.checkpoints.filter(number__in=ends)
        so_far = {0: 0} | {each.number: each.value["rejected"] for each in saved}
        cells = []
        for first, last in spans:
            before, after = (so_far[min(at, self.saved_shards)] for at in (first - 1, last))
            cells.append(
                Cell(first, last, self._state(first, last, after - before), after - before)
            )
        return cells

    def _state(self, first: int, last: int, rejected: int) -> str:
        if last <= self.saved_shards:
            return "rejects" if rejected else "done"
        if first > self.shard or self.run.is_final:
            return "queued"
        return "failed" if self.run.state in TROUBLED else "running"
