"""A night of ten times the usual size, on four workers.

Its `work` only copies a record, so all that is measured is the engine's own.
"""

import re
from pathlib import Path

from ledger.base import clock
from runs.engine import Upload, agent
from runs.models import Run, Worker
from tests.benchmarks.measuring import report, took, workers
from tests.benchmarks.night import RECORDS, customers

WORKERS = 4


@agent("copies", queue="batch")
def copies(run, file: Upload):
    return run.shards("records", file, dict, workers=WORKERS).done


def night(count):
    """As a schedule starts one, so that a worker copies the file too."""
    path, now = customers(count, count), clock.now()
    times = {"created_at": now, "changed_at": now, "due_at": now}
    run = Run.objects.create(
        agent="copies", queue="batch", input_json="{}", file_path=path, **times
    )
    seconds = took(run)
    assert run.result == count
    return seconds


def peak_megabytes(pid):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def on_new_workers(count):
    """Microseconds a record, and the peak megabytes of the worker that grew most."""
    with workers("batch", each=WORKERS, CHECKPOINTS_AGENTS=__name__):
        night(500 * WORKERS)
        seconds = night(count)
        pids = Worker.objects.values_list("pid", flat=True)
        return seconds / count * 1e6, max(map(peak_megabytes, pids))


def main():
    """One round, since the large night is as long as ten."""
    small, large = on_new_workers(RECORDS), on_new_workers(10 * RECORDS)
    what = f"Time a record, {10 * RECORDS:,} against {RECORDS:,}"
    report(what, [(large[0], small[0])], "µs", at_most=1.2)
    report("Peak memory, the same", [(large[1], small[1])], "MB", at_most=1.5)
