"""Whole orders a second: against DBOS's queue on PostgreSQL, and against 0.1.0 on SQLite."""

from django.db import connection

from tests.benchmarks.backlog import on_checkpoints, on_dbos
from tests.benchmarks.measuring import ROUNDS, report, report_figure, scaled
from tests.benchmarks.release import Release

# By the seconds that a call takes.
ON_POSTGRES = {0: scaled(800), 0.3: scaled(1200)}
ON_SQLITE = scaled(750)
# It takes two orders at a time, so its rate is the same for any even number.
ON_THE_RELEASE = 10


def rates(rounds):
    return [(ours["rate"], theirs["rate"]) for ours, theirs in rounds]


def report_peak(rounds, what, name, unit, **bounds):
    ours, theirs = (max(each[name] for each in side) for side in zip(*rounds, strict=True))
    report_figure(what, ours, f"{unit} (against {theirs:.0f})", **bounds)


def against_dbos():
    every_round = []
    for delay, count in ON_POSTGRES.items():
        rounds = [(on_checkpoints(count, delay), on_dbos(count, delay)) for _ in range(ROUNDS)]
        what = f"Orders at {delay * 1000:.0f} ms against DBOS's queue"
        report(what, rates(rounds), "a second", bar_at_least=1.25, at_least=2)
        every_round += rounds
    report_peak(
        every_round, "All of work, at its peak", "megabytes", "MB", bar_at_most=250, at_most=150
    )
    report_peak(every_round, "The same", "connections", "connections", bar_at_most=25, at_most=12)


def against_the_release():
    release = Release()
    rounds = [
        (on_checkpoints(ON_SQLITE, 0.3), release.call(on_checkpoints, ON_THE_RELEASE, 0.3))
        for _ in range(ROUNDS)
    ]
    report(
        "Orders at 300 ms against 0.1.0", rates(rounds), "a second", bar_at_least=20, at_least=40
    )
    report_peak(rounds, "All of work, at its peak", "megabytes", "MB", bar_at_most=250, at_most=150)


def main():
    against_dbos() if connection.vendor == "postgresql" else against_the_release()
