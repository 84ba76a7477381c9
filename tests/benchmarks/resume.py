"""How soon a run goes on: after Resume with 5,000 steps done, and after its worker is killed."""

import time
from statistics import median

from ledger.base import clock
from runs.engine import start
from runs.models import Checkpoint
from runs.operations import control
from tests.benchmarks.measuring import ROUNDS, finished, peer, report, workers
from tests.support.processes import kill_worker, worker_pid
from tests.support.waiting import until

DONE = 5000


def resumed(count):
    run = finished(start("halts", input={"count": count}), "failed")
    began = time.time()
    return finished(control.resume(run.pk, "benchmark")).result - began


def killed():
    run = start("ticks")
    saved = Checkpoint.objects.filter(step__run=run).order_by("step")
    until(lambda: saved.count() > 20)
    victim, began = worker_pid(run), clock.now()
    kill_worker(run)
    first = until(saved.exclude(value_json=str(victim)).first)
    control.cancel(run.pk, "benchmark")
    return (first.created_at - began).total_seconds()


def main():
    rounds, kills = [], []
    for _ in range(ROUNDS):
        with workers("default"):
            resumed(1)  # the first imports the pages' routes, for the log's link
            took = resumed(DONE)
            kills.append(killed())
        rounds.append((took, peer("dbos", "resume", DONE)))
    report("First new step against DBOS", rounds, "s", at_most=1 / 50)
    verdict = "met" if max(kills) < 1 else "MISSED"
    print(
        f"  Kill to next checkpoint: {median(kills):.3f} s (at most {max(kills):.3f}); "
        f"goal under 1: {verdict}"
    )
