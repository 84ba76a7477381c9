"""Steps a second with logging captured, against the same steps with capture taken out."""

import logging
import time
from contextlib import ExitStack
from unittest.mock import patch

from runs.engine import agent, start
from runs.engine.step_logs import StepLog
from tests.benchmarks.agents import value
from tests.benchmarks.measuring import ROUNDS, finished, report, scaled, workers

STEPS = scaled(500)

# It prints nothing, so the cost of a handler can't hide that of capture.
log = logging.getLogger("benchmark")
log.setLevel(logging.INFO)
log.addHandler(logging.NullHandler())
log.propagate = False


def logged_value():
    log.info("Asked the tax service about order %s, which answered in %d ms", "A-1042", 31)
    return value()


@agent("logs")
def logs(run, count: int, logged: bool, captured: bool):
    with ExitStack() as stack:
        if not captured:
            stack.enter_context(patch.object(StepLog, "__enter__", lambda _: None))
            stack.enter_context(patch.object(StepLog, "__exit__", lambda *_: None))
            bare = logging.Logger.callHandlers.__wrapped__
            stack.enter_context(patch.object(logging.Logger, "callHandlers", bare))
        began = time.perf_counter()
        for number in range(count):
            run.step(f"step {number}", logged_value if logged else value)
        return count / (time.perf_counter() - began)


def rate(logged, captured):
    run = finished(start("logs", input={"count": STEPS, "logged": logged, "captured": captured}))
    kept = run.steps.filter(checkpoints__log_json__isnull=False).count()
    assert kept == STEPS * (logged and captured)
    return run.result


def rates(logged, turn):
    """With capture, without, and without again. Each takes its turn to go first."""
    found = {at % 3: rate(logged, captured=at % 3 == 0) for at in range(turn, turn + 3)}
    return found[0], found[1], found[2]


def main():
    with workers("default", CHECKPOINTS_AGENTS="tests.benchmarks.logs"):
        rate(logged=True, captured=True)
        for what, logged in (("Silent steps", False), ("Steps that log a line", True)):
            rounds = [rates(logged, turn) for turn in range(3 * ROUNDS)]
            report(f"{what}, captured against not", [each[:2] for each in rounds], "a second")
            report("  their noise, not against not", [each[1:] for each in rounds], "a second")
