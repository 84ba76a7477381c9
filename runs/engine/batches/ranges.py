"""`workers=`: a batch is cut into ranges once, and each is worked through by a hidden run.

So a range has a claim, a lease, a fence and deadlines as any run has. It calls the agent, which
replays the run's saved steps up to the batch. See `steering` for how the run follows its ranges.
"""

import math
import time
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

from django.db.models import Sum

from ledger.base import authored, clock, values
from ledger.base.reasons import Reason
from runs.engine import sql
from runs.engine.batches import steering
from runs.engine.batches.parts import renumber
from runs.engine.batches.shards import Batch, Options
from runs.engine.batches.sources import Pager, Slice
from runs.engine.batches.totals import Totals
from runs.engine.errors import Fatal, RangeDone, Spread, weightiest
from runs.engine.step_call import StepCall
from runs.models import Range, Run, State, Step

MOST_WORKERS = 32
# Ranges are kept off the queue that orders are on.
QUEUE_FOR = {"default": "batch"}
# A worker of 0.1.0 that was left running would do the whole batch again. But it can't read this as
# a range's input, nor add up a run's checkpoint whose "done" is null, so it stops before any work.
NO_INPUT = values.encode("A range has its run's input.")

REPORT_SECONDS = 0.5

Work = Callable[[Any], Any]


class Stretch(NamedTuple):
    bounds_json: str
    before: int
    records: int


def run_batch(
    step_call: StepCall, source: Pager, work: Work, options: Options, workers: int
) -> Totals:
    attempt = step_call.attempt
    if attempt.range and not attempt.read_only:
        RangeBatch(step_call, source, work, options, attempt.range).run()
        raise RangeDone
    if workers > 1 and not (step_call.saved.saved or step_call.overdue()):
        _plan(step_call, source, options, workers)
    state = values.decode(step_call.saved.value_json or "{}")
    if "ranges" not in state and not attempt.read_only:
        return Batch(step_call, source, work, options).run()
    if not step_call.done:
        state = _finish(step_call, state)
    return Totals.of(attempt.claim.whole_id, step_call.name, state["done"], state["rejected"])


def _plan(step_call: StepCall, source: Pager, options: Options, workers: int) -> None:
    step_call.attempt.yield_if_asked()
    step_call.finish_its_wait()
    try:
        with step_call.authors_code():
            stretches = authored.call(weightiest, _cut, source, options.size, workers)
            total = sum(each.records for each in stretches)
            fingerprint = authored.call(weightiest, source.fingerprint, total)
    except (Exception, SystemExit) as error:
        raise step_call.failure(error) from None
    step_call.raise_if_stopped()
    if len(stretches) < 2:
        return
    state: dict[str, Any] = {"ranges": len(stretches), "done": None, "rejected": 0, "total": total}
    state |= {"size": options.size, "source": fingerprint} | (
        {"saves": True} if options.save else {}
    )

    def create(written: sql.Written) -> None:
        own = sql.fenced_run(step_call.attempt.claim)
        own.update(records_done=0, records_rejected=0, records_total=total)
        whole = own.get()
        for number, stretch in enumerate(stretches, 1):
            Range.objects.create(
                run=_hidden_run(whole, number, stretch.records),
                batch_id=written.step_id,
                number=number,
                bounds_json=stretch.bounds_json,
                before=stretch.before,
                count=stretch.records,
            )

    step_call.save(values.encode(state), done=False, also=create)


def _cut(source: Pager, size: int, workers: int) -> list[Stretch]:
    """Into whole shards, as evenly as can be. The last has no end, so it takes any new rows."""
    total = source.count()
    shards = math.ceil(total / size)
    count = min(workers, shards)
    stretches, start, before = [], None, 0
    for first, last in pairwise(shards * at // count * size for at in range(count)):
        if (end := source.skip(start, last - first)) is None:
            break
        stretches.append(Stretch(values.encode([start, end]), first, last - first))
        start, before = end, last
    return [*stretches, Stretch(values.encode([start, None]), before, total - before)]


def _hidden_run(whole: Run, number: int, records: int) -> Run:
    """It is paused until the run has given up its worker."""
    now = clock.now()
    return Run.objects.create(
        range_of=whole,
        agent=whole.agent,
        title=f"{whole.title[:180]} (range {number})",
        queue=QUEUE_FOR.get(whole.queue, whole.queue),
        input_json=NO_INPUT,
        snapshot_id=whole.snapshot_id,
        state=State.PAUSED,
        reason=Reason.PAUSED,
        followed=True,
        records_total=records,
        created_at=now,
        changed_at=now,
    )


def _finish(step_call: StepCall, state: dict[str, Any]) -> dict[str, Any]:
    attempt = step_call.attempt
    batch = attempt.surely(Step.objects.filter(run=attempt.claim.run_id, name=step_call.name).get)
    ranges = steering.ranges_of(batch.pk)
    if attempt.surely(ranges.exclude(state=State.SUCCEEDED).exists):
        raise Spread(step_call.name)
    state = state | attempt.surely(lambda: steering.totals_of(ranges))
    step_call.save(values.encode(state), also=lambda _: renumber(batch))
    return state


class RangeBatch(Batch):
    def __init__(
        self, step_call: StepCall, source: Pager, work: Work, options: Options, own: Range
    ) -> None:
        self.own, self.report_from = own, 0.0
        super().__init__(step_call, source, work, options)
        start, end = values.decode(own.bounds_json)
        if end is not None:
            source.end_at(end)
        if not step_call.saved.saved:
            self.cursor, self.total = start, own.count
        self.before, self.at_first_shard = own.before, True
        self.unchecked = step_call.attempt.surely(lambda: own.batch.checkpoints.get(number=1).value)
        if own.strays:
            step_call.attempt.surely(lambda: Range.objects.filter(pk=own.pk).update(strays=0))

    def _next_part(self) -> Slice:
        """Bounds in a list that has shifted would give some records twice, and others never."""
        plan, self.unchecked = self.unchecked, None
        if plan and self.source.fingerprint(plan["total"]) != plan["source"]:
            raise Fatal(
                "its source is not the list that was cut into ranges. Read it in a step, or give "
                "a queryset. If the first list can't be restored, cancel this run and start anew"
            )
        return super()._next_part()

    def _stop_if_too_many_are_rejected(self) -> None:
        """A range with no rejects and no model calls has nothing to learn from the others."""
        if self.at_first_shard or self.rejected or self.step_call.attempt.usage.turns:
            super()._stop_if_too_many_are_rejected()

    def _excused(self) -> Totals:
        return self._totals_at(self.own.batch.refusal_seen)

    def _so_far(self) -> tuple[int, int]:
        """It also learns what the others have asked of models, since a budget is the run's."""
        attempt = self.step_call.attempt
        if self.at_first_shard or attempt.usage.turns:
            attempt.surely(attempt.usage.learn_of_other_ranges)
        sums = attempt.surely(
            lambda: steering.ranges_of(self.own.batch_id).aggregate(
                seen=Sum("records_done"), rejected=Sum("records_rejected")
            )
        )
        return sums["seen"] - sums["rejected"], sums["rejected"]

    def _count(self, seen: int) -> None:
        super()._count(seen)
        # Quick shards share a report, and the last always makes one.
        if seen == self.total or time.monotonic() > self.report_from:
            steering.report(self.step_call.attempt.claim, self.own.batch_id)
            self.report_from = time.monotonic() + REPORT_SECONDS
