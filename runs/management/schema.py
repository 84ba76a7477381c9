"""Bringing the database's tables up to date, and refusing to work on ones that aren't."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import count

from django.conf import settings
from django.core.management import CommandError, call_command
from django.db import DatabaseError, InterfaceError, connection
from django.db.migrations.executor import MigrationExecutor

from runs.logs import get_logger

log = get_logger(__name__)

_LOCK_NUMBER = 0x43484B50
_TRY_LOCK = """
SELECT pg_try_advisory_xact_lock(%s), set_config('idle_in_transaction_session_timeout', '0', true)
"""
_OUR_TABLES = ("runs", "ledger", "django_q")


def migrate() -> None:
    with _one_at_a_time():
        call_command("migrate", interactive=False, verbosity=0, skip_checks=True)


def require_schema() -> None:
    """Our own site's SQLite file is set up on first use. The rest is its owner's decision."""
    standalone = settings.CHECKPOINTS_STANDALONE
    if standalone and connection.vendor == "sqlite":
        with _one_at_a_time():
            if not connection.introspection.table_names():
                call_command("migrate", interactive=False, verbosity=0, skip_checks=True)
    executor = MigrationExecutor(connection)
    latest = executor.loader.graph.leaf_nodes()
    if executor.migration_plan([each for each in latest if standalone or each[0] in _OUR_TABLES]):
        program = "checkpoints" if standalone else "python manage.py"
        raise CommandError(f"The database's tables are missing or old. Run `{program} migrate`.")


@contextmanager
def _one_at_a_time() -> Iterator[None]:
    if connection.vendor == "sqlite":
        with open(settings.CHECKPOINTS_HOME / "migrate.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
        return
    # A pooler would keep a session's lock for ever, so this is a transaction's. It has a
    # connection of its own, since each migration commits by itself.
    with closing(connection.copy()) as holder:
        holder.set_autocommit(False)
        for tries in count():
            with holder.cursor() as cursor:
                cursor.execute(_TRY_LOCK, [_LOCK_NUMBER])
                if cursor.fetchone()[0]:
                    break
            holder.rollback()  # so that those who wait don't use up a pooler's connections
            if tries == 25:
                log.warning("Waiting for another process to finish migrating the database.")
            time.sleep(0.2)
        try:
            yield
        finally:
            connection.close()
            with suppress(DatabaseError, InterfaceError):
                holder.rollback()
