"""A tool's call as a step: what it answered, and what else it did to the agent's run."""

import asyncio
from collections.abc import Awaitable, Callable
from copy import copy
from typing import Any

from pydantic_ai import RunContext, RunUsage, exceptions
from pydantic_ai.messages import ModelRequest
from pydantic_core import to_jsonable_python

from ledger.base import values
from ledger.base.redaction import safe_text
from runs.engine import Fatal, RetryLater
from runs.llm import requests, stored_errors, tool_context
from runs.llm.stored_messages import dump_messages, dump_result, load_messages, load_result
from runs.llm.turns import Conversation

Call = Callable[[RunContext[Any]], Awaitable[Any]]

# A tool's ways of answering the model by raising. They are saved like any other answer.
_SIGNALS: dict[str, tuple[type[Exception], str]] = {
    "retry": (exceptions.ModelRetry, "message"),
    "failed": (exceptions.ToolFailed, "message"),
    "deferred": (exceptions.CallDeferred, "metadata"),
    "needs_approval": (exceptions.ApprovalRequired, "metadata"),
}
# The library's own, which a tool meets when it submits an output or calls another tool.
_PARTS: dict[str, type[Exception]] = {
    "tool_retry": exceptions.ToolRetryError,
    "tool_failed": exceptions.ToolFailedError,
}


async def saved_call(
    conversation: Conversation, tool: str, arguments: Any, context: RunContext[Any], call: Call
) -> Any:
    steps = conversation.steps
    if steps.at_work:  # a tool that another calls is part of that one's step
        return await call(context)
    if conversation.was_asked_about and (
        "needs_approval" not in conversation.saved_for_next_call(tool)
    ):
        raise exceptions.ApprovalRequired
    saved = await steps.begin(conversation.next_call(tool))
    if steps.open:
        saved = await _use(conversation, arguments, context, call)
    else:
        await tool_context.do_again(context, saved.get("acts", ()))
        context.usage.incr(RunUsage(**saved.get("usage", {})))
    if tool_context.has_cancelled(saved.get("acts", ())):
        raise asyncio.CancelledError
    if "error" in saved:
        raise stored_errors.restored(saved["error"])
    for name in saved.keys() & _SIGNALS.keys():
        raise _SIGNALS[name][0](saved[name])
    for name in saved.keys() & _PARTS.keys():
        raise _PARTS[name](load_messages(saved[name])[0].parts[0])
    return load_result(saved)


async def _use(
    conversation: Conversation, arguments: Any, context: RunContext[Any], call: Call
) -> Any:
    step, usage = conversation.steps.open, conversation.attempt.usage
    assert step
    before = copy(context.usage)
    acts: tool_context.Acts = []
    try:
        with tool_context.recording(context, acts) as recorder:
            saved = await conversation.steps.work(lambda: _answer(call, recorder, acts))
    except Exception as error:
        saved, step.blame = {"error": stored_errors.stored(error)}, _blaming(error)
    finally:  # by an agent that the tool called with `usage=ctx.usage`
        delegated = requests.count_delegated(context.usage - before, usage)
    usage.add(tool_calls="error" not in saved)
    outcome = {"error": saved["error"]["message"]} if "error" in saved else saved
    shown = to_jsonable_python(
        [arguments, saved.get("result", outcome)], fallback=str, bytes_mode="base64"
    )
    # Redacted first, since a secret that is cut in two can't be recognised.
    usage.summary = " → ".join(safe_text(values.as_json(part), 280)[:140] for part in shown)
    more = {"acts": [list(act) for act in acts], "usage": delegated}
    step.value = saved | {name: value for name, value in more.items() if value}
    return step.value if "error" in saved else await conversation.steps.save(step.value)


async def _answer(call: Call, context: RunContext[Any], acts: tool_context.Acts) -> dict[str, Any]:
    earlier = context.in_flight.live()
    try:
        result = await call(context)
        # Work that the agent would wait for at its end is part of this step, so no replay loses it.
        for work in context.in_flight.live():
            if work.on_end == "drain" and work not in earlier:
                await work.wait()
                if work.state == "failed":
                    await work.result()
        return dump_result(result)
    except asyncio.CancelledError:
        if tool_context.has_cancelled(acts):
            return dump_result(None)
        raise
    except Exception as error:
        for name, (kind, attribute) in _SIGNALS.items():
            if isinstance(error, kind):
                return {name: to_jsonable_python(getattr(error, attribute))}
        for name, kind in _PARTS.items():
            if isinstance(error, kind):
                return {name: dump_messages([ModelRequest([getattr(error, name)])])}
        raise


def _blaming(original: Exception) -> Callable[[Exception], Exception]:
    """The tool's own error has the traceback. A hook may have put a word for the engine instead."""

    def blame(error: Exception) -> Exception:
        if isinstance(error, Fatal | RetryLater):
            return error
        return requests.classified(original)

    return blame
