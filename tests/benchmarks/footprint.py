"""What a group of processes holds and uses. Reading it is cheap."""

import os
import re
from contextlib import suppress
from pathlib import Path

from django.db import connection


def of_each(group, read):
    """By process ID, what `read` makes of each member's folder in /proc."""
    found = {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(ProcessLookupError, FileNotFoundError):
            if os.getpgid(pid) == group:
                found[pid] = read(Path(f"/proc/{pid}"))
    return found


def megabytes(group):
    """PSS, which counts a page that processes share once among them."""
    rollups = of_each(group, lambda folder: (folder / "smaps_rollup").read_text())
    return sum(map(int, re.findall(r"(?m)^Pss: +(\d+)", "".join(rollups.values())))) / 1024


def descriptors(group):
    return sum(of_each(group, lambda folder: len(os.listdir(folder / "fd"))).values())


def connections():
    """All to this database, but for the one that asks."""
    if connection.vendor != "postgresql":
        return 0
    return asked(
        """SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
            AND backend_type = 'client backend' AND pid <> pg_backend_pid()"""
    )


def server_seconds():
    """The processor time of PostgreSQL's processes so far, with those that have ended."""
    server = (Path(asked("SHOW data_directory")) / "postmaster.pid").read_text().split()[0]
    ticks = 0
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(ProcessLookupError, FileNotFoundError):
            stat = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            ticks += sum(map(int, stat[11:15])) if server in (pid, stat[1]) else 0
    return ticks / os.sysconf("SC_CLK_TCK")


def asked(statement):
    with connection.cursor() as cursor:
        cursor.execute(statement)
        return cursor.fetchone()[0]
