"""An installation with 100,000 runs that wait, of every kind, against its twin with none."""

import os
from urllib.parse import urlsplit

from django.db import connection

from runs.models import Run
from tests.benchmarks import pages
from tests.benchmarks.backlog import on_checkpoints
from tests.benchmarks.crowd import ORIGINALS, add_waiting
from tests.benchmarks.idle import idle_serve
from tests.benchmarks.measuring import ROUNDS, report, scaled

WAITING, ORDERS, IDLE_SECONDS = scaled(1000) * ORIGINALS, scaled(500), scaled(15)
NONE, CROWDED = connection.settings_dict["NAME"], "crowded"


def use(database):
    """For this process, and for those that it starts."""
    connection.close()
    connection.settings_dict["NAME"] = database
    url = urlsplit(os.environ["DATABASE_URL"])
    os.environ["DATABASE_URL"] = url._replace(path=f"/{database}").geturl()


def on_both(measure, *arguments):
    return [use(database) or measure(*arguments) for database in (CROWDED, NONE)]


def report_pages(crowded, none):
    slowest = [max(each, key=each.get) for each in (crowded, none)]
    what = f"The slowest page ({' against '.join(slowest)})"
    report(what, [(crowded[slowest[0]][0], none[slowest[1]][0])], "ms", at_most=2)
    name = max(crowded, key=lambda name: crowded[name][0] / none[name][0])
    report(f"The page that slows most ({name})", [(crowded[name][0], none[name][0])], "ms")


def make_twins():
    """Leaves the crowded one in use. Gives an admin's client, and a long run."""
    client = pages.admins_client()
    pages.add_orders(range(1000)), pages.add_nights(range(10))
    long = pages.long_run(500)
    with connection.cursor() as cursor:
        cursor.execute(f"CREATE DATABASE {CROWDED} TEMPLATE {NONE}")
    use(CROWDED)
    add_waiting(WAITING)
    assert Run.objects.filter(state="waiting").count() == WAITING
    return client, long


def main():
    client, long = make_twins()
    report_pages(*on_both(pages.measure, client, long, ["/runs/?state=waiting"], 7))
    statements, megabytes = zip(*on_both(idle_serve, IDLE_SECONDS), strict=True)
    report("An idle serve", [statements], "statements a second", at_most=1.2)
    report("Its memory", [megabytes], "MB", at_most=1.2)
    rounds = [on_both(on_checkpoints, ORDERS, 0) for _ in range(ROUNDS)]
    rates, peaks = (
        [[each[name] for each in pair] for pair in rounds] for name in ("rate", "megabytes")
    )
    report("Orders at 0 ms", rates, "a second", at_least=1 / 1.2)
    report("All of work meanwhile, at its peak", peaks, "MB", at_most=1.2)
