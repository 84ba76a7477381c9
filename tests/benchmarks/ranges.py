"""The built-in lookups on two workers against one."""

from tests.benchmarks.measuring import ROUNDS, report, workers
from tests.benchmarks.night import RECORDS, customers, night


def main():
    with workers("batch", each=2):
        night(customers(1000, 0), workers=2)
        rounds = []
        for seed in range(1, ROUNDS + 1):
            path = customers(RECORDS, seed)
            rounds.append([RECORDS / night(path, workers=count)[1] for count in (2, 1)])
    report(f"{RECORDS:,} records on two workers against one", rounds, "a second", at_least=1.5)
