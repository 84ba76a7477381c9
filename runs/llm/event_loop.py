"""Waits for a model's coroutines, which run on the process's one event loop."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

from ledger.base import event_loop
from runs.engine import Fatal

T = TypeVar("T")


def submit(coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    loop = event_loop.shared()
    if event_loop.running() is loop:  # it would wait for itself, and so would every other run
        coroutine.close()
        raise Fatal(
            "this call waits for a model, so async code must make it with asyncio.to_thread"
        )
    return asyncio.run_coroutine_threadsafe(without_exits(coroutine), loop)


async def without_exits(work: Awaitable[T]) -> T:
    try:
        return await work
    except SystemExit as error:  # it would end the loop
        raise RuntimeError(f"SystemExit: {error}") from error


class Bridge:
    """Lets a coroutine have `run.*` called on the agent's own thread, which waits for it here."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()

    def serve(self, coroutine: Coroutine[Any, Any, T]) -> T:
        ended = submit(coroutine)
        ended.add_done_callback(lambda _: self._jobs.put(None))
        while job := self._jobs.get():
            job()
        return ended.result()

    def call(self, function: Callable[[], T]) -> asyncio.Future[T]:
        outcome = Future[T]()

        def job() -> None:
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(function())
                except BaseException as error:
                    outcome.set_exception(error)

        self._jobs.put(job)
        return asyncio.wrap_future(outcome)
