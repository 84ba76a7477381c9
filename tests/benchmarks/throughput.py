"""Three-step runs a second, from the first start to the last finish."""

import time

from runs.engine import start
from runs.models import Run
from tests.benchmarks.measuring import ROUNDS, peer, report, workers

RUNS = 1000


def ours(count):
    began = time.time()
    for _ in range(count):
        start("steps", input={"count": 3})
    while Run.objects.filter(state__in=["queued", "running"]).exists():
        time.sleep(0.05)
    took = time.time() - began
    assert not Run.objects.exclude(state="succeeded").exists()
    return took


def main():
    rounds = []
    for _ in range(ROUNDS):
        with workers("default", each=2):
            ours(10)
            took = ours(RUNS)
        rounds.append((RUNS / took, RUNS / peer("dbos", "runs", RUNS)))
    report("Runs against DBOS's queue", rounds, "a second", at_least=2.5)
