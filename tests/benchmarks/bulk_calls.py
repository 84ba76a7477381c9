"""A service that takes 200 ms for 100 records, on eight workers against one."""

import time

from runs.engine import agent, start
from tests.benchmarks.measuring import report, scaled, took, workers

WORKERS, PER_CALL, CALL_SECONDS = 8, 100, 0.2
SHARD = 500
RECORDS = WORKERS * scaled(3) * SHARD


def service(numbers):
    time.sleep(CALL_SECONDS)
    return [{"number": number} for number in numbers]


@agent("calls-in-bulk", queue="batch")
def calls_in_bulk(run, count: int, workers: int):
    options = {"size": SHARD, "per_call": PER_CALL, "workers": workers}
    assert run.shards("all", range(count), service, **options).done == count


def rate(records, workers):
    return records / took(start("calls-in-bulk", input={"count": records, "workers": workers}))


def main():
    """One round, since nearly all of it is the service's own time."""
    with workers("batch", each=WORKERS, CHECKPOINTS_AGENTS=__name__):
        rate(WORKERS * SHARD, WORKERS)  # warms every worker up
        one, many = rate(RECORDS, 1), rate(RECORDS, WORKERS)
    what = f"{RECORDS:,} records on {WORKERS} workers against one"
    report(what, [(many, one)], "a second", at_least=6)
