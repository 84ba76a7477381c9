"""With providers that take 3 s, how long the slowest order takes from charge to notification."""

from tests.benchmarks.backlog import on_checkpoints
from tests.benchmarks.measuring import report, report_figure, scaled
from tests.benchmarks.peers import STAGES

ORDERS, DELAY = scaled(200), 3


def main():
    """One round, since the figure is already the worst of many."""
    measured = on_checkpoints(ORDERS, DELAY)
    pair = measured["slowest"], DELAY * len(STAGES)
    report(
        f"The slowest of {ORDERS}, against its calls' time",
        [pair],
        "s",
        bar_at_most=1.25,
        at_most=1.05,
    )
    report_figure("From the first charge to the last notification", measured["seconds"], "s")
