"""Statements a second from a `serve` with nothing to do, counted in the server's own log."""

import re
import time
from pathlib import Path

from django.db import connection

from runs.engine.agents import all_queues
from tests.benchmarks.measuring import host, report_figure, scaled

SETTLING_SECONDS, SECONDS = 3, scaled(20)
# The lines of a statement after its first begin with a tab.
LOGGED = re.compile(r"LOG:  (?:statement|execute [^:]*): (.*(?:\n\t.*)*)")


def log_every_statement():
    """Of the connections that are made from now on. Returns the log."""
    with connection.cursor() as cursor:
        cursor.execute(
            f"ALTER DATABASE {connection.settings_dict['NAME']} SET log_statement = 'all'"
        )
        cursor.execute("SHOW data_directory")
        return Path(cursor.fetchone()[0]).with_name("log")


def statements(logged):
    """Several that were sent together count as several."""
    return sum(text.strip("; \n\t").count(";") + 1 for text in LOGGED.findall(logged))


def main():
    path = log_every_statement()
    with (
        path.open() as log,
        host(["serve", "--port", 0], all_queues(), CHECKPOINTS_AGENTS="") as up,
    ):
        time.sleep(SETTLING_SECONDS)
        assert statements(log.read()), "The server logs no statements"
        time.sleep(SECONDS)
        count = statements(log.read())
        assert up.poll() is None, up.log.read_text()
    report_figure(
        "An idle serve", count / SECONDS, "statements a second", bar_at_most=10, at_most=2
    )
