"""A million finished orders and 100,000 runs that wait, against a twin with 1,000 and 100."""

import os
import resource
from datetime import timedelta
from statistics import median

from django.db import connection

from ledger.base import clock
from runs.models import Run
from tests.benchmarks import footprint, pages
from tests.benchmarks.backlog import on_checkpoints
from tests.benchmarks.crowd import ORIGINALS, add_finished, add_waiting
from tests.benchmarks.measuring import ROUNDS, report, report_figure, scaled
from tests.benchmarks.waiting import CROWDED, NONE, make_twins, on_both, report_pages, use

FINISHED, ORDERS = scaled(10_000) * ORIGINALS, scaled(2000)
DAYS, KEEP_DAYS = 100, 50
# For each process. Threads' stacks count in full, used or not.
MOST_BYTES = 2**30


def orders(database, keep_days=0):
    use(database)
    os.environ["CHECKPOINTS_KEEP_DAYS"] = str(keep_days)
    runs, before = Run.objects.count(), totals()
    figures = on_checkpoints(ORDERS, 0)
    seconds, logged = (now - then for now, then in zip(totals(), before, strict=True))
    each = {"server": seconds * 1000 / ORDERS, "logged": logged / 1000 / ORDERS}
    return figures | each | {"pruned": (runs + ORDERS - Run.objects.count()) / figures["seconds"]}


def totals():
    logged = footprint.asked("SELECT (pg_current_wal_lsn() - '0/0')::bigint")
    return footprint.server_seconds(), logged


def size():
    return footprint.asked("SELECT pg_database_size(current_database())")


def main():
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    client, long = make_twins()
    use(NONE), add_waiting(ORIGINALS), use(CROWDED)  # or its list of them would have no rows
    before = size()
    add_finished(FINISHED, DAYS)
    report_figure("Stored for an order", (size() - before) / 1000 / FINISHED, "kB")
    assert Run.objects.filter(state="succeeded").count() > FINISHED
    with connection.cursor() as cursor:  # out of the statement that is timed
        cursor.execute("SET session_replication_role = replica")
        cursor.execute(
            "UPDATE ledger_movement SET at = at - interval '3 days' WHERE key > '' AND at > %s",
            [clock.now() - timedelta(days=3)],
        )
    report_pages(*on_both(pages.measure, client, long, ["/runs/?state=waiting"], 7))
    with connection.cursor() as cursor:
        cursor.execute("CHECKPOINT")
    rounds = [(orders(NONE), orders(CROWDED), orders(CROWDED, KEEP_DAYS)) for _ in range(ROUNDS)]
    empty, full, pruning = zip(*rounds, strict=True)

    def pairs(ours, name, theirs, other=None):
        return [(a[name], b[other or name]) for a, b in zip(ours, theirs, strict=True)]

    report("Orders at 0 ms", pairs(full, "rate", empty), "a second", at_least=1 / 1.2)
    report("The same while it prunes", pairs(pruning, "rate", full), "a second", at_least=0.9)
    report(
        "Pruned, against finished",
        pairs(pruning, "pruned", pruning, "rate"),
        "a second",
        at_least=1,
    )
    report("All of work, at its peak", pairs(pruning, "megabytes", empty), "MB", at_most=1.2)
    report("The server's processor time for an order", pairs(full, "server", empty), "ms")
    report("Its log for an order", pairs(full, "logged", empty), "kB")
    more = median(a - b for a, b in pairs(pruning, "server", full))
    report_figure("More processor time for an order while it prunes", more, "ms")
