"""The memory and the connections that a group of processes holds. Reading them is cheap."""

import os
import re
from contextlib import suppress
from pathlib import Path

from django.db import connection


def megabytes(group):
    """PSS, which counts a page that processes share once among them."""
    kilobytes = 0
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(ProcessLookupError, FileNotFoundError):
            if os.getpgid(int(pid)) == group:
                rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
                kilobytes += sum(map(int, re.findall(r"(?m)^Pss: +(\d+)", rollup)))
    return kilobytes / 1024


def connections():
    """All to this database, but for the one that asks."""
    if connection.vendor != "postgresql":
        return 0
    with connection.cursor() as cursor:
        cursor.execute(
            """SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
                AND backend_type = 'client backend' AND pid <> pg_backend_pid()"""
        )
        return cursor.fetchone()[0]
