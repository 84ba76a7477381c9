"""Puts a released version's tables and rows in place of the test's database."""

import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

from django.contrib.contenttypes.models import ContentType
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import connection, transaction
from django.db.migrations.loader import MigrationLoader

KIND = os.environ.get("TEST_DATABASE", "sqlite")
FOLDER = Path(__file__).parent / "stored"


def load(path):
    script = path.read_text()
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(f"DROP SCHEMA public CASCADE; CREATE SCHEMA public; {script}")
    else:
        with closing(sqlite3.connect(":memory:")) as stored:
            stored.executescript(script)
            connection.ensure_connection()
            stored.backup(connection.connection)
    connection.close()


def load_histories(path):
    """What make_histories.py wrote. Returns the provider's own record."""
    load(FOLDER / f"0.1.0-{KIND}.sql")
    first = [("ledger", "0001_initial"), ("runs", "0001_initial")]
    apps = MigrationLoader(connection).project_state(first).apps
    effects, tables = [], {}
    for line in map(json.loads, path.read_text().splitlines()):
        if isinstance(line, dict) and "effect" in line:
            effects.append(line["effect"])
        elif isinstance(line, dict):
            model, columns = apps.get_model(line["table"]), line["columns"]
        else:
            tables.setdefault(model, []).append(model(**dict(zip(columns, line, strict=True))))
    with transaction.atomic(), connection.cursor() as cursor:
        for model, rows in tables.items():
            model.objects.bulk_create(rows)
        for statement in connection.ops.sequence_reset_sql(no_style(), list(tables)):
            cursor.execute(statement)
    return effects


def migrate():
    call_command("migrate", verbosity=0)
    ContentType.objects.clear_cache()
