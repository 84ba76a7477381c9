"""`run.shards`: a batch whose whole state is a cursor and two totals."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from django.db import connections, transaction

from ledger import values
from ledger.redaction import describe, safe_text
from runs.engine import sql
from runs.engine.attempt import Turn
from runs.engine.errors import Fatal, LeaseLost, Reject
from runs.engine.sources import Pager, record_json
from runs.files import BadRecord
from runs.models import Rejection, ShardOutput

CRASHES_BEFORE_CARE = 2

# An output as JSON with its column names, or the reason that there is none.
Outcome = tuple[str, dict[str, Any]] | Rejection


@dataclass(frozen=True)
class Totals:
    done: int
    rejected: int


@dataclass
class Shard:
    rows: list[str] = field(default_factory=list)
    columns: dict[str, Any] = field(default_factory=dict)  # an ordered set
    rejections: list[Rejection] = field(default_factory=list)


class Batch:
    def __init__(
        self, turn: Turn, source: Pager, work: Callable[[Any], Any], size: int, concurrency: int
    ) -> None:
        self.turn, self.source, self.work = turn, source, work
        self.size, self.concurrency = size, concurrency
        saved = values.decode(turn.saved.value_json or "{}")
        self.cursor = saved.get("cursor")
        self.done: int = saved.get("done", 0)
        self.rejected: int = saved.get("rejected", 0)
        self.total: int | None = saved.get("total")
        self.record: int | None = None

    def run(self) -> Totals:
        turn = self.turn
        if overdue := turn.overdue():
            stop = turn.failure(overdue)
            stop.record = (
                sql.fenced_run(turn.attempt.claim).values_list("record", flat=True).first()
            )
            raise stop
        while not turn.done:
            turn.attempt.yield_if_asked()
            self.record = None
            try:
                with turn.authors_code():
                    self.total = self.source.count() if self.total is None else self.total
                    records, cursor, last = self.source.after(self.cursor, self.size)
                    shard = self._work_through(records)
            except (Exception, SystemExit) as error:
                stop = turn.failure(error)
                stop.record = self.record
                raise stop from None
            turn.raise_if_stopped()
            self._commit(shard, cursor, last=last)
        return Totals(self.done, self.rejected)

    def _work_through(self, records: Sequence[Any]) -> Shard:
        attempt, shard = self.turn.attempt, Shard()
        careful = attempt.claim.crashes >= CRASHES_BEFORE_CARE and not attempt.progressed
        with closing(self._outcomes(records, 1 if careful else self.concurrency)) as outcomes:
            for self.record, record in enumerate(records, self.done + self.rejected + 1):  # noqa: B020
                attempt.watch.at_record(self.record)
                # Written down first, so the record at fault is known even if the whole host dies.
                if careful and not sql.fenced_run(attempt.claim).update(record=self.record):
                    raise LeaseLost
                outcome = next(outcomes)
                if isinstance(outcome, Rejection):
                    outcome.number = self.record
                    outcome.record_json = record_json(
                        record.values if isinstance(record, BadRecord) else record
                    )
                    shard.rejections.append(outcome)
                else:
                    shard.rows.append(outcome[0])
                    shard.columns.update(outcome[1])
        return shard

    def _outcomes(self, records: Sequence[Any], threads: int) -> Generator[Outcome, None, None]:
        """One outcome per record, in source order."""
        if threads == 1:
            yield from map(self._one, records)
            return
        pool = ThreadPoolExecutor(threads)
        try:
            yield from pool.map(self._one_on_a_thread, records)
        finally:
            pool.shutdown(cancel_futures=True)

    def _one_on_a_thread(self, record: Any) -> Outcome:
        try:
            return self._one(record)
        finally:
            connections.close_all()

    def _one(self, record: Any) -> Outcome:
        if isinstance(record, BadRecord):
            return Rejection(reason=safe_text(record.reason))
        try:
            output = self.work(record)
        except Reject as reject:
            return Rejection(reason=describe(reject))
        if not isinstance(output, dict):
            raise Fatal(f"work must return a dict, not {type(output).__name__}")
        try:
            # Encoded at once: `work` may reuse the dict that it returned.
            return values.encode(output), dict.fromkeys(output)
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
        }
        state_json, rows_json = values.encode(state), "\n".join(shard.rows)
        with transaction.atomic():
            self.turn.attempt.hold_fence()
            written = self.turn.checkpoint(state_json, done=last)
            ShardOutput.objects.create(
                step_id=written.step_id,
                number=written.number,
                columns_json=values.encode(list(shard.columns)),
                rows_json=rows_json,
            )
            for rejection in shard.rejections:
                rejection.step_id = written.step_id
            Rejection.objects.bulk_create(shard.rejections)
            sql.fenced_run(self.turn.attempt.claim).update(
                records_done=seen, records_total=self.total
            )
