"""Upgrades a busy 0.1.0, as docs/how-to/upgrade.md says: python -m tests.upgrade [DATABASE ...]"""

import subprocess
import sys

from tests.support import release
from tests.support.installation import installations

DATABASES = ("sqlite", "postgres")
PROGRAM = "import django; django.setup(); from tests.upgrade.rehearsal import main; main()"


def main(databases):
    if not set(databases) <= set(DATABASES):
        sys.exit(f"The databases are {' and '.join(DATABASES)}.")
    if not release.is_at_hand():
        print(f"Not checked: this copy lacks 0.1.0's commit, {release.COMMIT}. Fetch its history.")
        return
    with installations() as new_installation:
        for database in databases:
            with new_installation(database, migrated=False) as env:
                if subprocess.run([sys.executable, "-c", PROGRAM], env=env).returncode:
                    sys.exit(f"The upgrade failed on {database}.")


main(sys.argv[1:] or DATABASES)
