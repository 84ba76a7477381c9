"""The release 0.1.0, taken from git, with a database of its own and these benchmarks' code."""

import json
import os
import shutil
import subprocess
import sys

from django.conf import settings
from django.db import connection

from tests.support.release import ROOT, unpack

PROGRAM = """
import django, json, os, runs
assert runs.__file__.startswith(os.getcwd()), runs.__file__
django.setup()
from {module} import {name}
print(json.dumps({name}(*{arguments!r})))
"""


class Release:
    """It lives in this benchmark's home and on its database server, and goes when they do."""

    def __init__(self):
        self.folder = (settings.CHECKPOINTS_HOME / "release").resolve()
        unpack(self.folder)
        for part in ("benchmarks", "support"):
            shutil.copytree(ROOT / "tests" / part, self.folder / "tests" / part)
        (self.folder / "tests/__init__.py").touch()
        self.env = os.environ | {
            "PYTHONPATH": str(self.folder),
            "CHECKPOINTS_HOME": str(self.folder / "home"),
        }
        if connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                cursor.execute(f"CREATE DATABASE {connection.settings_dict['NAME']}_release")
            self.env["DATABASE_URL"] += "_release"
        self._python("manage.py", "migrate", "-v0")

    def call(self, function, *arguments):
        """What `function` returns there. Its module must import only what the release has."""
        names = {"module": function.__module__, "name": function.__name__}
        return json.loads(self._python("-c", PROGRAM.format(arguments=arguments, **names)))

    def _python(self, *arguments):
        return subprocess.check_output([sys.executable, *arguments], env=self.env, cwd=self.folder)
