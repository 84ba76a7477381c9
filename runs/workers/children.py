"""Starting child processes that don't outlive their parent, and saying how one ended."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from runs.engine import tracing
from runs.logs import get_logger

log = get_logger(__name__)

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
EXIT_COULD_NOT_WRITE, EXIT_RETIRED = 75, 76


def fork(life: Callable[[], None], on_orphaned: Callable[[], None]) -> int:
    parent = os.getpid()
    sys.stdout.flush()
    sys.stderr.flush()
    if pid := os.fork():
        return pid
    status = 1
    try:
        # Ctrl-C and systemd signal the whole group. The order of stopping is the parent's to set.
        for number in STOP_SIGNALS:
            signal.signal(number, lambda *_: None)
        os.register_at_fork(after_in_child=_usual_signals)
        threading.Thread(target=_follow, args=(parent, on_orphaned), daemon=True).start()
        life()
        tracing.flush()
        sys.stdout.flush()
        status = 0
    except BaseException:
        log.exception("Process %s failed.", os.getpid())
    finally:
        os._exit(status)


def kill_siblings(pids: Iterable[int]) -> None:
    """For an orphan. The ID of one that has exited may have passed to another group's process."""
    for pid in filter(None, pids):
        with suppress(OSError):
            if os.getpgid(pid) == os.getpgrp():
                os.kill(pid, signal.SIGKILL)


def cause_of_death(status: int) -> str:
    code = os.waitstatus_to_exitcode(status)
    if code == EXIT_COULD_NOT_WRITE:
        return "could not write to the database"
    if code >= 0:
        return f"exited with status {code}"
    names = {number.value: number.name for number in signal.Signals}
    return f"was killed by {names.get(-code, f'signal {-code}')}"


def _usual_signals() -> None:
    """A process that a step forks can be stopped as a plain script's can."""
    for number in STOP_SIGNALS:
        signal.signal(
            number, signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL
        )


def _follow(parent: int, on_orphaned: Callable[[], None]) -> None:
    while os.getppid() == parent:
        time.sleep(0.1)
    on_orphaned()
    os._exit(1)
