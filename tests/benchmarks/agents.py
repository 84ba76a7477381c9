"""Agents that the benchmarks run."""

import os
import time
from importlib import import_module

from runs.engine import RunContext, agent

VALUE = "x" * 100


def value():
    return VALUE


@agent("steps")
def steps(run, count: int):
    for number in range(count):
        run.step(f"step {number}", value)


@agent("halts")
def halts(run, count: int, times: int):
    steps(run, count)
    went_on = []
    for number in range(times):
        run.halt(f"halt {number}", "to be resumed")
        went_on.append(run.step(f"new step {number}", time.time))
    return went_on


@agent("ticks")
def ticks(run):
    for number in range(10**6):
        run.step(f"tick {number}", lambda: time.sleep(0.02) or os.getpid())


if hasattr(RunContext, "wait"):  # The release imports this module too.
    import_module("tests.benchmarks.waiting_agents")
