"""An order's wait to start beside a night and long research runs, against an idle system."""

import random
import time
from itertools import count
from statistics import median

from runs.engine import start
from runs.operations import control
from tests.benchmarks.measuring import ROUNDS, finished, report, workers
from tests.benchmarks.night import customers
from tests.support.inline import STAGES, order
from tests.support.provider import Provider
from tests.support.waiting import fresh, until

_numbers, _chance = count(), random.Random(0)


def wait_to_start():
    waits = []
    for _ in range(20):
        time.sleep(_chance.uniform(0, 0.1))  # so as not to fall in step with the workers' polling
        run = finished(order(order_id=str(next(_numbers))))
        waits.append((run.claimed_at - run.created_at).total_seconds() * 1000)
    return median(waits)


def under_load(provider, file):
    question = {"question": "What?", "sources": [provider.page(f"p{n}") for n in range(2000)]}
    load = [start("enrichment", file=file), *(start("research", input=question) for _ in range(4))]
    until(lambda: fresh(load[0]).records_done and fresh(load[1]).steps_done)
    waited = wait_to_start()
    for run in load:
        assert fresh(run).is_moving
        control.cancel(run.pk, "benchmark")
    time.sleep(1)
    return waited


def main():
    with Provider() as provider:
        env = {f"CHECKPOINTS_{name.upper()}_URL": f"{provider.url}/{name}" for name in STAGES}
        with workers(
            "default", "batch", "research", each=2, CHECKPOINTS_FETCH_ALLOW="127.0.0.1", **env
        ):
            file = customers(100_000, 0)
            rounds = [(under_load(provider, file), wait_to_start()) for _ in range(ROUNDS)]
    report("An order's wait, loaded against idle", rounds, "ms", at_most=2)
