"""A run's steps, for a coroutine. Each is called on the agent's thread, and worked on here.

A step whose work has failed stays open while pydantic-ai's hooks look at the error. If they find a
way on, the failure is saved, so that a replay shows it to them again. If they don't, the step fails
like any other, and is tried again.
"""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

import anyio
from django.core.exceptions import ImproperlyConfigured

from ledger.base.redaction import leaves
from runs.engine import Fatal, RetryLater, RunContext
from runs.engine.errors import weightiest
from runs.llm.event_loop import Bridge, without_exits

T = TypeVar("T")


@dataclass
class OpenStep:
    name: str
    saved: "asyncio.Future[Any]"
    answer: Future[Any]
    # What is saved if the conversation goes on after a failure.
    value: Any = None
    # The engine's view of an error that ends the conversation while this step is open.
    blame: Callable[[Exception], Exception] = field(default=lambda error: error)


class Steps:
    def __init__(self, run: RunContext, timeout: float | None) -> None:
        self.run, self.timeout, self.bridge = run, timeout, Bridge()
        self.open: OpenStep | None = None
        self.at_work = False  # whatever is called now is part of the open step
        self.replaying = False  # the last step was read from its checkpoint

    async def call(self, function: Callable[[], T]) -> T:
        """Makes any `run.*` call."""
        await self.go_on()
        return await self.bridge.call(function)

    async def call_to_its_end(self, function: Callable[[], T]) -> T:
        """For an effect. A tool's timeout can't stop it, and must not be told as its outcome."""
        with anyio.CancelScope(shield=True):
            call = asyncio.ensure_future(self.call(function))
            while not call.done():
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([call])
        return call.result()

    async def begin(self, name: str) -> Any:
        """Gives the step's saved value. If it has none, the step is left `open`."""
        await self.go_on()
        asked, answer = Future[None](), Future[Any]()

        def fn() -> Any:
            asked.set_result(None)
            return answer.result()

        saved = self.bridge.call(lambda: self.run.step(name, fn, timeout=self.timeout))
        self.open = OpenStep(name, saved, answer)
        either: list[asyncio.Future[Any]] = [saved, asyncio.wrap_future(asked)]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        except BaseException as error:
            self.abandon(error)
            raise
        self.replaying = not asked.done()
        if not self.replaying:
            return None
        self.open = None
        return await saved

    async def work(self, work: Callable[[], Awaitable[T]]) -> T:
        """Does the open step's work. An error that is meant for the engine fails it at once."""
        self.at_work = True
        try:
            return await without_exits(work())
        except Exception as error:
            if isinstance(weightiest(leaves(error)), Fatal | RetryLater | ImproperlyConfigured):
                await self.fail(error)
            raise
        except BaseException as error:
            self.abandon(error)
            raise
        finally:
            self.at_work = False

    async def save(self, value: Any) -> Any:
        step, self.open = self.open, None
        assert step
        step.answer.set_result(value)
        return await step.saved

    async def fail(self, error: Exception) -> None:
        """Never returns, since a failed step stops the run."""
        step, self.open = self.open, None
        assert step
        step.answer.set_exception(error)
        await step.saved

    async def step(self, name: str, work: Callable[[], Awaitable[Any]]) -> Any:
        """A whole step, whose failure no hook is shown."""
        saved = await self.begin(name)
        if not self.open:
            return saved
        try:
            value = await self.work(work)
        except Exception as error:
            await self.fail(error)
        return await self.save(value)

    async def go_on(self) -> None:
        """The conversation has got past the open step's failure, if there is one."""
        if self.open and not self.at_work:
            await self.save(self.open.value)

    def abandon(self, error: BaseException) -> None:
        """Fails any open step, or the agent's thread would wait for it for ever."""
        step, self.open = self.open, None
        if step is None:
            return
        step.saved.cancel()  # the attempt keeps its stop
        if isinstance(error, Exception):
            step.answer.set_exception(step.blame(error))
        else:
            step.answer.set_exception(RuntimeError(f"it was interrupted ({type(error).__name__})"))
