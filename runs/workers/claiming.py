"""Claims runs without losing every race for SQLite's write lock.

SQLite has no queue for it. A waiter sleeps longer after each miss, up to 100 ms, so beside runs
that commit without a pause, a new run would hardly get a turn.
"""

import sqlite3
import time

from django.db import OperationalError, connection

from runs.engine import claims, sql
from runs.engine.pooling import free_its_cursor

PAUSE_SECONDS = 0.0002


def claim_promptly(takes: claims.Takes, worker: str, most: int) -> list[sql.Claim]:
    if connection.vendor != "sqlite":
        return claims.claim_some(takes, worker, most)
    with connection.cursor() as cursor:  # while it is open, a pooled connection stays ours
        ((patience_ms,),) = cursor.execute("PRAGMA busy_timeout").fetchall()
        cursor.execute("PRAGMA busy_timeout = 0").fetchall()
        began = time.monotonic()
        try:
            while True:
                try:
                    return claims.claim_some(takes, worker, most)
                except OperationalError as error:
                    free_its_cursor(error)
                    waited = time.monotonic() - began
                    if not _is_busy(error) or waited * 1000 > patience_ms:
                        raise
                time.sleep(max(PAUSE_SECONDS, waited / 100))  # so that a long wait is no spin
        finally:
            cursor.execute(f"PRAGMA busy_timeout = {patience_ms}").fetchall()


def _is_busy(error: OperationalError) -> bool:
    return getattr(error.__cause__, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
