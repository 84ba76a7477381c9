"""Judges the nights over a table by that table, and by their own record of calls."""

from collections import Counter
from pathlib import Path

from django.db.models import Sum

from runs.engine.batches.outputs import Export
from runs.models import Event, Step
from runs.models.history import AttemptRecord
from tests.chaos import nights, work
from tests.chaos.nights import Product


def tables(orders):
    if _nights().count() != len(work.table_nights(orders)):
        yield "A night over a table is missing."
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
        if (again := _done_again(run)) > nights.SHARD * (lost := _workers_lost(run)):
            yield f"{run} did {again} records again, and lost {lost} workers."


def summary():
    runs = list(_nights())
    pauses = Event.objects.filter(run__in=runs, kind=Event.Kind.PAUSED).count()
    return (
        f"Nights over a table: {len(runs)}, with {pauses} pauses. Their ranges lost "
        f"{sum(map(_workers_lost, runs))} workers, and did {sum(map(_done_again, runs)):,} "
        f"records again, in shards of {nights.SHARD}."
    )


def _nights():
    return work.whole_runs().filter(agent=nights.AGENT)


def _done_again(run):
    calls = Path(run.input["calls"])
    return len(calls.read_text().split()) - nights.ROWS if calls.exists() else 0


def _workers_lost(run):
    """A worker that is killed for an overrun, or at a shutdown, leaves no crash on record."""
    crashes = Event.objects.filter(run__range_of=run, kind=Event.Kind.CRASHED).count()
    overran = Step.objects.filter(run__range_of=run).aggregate(all=Sum("failures"))["all"]
    requeued = AttemptRecord.objects.filter(run__range_of=run, ending="queued").count()
    return max(crashes + (overran or 0), requeued)
