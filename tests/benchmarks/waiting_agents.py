"""The benchmarks' agents that wait."""

import time

from runs.engine import agent

MONTH = 30 * 86_400


@agent("hears", threaded=True)
def hears(run, timeout: float | None = None):
    run.wait("go", timeout=timeout)
    return run.step("next step", time.time)


@agent("child", threaded=True)
def child(run, number: int):
    run.step("step", str, "x" * 100)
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
