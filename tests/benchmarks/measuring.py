"""What the benchmarks share. A figure is the median of ratios, each from one round."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from statistics import median

from django.conf import settings

from runs.models import Run, Worker
from tests.support.processes import Processes
from tests.support.waiting import until

ROUNDS = int(os.environ.get("BENCHMARK_ROUNDS", "5"))


@contextmanager
def workers(*queues, each=1, **env):
    with Processes(settings.CHECKPOINTS_HOME, quiet=True) as processes:
        processes.env = {**os.environ, **env}
        Worker.objects.all().delete()
        flags = [part for queue in queues for part in ("--queue", queue)]
        host = processes.spawn("work", *flags, "--workers", each)
        until(lambda: Worker.objects.count() == len(queues) * each, host.log.read_text)
        yield host


def finished(run, state="succeeded"):
    """Polls gently, since the machine's cores are the workers'."""
    while Run.objects.filter(pk=run.pk, state__in=["queued", "running", "waiting"]).exists():
        time.sleep(0.05)
    run.refresh_from_db()
    assert run.state == state, run.error
    return run


def seconds(function, *arguments):
    began = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - began


def report(what, pairs, unit, *, at_least=None, at_most=None):
    """`pairs` holds, for each round, the figure and what it is set against."""
    ratios = sorted(ours / theirs for ours, theirs in pairs)
    ours, theirs = (median(side) for side in zip(*pairs, strict=True))
    ratio, goal = median(ratios), ""
    if at_least or at_most:
        met = ratio >= at_least if at_least else ratio <= at_most
        bound = f"at least {at_least:g}" if at_least else f"at most {at_most:g}"
        goal = f"; goal {bound}: {'met' if met else 'MISSED'}"
    spread = f"{ratios[0]:.3g} to {ratios[-1]:.3g}"
    print(
        f"  {what}: {ratio:.3g}x ({spread}; {ours:,.4g} against {theirs:,.4g} {unit}){goal}",
        flush=True,
    )


def peer(name, what, count):
    """The seconds that it took, in a process of its own."""
    command = [sys.executable, "-m", "tests.benchmarks.peers", name, what, str(count)]
    return float(subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=120).stdout)


def took(run):
    run = finished(run)
    return (run.changed_at - run.created_at).total_seconds()
