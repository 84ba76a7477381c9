"""What checkpoints add to a night."""

import csv
import random

from django.conf import settings
from django.db import connection

from ledger.base import clock
from runs.agents.enrichment.contacts import enricher
from runs.engine import start
from runs.engine.batches.outputs import Export
from tests.benchmarks.measuring import ROUNDS, finished, report, scaled, seconds, workers

RECORDS = scaled(50_000)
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


def night(path, workers=1):
    """From before the file is copied until the last checkpoint."""
    began = clock.now()
    run = finished(start("enrichment", file=path, input={"workers": workers}))
    return run, (run.changed_at - began).total_seconds()


def export(run):
    with (settings.CHECKPOINTS_HOME / "export.csv").open("wb") as file:
        file.writelines(Export(run).written_as("csv"))


def main():
    with workers("batch"):
        night(warm_up := customers(500, 0))
        plain_loop(warm_up)
        rounds = []
        for seed in range(1, ROUNDS + 1):
            path = customers(RECORDS, seed)
            plain, (run, ours) = seconds(plain_loop, path), night(path)
            rounds.append((ours, seconds(export, run), plain))
    what = f"{RECORDS:,} records against a plain loop"
    goal = 1.2 if connection.vendor == "postgresql" else 1.15
    report(what, [(a, c) for a, _, c in rounds], "s", at_most=goal)
    report("The same, with an export to CSV", [(a + b, c) for a, b, c in rounds], "s")
