"""The source of the release 0.1.0, taken from git."""

import subprocess
import sys
from pathlib import Path

COMMIT = "96edc95"
ROOT = Path(__file__).parents[2]


def is_at_hand():
    """It isn't in a shallow clone, or in a copy with no history."""
    try:
        command = ["git", "cat-file", "-e", f"{COMMIT}^{{tree}}"]
        return not subprocess.run(command, cwd=ROOT, capture_output=True).returncode
    except FileNotFoundError:
        return False


def unpack(folder):
    folder.mkdir()
    archive = subprocess.check_output(["git", "archive", COMMIT], cwd=ROOT)
    subprocess.run(["tar", "-x", "--exclude=tests"], input=archive, cwd=folder, check=True)
    subprocess.run([sys.executable, "-m", "compileall", "-q", "."], cwd=folder, check=True)
