"""Bringing the database's tables up to date, and refusing to work on ones that aren't."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.core.management import CommandError, call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

_LOCK_NUMBER = 0x43484B50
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
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [_LOCK_NUMBER])
    try:
        yield
    finally:
        connection.close()  # which frees the lock
