"""What checkpoints add to a night, and how a night ten times the size compares."""

import csv
import random
import re
from pathlib import Path

from django.conf import settings

from ledger.base import clock
from runs.agents.enrichment.contacts import enricher
from runs.engine import start
from runs.engine.batches.outputs import Export
from runs.models import Checkpoint, Run, Worker
from runs.operations import control
from tests.benchmarks.measuring import ROUNDS, finished, report, seconds, workers
from tests.support.waiting import fresh, reaches, until

PHONES = {"US": "(202) 555-{:04}", "UK": "020 7946 {:04}", "France": "01 99 00 {:04}"}


def customers(count, seed):
    chance, path = random.Random(seed), settings.CHECKPOINTS_HOME / "customers.csv"
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "name", "email", "phone", "country"])
        for number in range(count):
            country = chance.choice(list(PHONES))
            email = f"customer{seed}.{number}@shop{chance.randrange(500)}.example.com"
            phone = PHONES[country].format(chance.randrange(10_000))
            writer.writerow([f"{number:07}", f"Customer {number}", email, phone, country])
    return path


def plain_loop(path):
    with path.open(newline="") as source, path.with_suffix(".out").open("w", newline="") as target:
        reader = csv.DictReader(source)
        enrich, writer = enricher(reader.fieldnames), None
        for record in reader:
            row = enrich(record)
            if writer is None:
                writer = csv.DictWriter(target, list(row))
                writer.writeheader()
            writer.writerow(row)


def night(path):
    """From before the file is copied until the last checkpoint."""
    began = clock.now()
    run = finished(start("enrichment", file=path))
    return run, (run.changed_at - began).total_seconds()


def export(run):
    with (settings.CHECKPOINTS_HOME / "export.csv").open("wb") as file:
        file.writelines(Export(run).written_as("csv"))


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
    with workers("batch"):
        night(warm_up := customers(500, 0))
        plain_loop(warm_up)
        rounds = []
        for seed in range(1, ROUNDS + 1):
            path = customers(50_000, seed)
            plain, (run, ours) = seconds(plain_loop, path), night(path)
            rounds.append((ours, seconds(export, run), plain))
    report("50,000 records against a plain loop", [(a, c) for a, _, c in rounds], "s", at_most=1.15)
    report("The same, with an export to CSV", [(a + b, c) for a, b, c in rounds], "s")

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
