"""Keeps what one run leaves behind in its process from harming the next."""

import os
import resource
import time
from contextlib import suppress

from django.conf import settings

from runs.engine.call_threads import any_is_stuck
from runs.logs import get_logger

log = get_logger(__name__)

# A child that has ended, and that nobody has waited for in this long, is nobody's.
UNCLAIMED_SECONDS = 60


class Upkeep:
    def __init__(self, threads: int) -> None:
        self._folder = os.open(".", os.O_PATH if hasattr(os, "O_PATH") else os.O_RDONLY)
        self._bytes_allowed = _resident_bytes() + settings.CHECKPOINTS_WORKER_GROWTH_MB * 2**20
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if threads > 1 and 0 <= soft < (wanted := 2048 + 16 * threads):
            soft = wanted if hard < 0 else min(wanted, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
        self._files_allowed = min(soft // 2, 4096 + 8 * threads) if soft > 0 else 4096
        self._ended: tuple[int, float] = 0, 0

    def is_worn_out(self, *, idle: bool = True) -> bool:
        """Restores what can be restored. If this is true, the process must be replaced."""
        try:
            os.fchdir(self._folder)
            if idle:  # or it might take the status of a program that a run is about to wait for
                self._collect_orphans()
            grown, files = _resident_bytes() > self._bytes_allowed, _open_files()
        except OSError as error:
            leak = f"can't open a file ({error.strerror})"
        else:
            leak = f"holds {files:,} open files" * (files > self._files_allowed)
            leak = "has grown past CHECKPOINTS_WORKER_GROWTH_MB" if grown else leak
            leak = "holds a call that is past its deadline" if any_is_stuck() else leak
        if leak:
            log.warning("A worker %s, and will be replaced. An agent may be leaking.", leak)
        return bool(leak)

    def _collect_orphans(self) -> None:
        with suppress(ChildProcessError):
            found = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            if found and found.si_pid != self._ended[0]:
                self._ended = found.si_pid, time.monotonic()
            elif found and time.monotonic() - self._ended[1] > UNCLAIMED_SECONDS:
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass


def _resident_bytes() -> int:
    with suppress(FileNotFoundError), open("/proc/self/statm", "rb") as sizes:
        return int(sizes.read().split()[1]) * resource.getpagesize()
    return 0


def _open_files() -> int:
    with suppress(FileNotFoundError):
        return len(os.listdir("/proc/self/fd"))
    return 0
