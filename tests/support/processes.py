"""Real `checkpoints` processes. Each leads a group of its own, which ends with the test."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from runs.models import Worker
from tests.support.waiting import fresh, until

ROOT = Path(__file__).parents[2]
PROGRAM = [sys.executable, str(ROOT / "manage.py")]


class Processes:
    def __init__(self, folder, quiet=False):
        self.folder, self.quiet, self.started = folder, quiet, []
        self.program = PROGRAM
        self.env = {**os.environ, "CHECKPOINTS_HOME": str(folder / "home"), "DATABASE_URL": ""}
        del self.env["DJANGO_SETTINGS_MODULE"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.started:
            self.kill_host(process)
            if not self.quiet:
                print(process.log.read_text())

    def run(self, *arguments, stdin=None, **env):
        return subprocess.run(
            [*self.program, *map(str, arguments)],
            env={**self.env, **env},
            input=stdin,
            capture_output=True,
            text=True,
            timeout=60,
            cwd=self.folder,
        )

    def spawn(self, *arguments, **env):
        log = self.folder / f"process-{len(self.started)}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [*self.program, *map(str, arguments)],
                env={**self.env, **env},
                stdout=output,
                stderr=output,
                start_new_session=True,
                cwd=self.folder,
            )
        process.log = log
        self.started.append(process)
        return process

    def work(self, queue="default", workers=1, **env):
        return self.spawn("work", "--queue", queue, "--workers", workers, **env)

    def kill_host(self, process):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def worker_pid(run):
    return until(lambda: Worker.objects.filter(pk=fresh(run).worker).first(), "its worker").pid


def kill_worker(run):
    os.kill(worker_pid(run), signal.SIGKILL)


def living(group):
    """The process IDs in a group, leaving out the dead that nobody has yet collected."""
    found = set()
    for pid in (int(each.name) for each in Path("/proc").iterdir() if each.name.isdigit()):
        with suppress(ProcessLookupError, FileNotFoundError):  # it has just ended
            status = Path(f"/proc/{pid}/status")
            if os.getpgid(pid) == group and "State:\tZ" not in status.read_text():
                found.add(pid)
    return found
