"""What the benchmarks share. A figure is the median of ratios, each from one round."""

import json
import operator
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
# For trying the benchmarks out. Only figures at a scale of 1 mean anything.
SCALE = float(os.environ.get("BENCHMARK_SCALE", "1"))


def scaled(size):
    return max(round(size * SCALE), 2)


@contextmanager
def host(command, queues, **env):
    """Runs a `checkpoints` command, and waits until it serves each of those queues."""
    with Processes(settings.CHECKPOINTS_HOME, quiet=True) as processes:
        processes.env = {**os.environ, **env}
        Worker.objects.all().delete()
        process, served = processes.spawn(*command), Worker.objects.values_list("queue", flat=True)
        until(lambda: set(served.all()) >= set(queues), process.log.read_text)
        yield process


@contextmanager
def workers(*queues, each=1, **env):
    flags = [part for queue in queues for part in ("--queue", queue)]
    with host(["work", *flags, "--workers", each], queues, **env) as process:
        until(lambda: Worker.objects.count() >= each * len(queues), process.log.read_text)
        yield process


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


def report(what, pairs, unit, **bounds):
    """`pairs` holds, for each round, the figure and what it is set against."""
    ratios = sorted(ours / theirs for ours, theirs in pairs)
    ours, theirs = (median(side) for side in zip(*pairs, strict=True))
    ratio, spread = median(ratios), f"{ratios[0]:.3g} to {ratios[-1]:.3g}"
    sides = f"{ours:,.4g} against {theirs:,.4g} {unit}"
    print(f"  {what}: {ratio:.3g}x ({spread}; {sides}){_verdicts(ratio, **bounds)}", flush=True)


def report_figure(what, figure, unit, **bounds):
    print(f"  {what}: {figure:,.4g} {unit}{_verdicts(figure, **bounds)}", flush=True)


def _verdicts(figure, *, at_least=None, at_most=None, bar_at_least=None, bar_at_most=None):
    """A bar is what must hold, and a goal is what we aim for."""
    bounds = [
        ("bar at least", bar_at_least, operator.ge),
        ("bar at most", bar_at_most, operator.le),
        ("goal at least", at_least, operator.ge),
        ("goal at most", at_most, operator.le),
    ]
    return "".join(
        f"; {name} {bound:g}: {'met' if holds(figure, bound) else 'MISSED'}"
        for name, bound, holds in bounds
        if bound
    )


def peer_command(name, what, count):
    return [sys.executable, "-m", "tests.benchmarks.peers", name, what, str(count)]


def peer(name, what, count):
    """What it measured, which is mostly the seconds that it took, in a process of its own."""
    return json.loads(subprocess.check_output(peer_command(name, what, count), timeout=600))


def took(run):
    run = finished(run)
    return (run.changed_at - run.created_at).total_seconds()
