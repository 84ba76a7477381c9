"""`checkpoints migrate` on a large database of 0.1.0: its time, memory, disk and locks."""

import os
import subprocess
import time
from collections import defaultdict
from pathlib import Path

from django.db import connection, transaction
from django.db.models import Sum

from ledger.models import Entry, Movement
from runs.models import Checkpoint
from tests.benchmarks.measuring import report_figure, scaled
from tests.support.processes import PROGRAM
from tests.upgrade.loading import FOLDER, load

# Each order is a copy of the stored one that succeeded: three effects, and here seven plain steps.
ORDERS, PLAIN_STEPS, AMOUNT = scaled(100_000), 7, 8420
ON_SQLITE = connection.vendor == "sqlite"
LOCKS = """
SELECT relname, mode, pid FROM pg_locks JOIN pg_class ON pg_class.oid = relation
WHERE granted AND relkind = 'r' AND mode IN ('AccessExclusiveLock', 'ShareRowExclusiveLock',
    'ExclusiveLock', 'ShareLock')
"""


def main():
    load(FOLDER / f"0.1.0-{'sqlite' if ON_SQLITE else 'postgres'}.sql")
    fill()
    print(f"  {Checkpoint.objects.count():,} checkpoints and {Entry.objects.count():,} entries")
    before, watch = stored_bytes(), Watch()
    with subprocess.Popen([*PROGRAM, "migrate", "-v0"]) as process:
        try:
            while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
                watch.look()
                time.sleep(0.1)
        finally:
            process.terminate()
    wall, (_, status, usage) = time.monotonic() - watch.began, ended
    assert status == 0
    copies = Movement.objects.filter(subject__startswith="order-")
    assert copies.count() == 3 * ORDERS
    assert copies.aggregate(sum=Sum("amount"))["sum"] == AMOUNT * ORDERS

    report_figure("Wall time", wall, "s")
    report_figure("CPU time of the command", usage.ru_utime + usage.ru_stime, "s")
    if watch.server_seconds:
        report_figure("CPU time of its server process", sum(watch.server_seconds.values()), "s")
    report_figure("Most memory of the command", usage.ru_maxrss / 1024, "MB")
    sizes = {"before": before, "at most": watch.most_bytes, "after": stored_bytes()}
    print("  Disk:", ", ".join(f"{size / 1e6:,.0f} MB {when}" for when, size in sizes.items()))
    watch.report_locks()


class Watch:
    """Looks ten times a second, so a lock that is held for less may be missed."""

    def __init__(self):
        self.began = self.looked = time.monotonic()
        self.held, self.server_seconds, self.most_bytes = defaultdict(float), {}, 0

    def look(self):
        self.most_bytes = max(self.most_bytes, stored_bytes())
        locks = [] if ON_SQLITE else rows(LOCKS)
        since, self.looked = self.looked, time.monotonic()
        for table, blocks_reads in {
            (name, mode == "AccessExclusiveLock") for name, mode, _ in locks
        }:
            if blocks_reads or (table, "AccessExclusiveLock") not in {each[:2] for each in locks}:
                self.held[table, blocks_reads] += self.looked - since
        for pid in {pid for *_, pid in locks}:
            self.server_seconds[pid] = cpu_seconds(pid) or self.server_seconds.get(pid, 0)

    def report_locks(self):
        alike = defaultdict(list)
        for (table, blocks_reads), seconds in sorted(self.held.items()):
            alike[round(seconds), "reads and writes" if blocks_reads else "writes"].append(table)
        for (seconds, what), tables in sorted(alike.items(), reverse=True):
            print(f"  Locked against {what} for {seconds} s: {', '.join(tables)}")


def cpu_seconds(pid):
    try:
        times = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    except OSError:  # it has ended, or this is not Linux
        return None
    return sum(map(int, times)) / os.sysconf("SC_CLK_TCK")


def stored_bytes():
    """With SQLite's write-ahead log, and without PostgreSQL's."""
    if not ON_SQLITE:
        return rows("SELECT pg_database_size(current_database())")[0][0]
    file = Path(connection.settings_dict["NAME"])
    total = 0
    for each in (file, file.with_name(f"{file.name}-wal")):
        try:
            total += each.stat().st_size
        except FileNotFoundError:
            continue
    return total


def fill():
    run = "printf('%032x', n)" if ON_SQLITE else "CAST(lpad(to_hex(n), 32, '0') AS uuid)"
    order = "'order-' || n"
    # The stored order's entries and sends are numbers 1 to 3.
    entry, step = "1000 + 3 * n + {}".format, "1000 + 20 * n + {}".format
    key = "substr(t.key, 1, 24) || (100000000000 + n)"
    confirmation = "'id-' || n || '-' || t.id"
    ids = [pk for (pk,) in rows("SELECT id FROM runs_step WHERE entry_id <= 3")]
    first = ids[0]
    listed = f"IN ({', '.join(map(str, ids))})"
    with transaction.atomic():
        copy("runs_run", "key = 'succeeded'", id=run, key=order, title=order)
        copy(
            "ledger_entry",
            "id <= 3",
            id=entry("t.id"),
            subject=order,
            key=key,
            confirmation_id=confirmation,
        )
        copy(
            "ledger_send",
            "id <= 3",
            id=entry("t.id"),
            entry_id=entry("t.entry_id"),
            key=key,
            detail=confirmation,
        )
        copy(
            "runs_step",
            f"id {listed}",
            id=step("t.id"),
            run_id=run,
            entry_id=entry("t.entry_id"),
            name=f"replace(t.name, 'succeeded', {order})",
        )
        copy("runs_checkpoint", f"step_id {listed}", step_id=step("t.step_id"))
        for number in range(10, 10 + PLAIN_STEPS):
            plain = {"name": f"'step {number}'", "kind": "'step'", "entry_id": "NULL"}
            copy("runs_step", f"id = {first}", id=step(number), run_id=run, **plain)
            copy("runs_checkpoint", f"step_id = {first}", step_id=step(number))
    rows("PRAGMA wal_checkpoint(TRUNCATE)" if ON_SQLITE else "VACUUM ANALYZE")


def copy(table, which, **changed):
    """Copies those rows, `t`, once for each order, `n`."""
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT * FROM {table} LIMIT 0")
        columns = [column[0] for column in cursor.description]
    values = ", ".join(changed.get(name, f't."{name}"') for name in columns)
    rows(f"""
        WITH RECURSIVE
        orders(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM orders WHERE n < {ORDERS}),
        t AS MATERIALIZED (SELECT * FROM {table} WHERE {which})
        INSERT INTO {table} SELECT {values} FROM orders CROSS JOIN t
    """)


def rows(statement):
    with connection.cursor() as cursor:
        cursor.execute(statement)
        return cursor.fetchall() if cursor.description else []
