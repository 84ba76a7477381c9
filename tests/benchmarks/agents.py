"""Agents that the benchmarks run."""

import os
import time

from runs.engine import agent

VALUE = "x" * 100
MONTH = 30 * 86_400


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


@agent("hears", threaded=True)
def hears(run, timeout: float | None = None):
    run.wait("go", timeout=timeout)
    return run.step("next step", time.time)


@agent("child", threaded=True)
def child(run, number: int):
    run.step("step", value)
    return number


@agent("parent", threaded=True)
def parent(run, count: int):
    ends = run.children("children", "child", ({"number": number} for number in range(count)))
    assert [end.result for end in ends] == list(range(count))


@agent("sleeps", threaded=True)
def sleeps(run):
    run.sleep("a month", MONTH)


@agent("asks", threaded=True)
def asks(run):
    run.ask("approval", "Send this order?", details={"amount": 8420}, timeout=MONTH)


@agent("takes-turns", threaded=True, one_at_a_time="{customer}")
def takes_turns(run, customer: str):
    sleeps(run)


@agent("has-sleepers", threaded=True)
def has_sleepers(run, count: int):
    run.children("children", "sleeps", [{}] * count, concurrency=count // 2)
