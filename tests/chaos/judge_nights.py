"""Judges the nights over a table by that table, and by their own record of calls."""

from collections import Counter
from itertools import starmap
from pathlib import Path

from runs.engine.batches.outputs import Export
from runs.models import Event, Try
from runs.models.history import AttemptRecord
from tests.chaos import nights, work
from tests.chaos.nights import Product


def tables(orders):
    for night in set(work.table_nights(orders)) - {run.input["night"] for run in _nights()}:
        yield f"Night {night} is missing."
    for run in _nights():
        rows = dict(Product.objects.filter(night=run.input["night"]).values_list("pk", "saves"))
        if set(rows.values()) != {1}:
            yield f"{run} has rows by their times saved: {dict(Counter(rows.values()))}."
        if [row["id"] for row in Export(run).rows()] != sorted(rows):
            yield f"{run} doesn't export each row once, in order."
        if (run.result, run.records_done) != (nights.ROWS, nights.ROWS):
            yield f"{run} ended with {run.result}, and counts {run.records_done} records."
        if (count := run.ranges.count()) != nights.WORKERS:
            yield f"{run} has {count} ranges."
        worked, saved, unharmed = _worked(run), _saved(run), _unharmed(run)
        for attempt, count in (saved - worked).items():
            yield f"{run} saved {count} records in {attempt} with no call for them."
        for attempt, count in (worked - saved).items():
            if attempt in unharmed:
                yield f"{run} threw away {count} records with its worker alive: {_end_of(attempt)}"
            elif count > nights.SHARD:
                yield f"{run} lost {count} records, more than a shard, in {attempt}."


def summary():
    runs = list(_nights())
    pauses = Event.objects.filter(run__in=runs, kind=Event.Kind.PAUSED).count()
    unsaved = [count for run in runs for count in (_worked(run) - _saved(run)).values()]
    return (
        f"Nights over a table: {len(runs)}, with {pauses} pauses. {len(unsaved)} attempts left "
        f"{sum(unsaved):,} records to do again, and at most {max(unsaved, default=0)} each."
    )


def _nights():
    return work.whole_runs().filter(agent=nights.AGENT)


def _record_of_calls(run):
    calls = Path(run.input["calls"])
    return [line.split() for line in calls.read_text().splitlines()] if calls.exists() else []


def _worked(run):
    worked = Counter()
    for attempt, what in _record_of_calls(run):
        worked[attempt] += 0 if what == nights.LEFT else int(what)
    return worked


def _saved(run):
    rows = Product.objects.filter(night=run.input["night"])
    return Counter(rows.values_list("saved_by", flat=True))


def _unharmed(run):
    """The attempts that lived to leave the batch, and were not taken for dead."""
    left = {attempt for attempt, what in _record_of_calls(run) if what == nights.LEFT}
    crashes = Event.objects.filter(run__range_of=run, kind=Event.Kind.CRASHED)
    return left.difference(starmap(nights.name_of_attempt, crashes.values_list("run", "attempt")))


def _end_of(attempt):
    run_id, number = attempt.split("/")
    ends = AttemptRecord.objects.filter(run=run_id, number=number).values_list("ending", "reason")
    tries = Try.objects.filter(step__run=run_id, attempt=number).values_list("error", "traceback")
    return [*ends, *tries]
