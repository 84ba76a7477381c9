"""How soon a run goes on: after Resume with 5,000 steps done, and after its worker is killed."""

import random
import time
from statistics import median

from runs.engine import start
from runs.models import Checkpoint
from tests.benchmarks.measuring import (
    ROUNDS,
    finished,
    peer,
    report,
    report_figure,
    scaled,
    workers,
)
from tests.benchmarks.release import Release
from tests.support.processes import kill_worker, worker_pid
from tests.support.waiting import until

try:
    from runs.operations import control
except ImportError:  # in the release
    from runs.engine import control

DONE = scaled(5000)
RESUMES, KILLS = 5, 3


def out_of_step():
    """So as not to fall in step with the workers' polling."""
    time.sleep(random.uniform(0, 0.1))


def resumed(count, times):
    run, pressed = start("halts", input={"count": count, "times": times}), []
    for _ in range(times):
        finished(run, "failed")
        out_of_step()
        pressed.append(time.time())
        control.resume(run.pk, "benchmark")
    return median(b - a for a, b in zip(pressed, finished(run).result, strict=True))


def killed():
    run = start("ticks")
    saved = Checkpoint.objects.filter(step__run=run).order_by("step")
    until(lambda: saved.count() > 20)
    out_of_step()
    victim, began = worker_pid(run), time.time()
    kill_worker(run)
    first = until(saved.exclude(value_json=str(victim)).first)
    control.cancel(run.pk, "benchmark")
    return first.created_at.timestamp() - began


def one_round():
    with workers("default"):
        resumed(1, 1)  # the first imports the pages' routes, for the log's link
        return {"resume": resumed(DONE, RESUMES), "kills": [killed() for _ in range(KILLS)]}


def main():
    release = Release()
    rounds = [(one_round(), release.call(one_round)) for _ in range(ROUNDS)]
    resumes = [(ours["resume"], theirs["resume"]) for ours, theirs in rounds]
    report("First new step against 0.1.0", resumes, "s", bar_at_most=1)
    dbos = peer("dbos", "resume", DONE)  # once, since it takes seconds and varies little
    report("The same against DBOS", [(ours, dbos) for ours, _ in resumes], "s", at_most=1 / 50)
    kills = [(median(ours["kills"]), median(theirs["kills"])) for ours, theirs in rounds]
    report("Kill to next checkpoint against 0.1.0", kills, "s", bar_at_most=1)
    report_figure(
        "The longest of those", max(max(ours["kills"]) for ours, _ in rounds), "s", at_most=1
    )
