import os
import sqlite3
import tempfile
from argparse import ArgumentParser
from contextlib import closing
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError
from django.db import connection

from runs.management import base


class Command(base.Command):
    help = "Copies the SQLite database to a new file, safely while workers run."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("path", metavar="PATH", type=Path)

    def prepare(self) -> None:
        """It is wanted most just before a migration."""
        connection.ensure_connection()

    def handle(self, *args: Any, **options: Any) -> None:
        path: Path = options["path"]
        if connection.vendor != "sqlite":
            raise CommandError("Back PostgreSQL up with pg_dump, or with continuous archiving.")
        if path.exists() or not path.parent.is_dir():
            raise CommandError(f"{path} must be a new file in a folder that exists.")
        # Under its name only once it is whole, and readable by its owner alone.
        with tempfile.NamedTemporaryFile(dir=path.parent) as draft:
            try:
                with closing(sqlite3.connect(draft.name)) as copy:
                    connection.connection.backup(copy)
            except sqlite3.Error as error:
                raise CommandError(f"Can't write {path}: {error}.") from None
            os.fsync(draft.fileno())
            os.link(draft.name, path)
        folder = os.open(path.parent, os.O_RDONLY)
        os.fsync(folder)
        os.close(folder)
        self.say(f"Backed up to {path}.")
