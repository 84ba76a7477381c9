"""Bringing the database's tables up to date, and refusing to work on ones that aren't."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.core.management import CommandError, call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

_LOCK_NUMBER = 0x43484B50


def migrate() -> None:
    with _one_at_a_time():
        call_command("migrate", interactive=False, verbosity=0, skip_checks=True)


def require_schema() -> None:
    """A new SQLite file is set up on first use. Any other migration is its owner's decision."""
    if connection.vendor == "sqlite":
        with _one_at_a_time():
            if not connection.introspection.table_names():
                call_command("migrate", interactive=False, verbosity=0, skip_checks=True)
    executor = MigrationExecutor(connection)
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        raise CommandError("The database's tables are missing or old. Run `checkpoints migrate`.")


def database_name() -> str:
    config = settings.DATABASES["default"]
    return f"{config['NAME']} on {config['HOST']}" if config.get("HOST") else str(config["NAME"])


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
