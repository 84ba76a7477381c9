"""`run.shards`: a batch whose whole state is a cursor and two totals."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from django.conf import settings
from django.db import transaction

from ledger.base import authored, values
from ledger.base.outages import surely
from ledger.base.reasons import Reason
from ledger.base.redaction import describe
from runs.engine import sql, transactions
from runs.engine.batches.calls import Calls, OfTheCall, asks_to_wait
from runs.engine.batches.pacing import NoPlace
from runs.engine.batches.sources import Pager, Slice, record_json
from runs.engine.batches.totals import Totals
from runs.engine.batches.untouched import Untouched
from runs.engine.errors import Fatal, LeaseLost, weightiest
from runs.engine.prepared import execute
from runs.engine.step_call import StepCall
from runs.files import BadRecord
from runs.models import Checkpoint, Rejection, SetAside, Step
from runs.models.batches import packed

CRASHES_BEFORE_CARE = 2
# Fewer never stop a run that has no limit of its own.
FEW_REJECTS = 100

# Every shard runs these, and the ORM would double the cost of its commit.
_SAVE_OUTPUTS = """
INSERT INTO runs_shardoutput (step_id, number, columns_json, data)
VALUES (%(step)s, %(number)s, %(columns)s, %(data)s) RETURNING number
"""
_COUNT = f"""
UPDATE runs_run
SET records_done = %(seen)s, records_rejected = %(rejected)s, records_total = %(total)s
WHERE {sql.FENCE} RETURNING attempt
"""

Save = Callable[[list[tuple[Any, dict[str, Any]]]], object]


@dataclass(frozen=True)
class Options:
    size: int
    concurrency: int
    per_call: int | None
    save: Save | None
    save_seconds: float


@dataclass
class Shard:
    rows: list[dict[str, Any] | str] = field(default_factory=list)
    columns: dict[str, Any] = field(default_factory=dict)  # an ordered set
    rejections: list[Rejection] = field(default_factory=list)
    records: list[Any] = field(default_factory=list)  # those of the rows

    def pairs(self, records: Untouched) -> list[tuple[Any, dict[str, Any]]]:
        return list(zip(records.take(), values.decode(values.encode_all(self.rows)), strict=True))

    def data(self) -> bytes:
        names = list(self.columns)
        rows = [
            list(row.values()) if isinstance(row, dict) and list(row) == names else row
            for row in self.rows
        ]
        return packed(values.encode_all(rows))


class Batch:
    def __init__(
        self, step_call: StepCall, source: Pager, work: Callable[[Any], Any], options: Options
    ) -> None:
        self.step_call, self.source, self.options = step_call, source, options
        self.calls = Calls(step_call, work, options.per_call)
        saved = values.decode(step_call.saved.value_json or "{}")
        self.cursor = saved.get("cursor")
        self.done: int = saved.get("done", 0)
        self.rejected: int = saved.get("rejected", 0)
        self.total: int | None = saved.get("total")
        self.before = 0  # how many of the source's records lie before the first cursor
        self.excused = self._excused()
        self.began_with_save = self._began_with_save(saved)
        self.at_first_shard = step_call.attempt.claim.attempt > 1  # the one that it had stopped in
        self.at: int | None = None  # the place in its shard of the record in hand

    def run(self) -> Totals:
        step_call = self.step_call
        self._stop_if_too_many_are_rejected()
        while not step_call.done:
            step_call.attempt.yield_if_asked()
            step_call.finish_its_wait()
            self.at, shard = None, Shard()
            try:
                with step_call.authors_code():
                    part = authored.call(weightiest, self._next_part)
                    self._work_through(part, shard, self._after_an_overrun(part))
            except NoPlace as no_place:
                self._keep_the_start_of(shard, part)
                self._stop_if_too_many_are_rejected()
                raise no_place.stop from None
            except (Exception, SystemExit) as raised:
                error = raised.error if isinstance(raised, OfTheCall) else raised
                if (asks_to_wait(error) or step_call.attempt.usage.unsaved) and self.at is not None:
                    self._keep_the_start_of(shard, part)
                stop = step_call.failure(error)
                if self.at is not None and error is raised:
                    stop.at_record = _about(part, self.at)
                raise stop from None
            step_call.raise_if_stopped()
            self._commit(shard, part.cursor, last=part.last)
            self._stop_if_too_many_are_rejected()
        return Totals.of(step_call.attempt.claim.whole_id, step_call.name, self.done, self.rejected)

    def _began_with_save(self, saved: dict[str, Any]) -> bool:
        attempt = self.step_call.attempt
        if own := attempt.range:  # any of the other ranges may have begun
            saved = attempt.surely(lambda: own.batch.checkpoints.get(number=1).value)
        elif not self.done:
            return bool(self.options.save)
        return bool(saved.get("saves"))

    def _check_its_save(self) -> None:
        """A deploy that adds or removes it would leave only some of the records in the tables."""
        if self.options.save and not self.began_with_save:
            raise Fatal(
                "this batch began without `save`, which would miss the records that are done. "
                "Give the batch a new name to do them all again, or take `save` out, and resume"
            )
        if self.began_with_save and not self.options.save:
            raise Fatal(
                "this batch began with `save`, and the rest of its records would not be saved. "
                "Put `save` back and resume, or cancel the run"
            )

    def _next_part(self) -> Slice:
        self._check_its_save()
        self.total = self.source.count() if self.total is None else self.total
        size, seen = self.options.size, self.before + self.done + self.rejected
        part = self.source.after(self.cursor, size, seen)
        # Rows changed as they were read, so it could not be saved part of the way if it parked.
        while self.step_call.limit and part.keys is part.records and size > 1:
            size //= 2
            part = self.source.after(self.cursor, size, seen)
        return part

    def _keep_the_start_of(self, shard: Shard, part: Slice) -> None:
        """With a flaky model or a rate limit, a shard that always began anew might never end."""
        cursors = part.numbers if self.source.numbers_hold else part.keys
        count = len(shard.rows) + len(shard.rejections)
        if count and cursors and cursors is not part.records:
            self._commit(shard, cursors[count - 1], last=False)

    def _after_an_overrun(self, part: Slice) -> range:
        """Fails the try. But if a call of many overran, gives their places, to try them singly."""
        step_call, per_call = self.step_call, self.options.per_call
        if not (overdue := step_call.overdue()):
            return range(0)
        run = sql.fenced_run(step_call.attempt.claim)
        number, key = run.values_list("record", "record_key").first() or (None, "")
        if number is None and self.options.save:
            limit = f"`save` has {self.options.save_seconds:g} s"
            raise TimeoutError(f"reading or saving the shard took too long ({limit})")
        if key or not per_call or number not in part.numbers:
            self.at = _place_of(part, number, key)
            raise overdue
        with transaction.atomic():
            step_call.attempt.hold_fence()
            steps = Step.objects.filter(run=step_call.attempt.claim.run_id, name=step_call.name)
            steps.update(state=Step.State.STARTED)
        step_call.saved = step_call.saved._replace(state=Step.State.STARTED)
        first = part.numbers.index(number)
        return range(first, first + per_call)

    def _work_through(self, part: Slice, shard: Shard, suspects: range) -> None:
        attempt = self.step_call.attempt
        crashing = attempt.claim.crashes >= CRASHES_BEFORE_CARE and not attempt.progressed
        # If a queryset's row hangs again, its number alone won't say which row it was.
        saved = self.step_call.saved
        only_parked = self.step_call.limit and not saved.tries_spent
        failed_before = saved.state == Step.State.FAILED or (
            saved.state == Step.State.WAITING and not only_parked
        )
        careful = crashing or (failed_before and not self.source.numbers_hold)
        records = self._without_those_set_aside(part) if self.at_first_shard else part.records
        self.at_first_shard = False
        threads = 1 if careful or suspects else self.options.concurrency
        if crashing or (careful and self.options.per_call is None):
            suspects = range(len(records))
        with closing(self.calls.outcomes(records, threads, suspects)) as outcomes:
            for at, number in enumerate(part.numbers):
                self.at, self.calls.number = at, number
                attempt.watch.at_record(number)
                # Written down first, so the record at fault is known even if the whole host dies.
                if at in suspects:
                    self._name_the_record(part, at)
                outcome = next(outcomes)
                if isinstance(outcome, Rejection):
                    outcome.number, outcome.record_json = number, record_json(part.records[at])
                    shard.rejections.append(outcome)
                else:
                    shard.rows.append(outcome[0])
                    shard.records.append(records[at])
                    shard.columns.update(outcome[1])

    def _name_the_record(self, part: Slice, at: int) -> None:
        attempt = self.step_call.attempt
        if not surely(
            lambda: sql.fenced_run(attempt.claim).update(**_about(part, at)),
            alive=lambda: attempt.watch.at_record(part.numbers[at]),
        ):
            raise LeaseLost

    def _without_those_set_aside(self, part: Slice) -> Sequence[Any]:
        records, run_id = list(part.records), self.step_call.attempt.claim.whole_id
        wanted = SetAside.objects.filter(run=run_id, step_name=self.step_call.name)
        for aside in wanted.filter(number__gt=self.before + self.done + self.rejected):
            if (at := _place_of(part, aside.number, aside.record_key)) is not None:
                records[at] = BadRecord(aside.reason, {})
        return records

    def _excused(self) -> Totals:
        """The totals when a person last resumed it past its limit on rejects."""
        return self._totals_at(self.step_call.saved.refusal_seen)

    def _totals_at(self, shard: int | None) -> Totals:
        if not shard:
            return Totals(0, 0)
        steps = Step.objects.filter(
            run=self.step_call.attempt.claim.whole_id, name=self.step_call.name
        )
        saved = Checkpoint.objects.get(step__in=steps, number=shard).value
        saved = saved.get("excused", saved)
        return Totals(saved["done"], saved["rejected"])

    def _so_far(self) -> tuple[int, int]:
        """How many of the whole batch's records are done, and how many are rejected."""
        return self.done, self.rejected

    def _count(self, seen: int) -> None:
        counts = {"seen": seen, "rejected": self.rejected, "total": self.total}
        execute(_COUNT, sql.fence_of(self.step_call.attempt.claim) | counts)

    def _stop_if_too_many_are_rejected(self) -> None:
        limit = self.step_call.attempt.claim.max_rejected_percent
        done, rejected = self._so_far()
        rejected -= self.excused.rejected
        seen = rejected + done - self.excused.done
        if limit is None and rejected >= FEW_REJECTS:
            limit = settings.CHECKPOINTS_MAX_REJECTED_PERCENT
        if limit is None or rejected * 100 <= limit * seen:
            return
        raise self.step_call.stop(
            Reason.TOO_MANY_REJECTS,
            f"{rejected:,} of the last {seen:,} records were rejected, and the limit is "
            f"{limit:g}%. Look at the rejects before you resume",
            refusal_seen=self.step_call.saved.saved,
            **({"state": Step.State.DONE, "error": ""} if self.step_call.done else {}),
        )

    def _commit(self, shard: Shard, cursor: Any, *, last: bool) -> None:
        """The outputs, the totals and the cursor become true together."""
        self.cursor = cursor
        self.done += len(shard.rows)
        self.rejected += len(shard.rejections)
        seen = self.done + self.rejected
        # A queryset may have grown or shrunk since it was counted.
        self.total = seen if last else max(self.total or 0, seen + 1)
        state = {
            "cursor": cursor,
            "done": self.done,
            "rejected": self.rejected,
            "total": self.total,
            "size": self.options.size,
        }
        if self.options.save:
            state["saves"] = True  # so that the run blocks if a deploy takes the batch away
        state_json, data = values.encode(state), shard.data()
        columns_json = values.encode(list(shard.columns))

        def outputs(written: sql.Written) -> None:
            place = {"step": written.step_id, "number": written.number}
            execute(_SAVE_OUTPUTS, place | {"columns": columns_json, "data": data})
            for rejection in shard.rejections:
                rejection.step_id, rejection.shard = written.step_id, written.number
            if shard.rejections:
                Rejection.objects.bulk_create(shard.rejections)
            self._count(seen)

        step_call, save = self.step_call, self.options.save
        if not (save and shard.rows):
            step_call.save(state_json, done=last, also=outputs)
            return
        records = Untouched(shard.records)  # before the transaction, for which others may wait
        if error := transactions.commit_with(
            step_call,
            lambda: authored.call(weightiest, save, shard.pairs(records)),
            lambda _: outputs(step_call.checkpoint(state_json, done=last)),
            self.options.save_seconds,
        ):
            raise step_call.failure(error, None, f"its shard was not saved: {describe(error)}")


def _about(part: Slice, at: int) -> dict[str, Any]:
    return {
        "record": part.numbers[at],
        "record_json": record_json(part.records[at]),
        "record_key": record_json((part.keys or part.numbers)[at]),
    }


def _place_of(part: Slice, number: int | None, key: str) -> int | None:
    """A queryset's row is found by its key, since its number may have shifted."""
    among: list[Any] = list(map(record_json, part.keys) if part.keys else part.numbers)
    wanted = key if part.keys else number
    return among.index(wanted) if wanted in among else None
