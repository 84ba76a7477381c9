"""A toolset's server is reached on every replay, outside any step. Its outages are waited out."""

from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from itertools import count
from typing import Any, TypeVar

from pydantic_ai.toolsets import AbstractToolset, FunctionToolset

from ledger.base.redaction import describe, leaves
from runs.engine import RetryLater
from runs.llm.turns import Conversation
from runs.models import Step
from runs.providers.waits import retry_after

T = TypeVar("T")

# The MCP client hides a response's status behind "internal error" or "connection closed".
_MCP_OUTAGES = (-32603, -32000)


async def reach(
    conversation: Conversation, toolset: AbstractToolset[Any], work: Callable[[], Awaitable[T]]
) -> T:
    """An outage gets a step, which counts the tries."""
    try:
        return await work()
    except Exception as error:
        if conversation.steps.at_work or not (wait := _as_a_wait(error, toolset)):
            raise
        await conversation.steps.begin(await _first_open(conversation))
        await conversation.steps.fail(wait)
        raise


async def recovered(conversation: Conversation) -> None:
    """Saves the outage's step, once the tools have been listed again."""
    name = await _first_open(conversation)
    if name in conversation.attempt.saved:
        await conversation.steps.call(lambda: conversation.run.step(name, lambda: None))


async def _first_open(conversation: Conversation) -> str:
    """Replays the outages that are over, and names the one in hand or the next."""
    attempt = conversation.attempt
    for number in count(1):
        name = f"{conversation.prefix}tool server, outage {number}"
        if name in attempt.saved and attempt.saved[name].state == Step.State.DONE:
            await conversation.steps.call(partial(conversation.run.step, name, lambda: None))
        elif name not in attempt.replayed:
            break
    return name


def _as_a_wait(error: Exception, toolset: AbstractToolset[Any]) -> RetryLater | None:
    for cause in _causes(error):
        if isinstance(cause, RetryLater):
            return cause
        response = getattr(cause, "response", None)
        status = getattr(response, "status_code", 0)
        if (
            status in (429, 502, 503, 504, 529)
            or getattr(getattr(cause, "error", None), "code", None) in _MCP_OUTAGES
            or isinstance(cause, ConnectionError | TimeoutError)
        ):
            reason = f"{_label(toolset)} could not be reached: {describe(error)}"
            wait = RetryLater(reason, retry_after(getattr(response, "headers", {})) or 0)
            wait.__cause__ = error
            return wait
    return None


def _causes(error: BaseException, depth: int = 0) -> Iterator[BaseException]:
    for each in leaves(error):
        yield each
        if (cause := each.__cause__ or each.__context__) and depth < 6:
            yield from _causes(cause, depth + 1)


def _label(toolset: AbstractToolset[Any]) -> str:
    found: list[AbstractToolset[Any]] = []
    toolset.apply(found.append)
    labels = [each.label for each in found if not isinstance(each, FunctionToolset)]
    return " or ".join(dict.fromkeys(labels)) or "a toolset"
