"""One event loop a process, on a thread of its own.

A client's open connections belong to a loop, so only then can it be kept from call to call.
"""

import asyncio
import os
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from asgiref.sync import SyncToAsync, async_to_sync
from django.db import connections

T = TypeVar("T")

# They start as needed. With asyncio's own handful, runs would queue for each other's `to_thread`.
MOST_THREADS = 1024

_loops: dict[int, asyncio.AbstractEventLoop] = {}


class TidyThreads(ThreadPoolExecutor):
    """Closes any database connection that a job has opened."""

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        def tidily() -> T:
            try:
                return fn(*args, **kwargs)
            finally:
                connections.close_all()

        return super().submit(tidily)


def shared() -> asyncio.AbstractEventLoop:
    if (process := os.getpid()) not in _loops:
        loop = asyncio.new_event_loop()
        loop.set_default_executor(TidyThreads(MOST_THREADS))
        if _loops.setdefault(process, loop) is loop:
            threading.Thread(target=_run, args=(loop,), name="event loop", daemon=True).start()
        else:
            loop.close()
    return _loops[process]


def _run(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        # One task's exit must not strand the others. Whoever awaits that task still gets it.
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


def running() -> asyncio.AbstractEventLoop | None:
    return asyncio._get_running_loop()


def wait_for(work: Callable[[], Awaitable[T]]) -> T:
    """Awaits it on the shared loop. Its async ORM calls come back to this thread and connection."""
    # asgiref would make a new loop for each call, unless it is told that this thread has one.
    told = vars(SyncToAsync.threadlocal)
    before = dict(told)
    told.update(main_event_loop=shared(), main_event_loop_pid=os.getpid())
    try:
        return async_to_sync(work)()
    finally:
        told.clear()
        told.update(before)


def off_the_loop(query: Callable[[], T]) -> T:
    """For a brief use of the database that async code may ask for, which Django would refuse."""
    if not running():
        return query()
    with TidyThreads(1) as thread:
        return thread.submit(query).result()


class Pulse:
    """Tells another thread how long a blocking call has been holding up the shared loop."""

    def __init__(self) -> None:
        self._asked_at: float | None = None

    def blocked_for(self) -> float:
        now, asked_at = time.monotonic(), self._asked_at
        if asked_at is None and (loop := _loops.get(os.getpid())):
            self._asked_at = now
            loop.call_soon_threadsafe(setattr, self, "_asked_at", None)
        return 0 if asked_at is None else now - asked_at
