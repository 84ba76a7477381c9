"""Statements a second from a `serve` with nothing to do, counted in the server's own log."""

import os
import re
import time
from contextlib import contextmanager
from pathlib import Path

from django.db import connection

from runs.engine.agents import all_queues
from tests.benchmarks import footprint
from tests.benchmarks.measuring import host, report_figure, scaled

SETTLING_SECONDS, SECONDS = 3, scaled(20)
# The lines of a statement after its first begin with a tab.
LOGGED = re.compile(r"LOG:  (?:statement|execute [^:]*): (.*(?:\n\t.*)*)")


@contextmanager
def every_statement_logged():
    """Of the connections that are made meanwhile. Gives the log, open at its end."""
    alter = f"ALTER DATABASE {connection.settings_dict['NAME']}"
    with connection.cursor() as cursor:
        cursor.execute(f"{alter} SET log_statement = 'all'")
        cursor.execute("SHOW data_directory")
        with Path(cursor.fetchone()[0]).with_name("log").open() as log:
            log.seek(0, os.SEEK_END)
            yield log
        cursor.execute(f"{alter} RESET log_statement")


def statements(logged):
    """Several that were sent together count as several."""
    return sum(text.strip("; \n\t").count(";") + 1 for text in LOGGED.findall(logged))


def idle_serve(seconds):
    """Its statements a second, and its megabytes."""
    with (
        every_statement_logged() as log,
        host(["serve", "--port", 0], all_queues(), CHECKPOINTS_AGENTS="") as up,
    ):
        time.sleep(SETTLING_SECONDS)
        assert statements(log.read()), "The server logs no statements"
        time.sleep(seconds)
        count = statements(log.read())
        assert up.poll() is None, up.log.read_text()
        return count / seconds, footprint.megabytes(up.pid)


def main():
    rate, _ = idle_serve(SECONDS)
    report_figure("An idle serve", rate, "statements a second", bar_at_most=10, at_most=2)
