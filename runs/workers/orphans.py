"""Ends the programs that a dead worker had started. One left alive could still be sending.

Linux hands an orphan to the nearest ancestor that has asked for them. Each worker asks too, so the
supervisor gets only a dead worker's. Elsewhere this does nothing.
"""

import ctypes
import os
import signal
import sys
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def own_children() -> set[int]:
    found, me = set(), os.getpid()
    with suppress(OSError):  # some kernels keep no such list
        if os.listdir("/proc/self/task") == [str(me)]:  # each thread has a list of its own
            return set(map(int, Path(f"/proc/self/task/{me}/children").read_bytes().split()))
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, IndexError):  # it has just ended
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == me:
                found.add(int(stat.parent.name))
    return found


def kill_all_but(spared: Collection[int]) -> None:
    """Each death hands over the next generation, until none is left."""
    spared = set(spared)
    while orphans := own_children() - spared:
        for pid in orphans:
            try:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
            except OSError:  # it runs as another user
                spared.add(pid)
