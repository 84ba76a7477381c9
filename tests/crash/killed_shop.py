"""The shop, for workers alone: it notes each boundary, and SIGKILLs itself at the one asked for.

Each order has a file in the folder SHOP_TRAILS. Its first line names the fatal boundary, and it
gains a line at each boundary.
"""

import os
import signal
import threading
from pathlib import Path

from runs.engine import branching, executor
from runs.engine.step_call import StepCall
from runs.providers.http import HttpProvider
from tests.support import shop

_attempt, _see_through = threading.local(), executor._see_through


def see_through(attempt, context):
    _attempt.trail = max(Path(os.environ["SHOP_TRAILS"]).glob("*.trail"))
    _attempt.name = f"{attempt.claim.agent}, attempt {attempt.claim.attempt}"
    _see_through(attempt, context)


def boundary(where):
    where = f"{where} ({_attempt.name})".replace(f":{_attempt.trail.stem}", "")
    fatal, *passed = _attempt.trail.read_text().splitlines()
    is_fatal = where == fatal and "SIGKILL" not in passed
    with _attempt.trail.open("a") as trail:
        trail.write("SIGKILL\n" if is_fatal else f"{where}\n")
    if is_fatal:
        os.kill(os.getpid(), signal.SIGKILL)


def surround(owner, name, describe, sides=("before", "after")):
    real = getattr(owner, name)

    def surrounded(*args, **options):
        if "before" in sides:
            boundary(f"before {describe(*args)}")
        value = real(*args, **options)
        if "after" in sides:
            boundary(f"after {describe(*args)}")
        return value

    setattr(owner, name, surrounded)


executor._see_through = see_through
surround(HttpProvider, "_ask", lambda provider, _, path, *__: f"sending {provider.action}{path}")
surround(StepCall, "save_if", lambda step, _: f"deciding {step.name}")
surround(StepCall, "checkpoint", lambda step, _: f"writing the checkpoint of {step.name}")
surround(StepCall, "remember", lambda step, *_: f"committing {step.name}", sides=["after"])
surround(branching._Decision, "make", lambda _: "deciding the undo")
surround(shop, "mark", lambda *_: "marking the order")
surround(executor, "_record_stop", lambda _, stop: f"parking at {stop.step_name}")
surround(executor, "end", lambda _: "the end")
