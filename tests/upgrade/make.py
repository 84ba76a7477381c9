"""Writes the stored databases of an unreleased version: python -m tests.upgrade.make"""

import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from importlib.metadata import version
from itertools import product
from pathlib import Path

from tests.support.installation import installations
from tests.support.postgres import programs

FOLDER = Path(__file__).parent / "stored"
CONTENTS = {"contents": FOLDER, "waits": FOLDER / "waits"}


def main():
    with installations() as new_installation:
        for database, (module, folder) in product(("sqlite", "postgres"), CONTENTS.items()):
            with new_installation(database) as env:
                fill = f"from tests.upgrade.{module} import fill; fill()"
                program = f"import django; django.setup(); {fill}"
                subprocess.run([sys.executable, "-c", program], env=env, check=True)
                folder.mkdir(exist_ok=True)
                text = re.sub(r'(?<=File ")/[^"]*/', "", dump(env))  # tracebacks name folders
                (folder / f"{version('checkpoints')}-{database}.sql").write_text(text)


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
