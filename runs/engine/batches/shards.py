"""`run.shards`: a batch whose whole state is a cursor and two totals."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from contextvars import copy_context
from dataclasses import dataclass, field
from typing import Any

from django.conf import settings
from django.db import connections

from ledger.actions import seconds_asked
from ledger.base import authored, values
from ledger.base.outages import surely
from ledger.base.reasons import Reason
from ledger.base.redaction import describe, safe_text
from runs.engine import sql
from runs.engine.batches.sources import Pager, Slice, record_json
from runs.engine.errors import EngineFailed, Fatal, LeaseLost, Reject, RetryLater, Stop, weightiest
from runs.engine.step_call import LEFT_OPEN, StepCall
from runs.files import BadRecord
from runs.models import Checkpoint, Rejection, SetAside, ShardOutput, Step
from runs.models.batches import packed

CRASHES_BEFORE_CARE = 2
# Fewer never stop a run that has no limit of its own.
FEW_REJECTS = 100

# A frozen output with its column names, or the reason that there is none.
Outcome = tuple[dict[str, Any] | str, dict[str, Any]] | Rejection


@dataclass(frozen=True)
class Totals:
    done: int
    rejected: int


@dataclass
class Shard:
    rows: list[dict[str, Any] | str] = field(default_factory=list)
    columns: dict[str, Any] = field(default_factory=dict)  # an ordered set
    rejections: list[Rejection] = field(default_factory=list)

    def data(self) -> bytes:
        names = list(self.columns)
        rows = [
            list(row.values()) if isinstance(row, dict) and list(row) == names else row
            for row in self.rows
        ]
        return packed(values.encode_all(rows))


@dataclass(eq=False)
class _NoPlace(Exception):
    """The batch must stop before its next call, and what it has done is still good."""

    stop: Stop


class Batch:
    def __init__(
        self,
        step_call: StepCall,
        source: Pager,
        work: Callable[[Any], Any],
        size: int,
        concurrency: int,
    ) -> None:
        self.step_call, self.source, self.work = step_call, source, work
        self.size, self.concurrency = size, concurrency
        saved = values.decode(step_call.saved.value_json or "{}")
        self.cursor = saved.get("cursor")
        self.done: int = saved.get("done", 0)
        self.rejected: int = saved.get("rejected", 0)
        self.total: int | None = saved.get("total")
        # The totals when a person last resumed it past its limit on rejects.
        self.excused = self._totals_at(step_call.saved.refusal_seen)
        self.at_first_shard = step_call.attempt.claim.attempt > 1  # the one that it had stopped in
        self.at: int | None = None  # the place in its shard of the record in hand
        self._number = 0  # and its number in the source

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
                    self._raise_if_overdue(part)
                    self._work_through(part, shard)
            except _NoPlace as no_place:
                self._keep_the_start_of(shard, part)
                self._stop_if_too_many_are_rejected()
                raise no_place.stop from None
            except (Exception, SystemExit) as error:
                asked_to_wait = isinstance(error, RetryLater) or seconds_asked(error) is not None
                if (asked_to_wait or step_call.attempt.usage.unsaved) and self.at is not None:
                    self._keep_the_start_of(shard, part)
                stop = step_call.failure(error)
                stop.at_record = {} if self.at is None else _about(part, self.at)
                raise stop from None
            step_call.raise_if_stopped()
            self._commit(shard, part.cursor, last=part.last)
            self._stop_if_too_many_are_rejected()
        return Totals(self.done, self.rejected)

    def _next_part(self) -> Slice:
        self.total = self.source.count() if self.total is None else self.total
        size, seen = self.size, self.done + self.rejected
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

    def _raise_if_overdue(self, part: Slice) -> None:
        if overdue := self.step_call.overdue():
            run = sql.fenced_run(self.step_call.attempt.claim)
            number, key = run.values_list("record", "record_key").first() or (None, "")
            self.at = _place_of(part, number, key)
            raise overdue

    def _work_through(self, part: Slice, shard: Shard) -> None:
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
        with closing(self._outcomes(records, 1 if careful else self.concurrency)) as outcomes:
            for at, number in enumerate(part.numbers):
                self.at, self._number = at, number
                attempt.watch.at_record(number)
                # Written down first, so the record at fault is known even if the whole host dies.
                if careful:
                    self._name_the_record(part, at)
                outcome = next(outcomes)
                if isinstance(outcome, Rejection):
                    outcome.number, outcome.record_json = number, record_json(part.records[at])
                    shard.rejections.append(outcome)
                else:
                    shard.rows.append(outcome[0])
                    shard.columns.update(outcome[1])

    def _name_the_record(self, part: Slice, at: int) -> None:
        attempt = self.step_call.attempt
        if not surely(
            lambda: sql.fenced_run(attempt.claim).update(**_about(part, at)),
            alive=lambda: attempt.watch.at_record(part.numbers[at]),
        ):
            raise LeaseLost

    def _without_those_set_aside(self, part: Slice) -> Sequence[Any]:
        records, run_id = list(part.records), self.step_call.attempt.claim.run_id
        wanted = SetAside.objects.filter(run=run_id, step_name=self.step_call.name)
        for aside in wanted.filter(number__gt=self.done + self.rejected):
            if (at := _place_of(part, aside.number, aside.record_key)) is not None:
                records[at] = BadRecord(aside.reason, {})
        return records

    def _totals_at(self, shard: int | None) -> Totals:
        if not shard:
            return Totals(0, 0)
        steps = Step.objects.filter(
            run=self.step_call.attempt.claim.run_id, name=self.step_call.name
        )
        saved = Checkpoint.objects.get(step__in=steps, number=shard).value
        return Totals(saved["done"], saved["rejected"])

    def _stop_if_too_many_are_rejected(self) -> None:
        limit = self.step_call.attempt.claim.max_rejected_percent
        rejected = self.rejected - self.excused.rejected
        seen = rejected + self.done - self.excused.done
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

    def _outcomes(self, records: Sequence[Any], threads: int) -> Generator[Outcome, None, None]:
        """One outcome per record, in source order."""
        limited = self.step_call.limit
        if threads == 1:
            yield from map(self._one, map(self._in_its_turn, records) if limited else records)
            return
        pool, context = ThreadPoolExecutor(threads), copy_context()

        def one(record: Any) -> Outcome:
            return context.copy().run(self._one_on_a_thread, record)

        try:
            if limited:
                yield from self._paced(records, threads, lambda each: pool.submit(one, each))
            else:
                yield from pool.map(one, records)
        finally:
            pool.shutdown(cancel_futures=True)

    def _paced(
        self, records: Sequence[Any], threads: int, launch: Callable[[Any], Future[Outcome]]
    ) -> Iterator[Outcome]:
        """A call takes its place only once a thread is free, so that it leaves on time."""
        launched: deque[Future[Outcome]] = deque()
        try:
            for record in records:
                # Each wait for a place gives the oldest call its time anew, so those are few.
                while launched and (launched[0].done() or len(launched) >= 4 * threads):
                    yield launched.popleft().result()
                if len(busy := [each for each in launched if not each.done()]) >= threads:
                    wait(busy, return_when=FIRST_COMPLETED)
                if any(each.done() and each.exception() for each in launched):
                    break
                launched.append(launch(self._in_its_turn(record)))
        except _NoPlace:
            yield from (each.result() for each in launched)
            raise
        yield from (each.result() for each in launched)

    def _in_its_turn(self, record: Any) -> Any:
        """Waits for a place, which is not charged to the record's deadline."""
        step_call, watch = self.step_call, self.step_call.attempt.watch
        if isinstance(record, BadRecord):
            return record
        if authored.in_a_transaction(step_call.attempt.database):
            raise Fatal(f"work {LEFT_OPEN}")
        step_call.raise_if_stopped()
        watch.enter_engine()
        try:
            step_call.wait_for_a_place()
        except Stop as stop:
            raise _NoPlace(stop) from None
        except Exception as error:
            raise _NoPlace(EngineFailed(error)) from None
        finally:
            watch.enter_step(step_call.name, step_call.saved.kind, step_call.seconds)
            watch.at_record(self._number)
        return record

    def _one_on_a_thread(self, record: Any) -> Outcome:
        try:
            outcome = self._one(record)
            if any(map(authored.in_a_transaction, connections.all(initialized_only=True))):
                raise Fatal(f"work {LEFT_OPEN}")
            return outcome
        finally:
            connections.close_all()

    def _one(self, record: Any) -> Outcome:
        if isinstance(record, BadRecord):
            return Rejection(reason=safe_text(record.reason))
        try:
            output = authored.call(weightiest, self.work, record)
        except Reject as reject:
            return Rejection(reason=describe(reject))
        if not isinstance(output, dict):
            raise Fatal(f"work must return a dict, not {type(output).__name__}")
        try:
            row = values.frozen(output)  # `work` may reuse the dict that it returned
            return row, row if isinstance(row, dict) else dict(output)
        except values.Unstorable as error:
            raise Fatal(f"its output's {error}") from None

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
            "size": self.size,
        }
        state_json, data = values.encode(state), shard.data()

        def outputs(written: sql.Written) -> None:
            ShardOutput.objects.create(
                step_id=written.step_id,
                number=written.number,
                columns_json=values.encode(list(shard.columns)),
                data=data,
            )
            for rejection in shard.rejections:
                rejection.step_id, rejection.shard = written.step_id, written.number
            Rejection.objects.bulk_create(shard.rejections)
            sql.fenced_run(self.step_call.attempt.claim).update(
                records_done=seen, records_rejected=self.rejected, records_total=self.total
            )

        self.step_call.save(state_json, done=last, also=outputs)


def _about(part: Slice, at: int) -> dict[str, Any]:
    return {
        "record": part.numbers[at],
        "record_json": record_json(part.records[at]),
        "record_key": record_json(part.keys[at]) if part.keys else "",
    }


def _place_of(part: Slice, number: int | None, key: str) -> int | None:
    """A queryset's row is found by its key, since its number may have shifted."""
    among: list[Any] = list(map(record_json, part.keys) if part.keys else part.numbers)
    wanted = key if part.keys else number
    return among.index(wanted) if wanted in among else None
