"""How a night of ten times the usual size compares."""

import re
from pathlib import Path

from ledger.base import clock
from runs.engine import start
from runs.models import Checkpoint, Run, Worker
from runs.operations import control
from tests.benchmarks.measuring import ROUNDS, finished, report, workers
from tests.benchmarks.night import customers, night
from tests.support.waiting import fresh, reaches, until


def on_a_new_worker(count):
    """Microseconds a record, and the worker's peak megabytes. It copies the file too."""
    with workers("batch"):
        night(customers(100, 0))
        path, now = customers(count, count), clock.now()
        times = {"created_at": now, "changed_at": now, "due_at": now}
        run = Run.objects.create(
            agent="enrichment", queue="batch", input_json="{}", file_path=path, **times
        )
        took = (finished(run).changed_at - now).total_seconds()
        status = Path(f"/proc/{Worker.objects.get().pid}/status").read_text()
    return took / count * 1e6, int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024


def resumes(run, past):
    """Milliseconds from a worker's claim to the next checkpoint."""
    until(lambda: fresh(run).records_done >= past, "the night to get there", 600)
    took = []
    for _ in range(ROUNDS):
        control.pause(run.pk, "benchmark")
        shards = reaches(run, "paused").steps.get().saved
        control.resume(run.pk, "benchmark")
        saved = until(Checkpoint.objects.filter(step__run=run, number=shards + 1).first)
        took.append((saved.created_at - fresh(run).changed_at).total_seconds() * 1000)
    return took


def main():
    small, large = on_a_new_worker(50_000), on_a_new_worker(500_000)
    report("Time a record, 500,000 against 50,000", [(large[0], small[0])], "µs", at_most=1.2)
    report("Peak memory, the same", [(large[1], small[1])], "MB", at_most=1.5)
    with workers("batch"):
        run = start("enrichment", file=customers(500_000, 0))
        early, late = resumes(run, 50_000), resumes(run, 450_000)
    report(
        "Resume at 450,000 against at 50,000",
        list(zip(late, early, strict=True)),
        "ms",
        at_most=1.2,
    )
