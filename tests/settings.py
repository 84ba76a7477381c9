"""The product's own settings, cut off from whatever the developer's environment points at."""

import atexit
import os
import shutil
import tempfile

for _name in [name for name in os.environ if "CHECKPOINTS_" in name or name == "DATABASE_URL"]:
    del os.environ[_name]
os.environ["CHECKPOINTS_HOME"] = tempfile.mkdtemp(prefix="checkpoints-tests-")
atexit.register(shutil.rmtree, os.environ["CHECKPOINTS_HOME"], ignore_errors=True)
if os.environ.get("TEST_DATABASE") == "postgres":
    os.environ["DATABASE_URL"] = "postgres://postgres@127.0.0.1/checkpoints"  # the port comes later

from checkpoints_site.settings import *  # noqa: E402, F403
from checkpoints_site.settings import DATABASES  # noqa: E402

# On disk, under its ordinary name, so that the processes that tests start can share it.
DATABASES["default"]["TEST"] = {"NAME": DATABASES["default"]["NAME"]}
if "init_command" in DATABASES["default"]["OPTIONS"]:
    # No test cuts the power. The processes that tests start have the product's settings, and sync.
    DATABASES["default"]["OPTIONS"]["init_command"] += "; PRAGMA synchronous=OFF"
CHECKPOINTS_AGENTS = ["tests.support.agents"]
CHECKPOINTS_RETRY_SECONDS = 0
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
