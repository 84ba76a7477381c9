"""A new, migrated installation on either database, for programs that run outside pytest."""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import count

import psycopg

from tests.support.postgres import Postgres


@contextmanager
def installations():
    """Gives a function that makes one, as the environment that reaches it."""
    numbers = count()
    with ExitStack() as stack:
        server = cache(lambda: stack.enter_context(Postgres()))

        @contextmanager
        def new(database, *, migrated=True):
            with tempfile.TemporaryDirectory(prefix="checkpoints-") as home:
                env = {
                    name: value for name, value in os.environ.items() if "CHECKPOINTS_" not in name
                }
                env.update(
                    CHECKPOINTS_HOME=home,
                    DJANGO_SETTINGS_MODULE="checkpoints_site.settings",
                    DATABASE_URL=empty_database(server(), next(numbers))
                    if database == "postgres"
                    else "",
                )
                if migrated:
                    migrate = [sys.executable, "manage.py", "migrate", "-v0"]
                    subprocess.run(migrate, env=env, check=True)
                yield env

        yield new


def empty_database(server, number):
    address = server.url.rpartition("/")[0]
    with psycopg.connect(f"{address}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE installation_{number}")
    return f"{address}/installation_{number}"
