"""The built-in lookups on two workers against one."""

from tests.benchmarks.measuring import ROUNDS, report, workers
from tests.benchmarks.night import RECORDS, customers, night


def rate(workers, seed):
    """Each night needs a seed of its own, since the workers remember their lookups."""
    return RECORDS / night(customers(RECORDS, seed), workers)[1]


def main():
    with workers("batch", each=2):
        night(customers(1000, 0), workers=2)
        rounds = [(rate(2, 2 * each + 1), rate(1, 2 * each + 2)) for each in range(ROUNDS)]
    report(f"{RECORDS:,} records on two workers against one", rounds, "a second", at_least=1.5)
