"""Agents that the benchmarks run."""

import os
import time

from runs.engine import agent

VALUE = "x" * 100


def value():
    return VALUE


@agent("steps")
def steps(run, count: int):
    for number in range(count):
        run.step(f"step {number}", value)


@agent("halts")
def halts(run, count: int):
    steps(run, count)
    run.halt("halt", "to be resumed")
    return run.step("first new step", time.time)


@agent("ticks")
def ticks(run):
    for number in range(10**6):
        run.step(f"tick {number}", lambda: time.sleep(0.02) or os.getpid())
