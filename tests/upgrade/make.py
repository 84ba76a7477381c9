"""Writes the stored databases of an unreleased version: python -m tests.upgrade.make"""

import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from tests.support.installation import installations
from tests.support.postgres import programs

FOLDER = Path(__file__).parent / "stored"


def main():
    FOLDER.mkdir(exist_ok=True)
    with installations() as new_installation:
        for database in ("sqlite", "postgres"):
            with new_installation(database) as env:
                program = (
                    "import django; django.setup(); from tests.upgrade.contents import fill; fill()"
                )
                subprocess.run([sys.executable, "-c", program], env=env, check=True)
                (FOLDER / f"{version('checkpoints')}-{database}.sql").write_text(dump(env))


def dump(env):
    if not env["DATABASE_URL"]:
        with closing(
            sqlite3.connect(os.path.join(env["CHECKPOINTS_HOME"], "checkpoints.sqlite3"))
        ) as database:
            return "\n".join(database.iterdump()) + "\n"
    command = [programs() / "pg_dump", "--inserts", "--no-owner", env["DATABASE_URL"]]
    text = subprocess.check_output(command, text=True)
    return re.sub(r"(?m)^(--.*|\\.*|SET .*|SELECT pg_catalog.set_config.*|)\n", "", text)


main()
