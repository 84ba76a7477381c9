"""Tool calls that wait for a decision: from the agent's own handlers, or from a person."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic import TypeAdapter
from pydantic_ai import (
    DeferredToolRequests,
    DeferredToolResults,
    RunContext,
    ToolDefinition,
    ToolDenied,
)
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_core import to_jsonable_python

from ledger.base import values
from runs.engine.waits.questions import MAX_DETAILS_CHARACTERS
from runs.llm import effects, tool_context
from runs.llm.turns import Conversation, terms_of

Handler = Callable[..., Awaitable[DeferredToolResults | None]]

_RESULTS = TypeAdapter(DeferredToolResults)


async def decide(
    conversation: Conversation,
    handler: Handler | None,
    context: RunContext[Any],
    *,
    requests: DeferredToolRequests,
) -> DeferredToolResults | None:
    if conversation.steps.at_work:  # within a tool's step, where nothing can wait as a row
        return await handler(context, requests=requests) if handler else None
    results = DeferredToolResults()
    if handler:
        results = await _handled(conversation, handler, context, requests)
    for call in requests.approvals:
        # A question that was put stands, even if a handler that was added since would decide.
        name = _question_name(conversation, context, call.tool_call_id, call.tool_name)
        if call.tool_call_id not in results.approvals or name in conversation.attempt.saved:
            await _ask(conversation, context, requests, call, results)
    return results if results.approvals or results.calls else None


def check(
    conversation: Conversation,
    name: str,
    arguments: dict[str, Any],
    context: RunContext[Any],
    tool: ToolDefinition,
) -> None:
    """Just before each call, since hooks, earlier calls and deploys come after its question."""
    if conversation.steps.at_work:
        return
    call_id, approved = context.tool_call_id or "", context.tool_call_approved
    question = _question_name(conversation, context, call_id, name)
    conversation.was_asked_about = not approved and question in conversation.attempt.saved
    if call_id in conversation.approved:
        subject = effects.subject_from_deps(tool, context.deps)
        conversation.check_approval(call_id, name, subject, arguments)


def _question_name(
    conversation: Conversation, context: RunContext[Any], call_id: str, tool: str
) -> str | None:
    """By the call's place in the answer, which no deploy can change."""
    answers = (each for each in reversed(context.messages) if isinstance(each, ModelResponse))
    for place, call in enumerate(next(answers, ModelResponse([])).tool_calls, 1):
        if (call.tool_call_id, call.tool_name) == (call_id, tool) and conversation.turn:
            return f"{conversation.turn}, approval {place}: {tool}"
    return None


async def _handled(
    conversation: Conversation,
    handler: Handler,
    context: RunContext[Any],
    requests: DeferredToolRequests,
) -> DeferredToolResults:
    async def handle() -> Any:
        acts: tool_context.Acts = []
        with tool_context.recording(context, acts) as recorder:
            results = await handler(recorder, requests=requests) or DeferredToolResults()
        # Wrapped, so that a plain value can't be read back as a retry or a failure.
        results = replace(results, calls=_wrapped(results))
        return {"results": _RESULTS.dump_python(results, mode="json"), "acts": [*map(list, acts)]}

    saved = await conversation.steps.step(conversation.next_name("decision"), handle)
    if conversation.steps.replaying:
        await tool_context.do_again(context, saved["acts"])
    return _RESULTS.validate_python(saved["results"])


def _wrapped(results: DeferredToolResults) -> dict[str, Any]:
    return DeferredToolResults(calls=results.calls).to_tool_call_results()


async def _ask(
    conversation: Conversation,
    context: RunContext[Any],
    requests: DeferredToolRequests,
    call: ToolCallPart,
    results: DeferredToolResults,
) -> None:
    run, options, steps = conversation.run, conversation.options, conversation.steps
    name = _question_name(conversation, context, call.tool_call_id, call.tool_name) or (
        f"{conversation.next_name('other approval')}: {call.tool_name}"
    )
    # A question that was put stands, even if the option has been switched off since. And a run
    # that had got past this point before the option was switched on keeps to its path.
    if name not in conversation.attempt.saved and not options.ask_approval:
        return
    if not await steps.call(partial(run.changed, f"{conversation.prefix}ask_approval")):
        return
    arguments = requests.validated_args.get(call.tool_call_id, call.args_as_dict())
    tool = context.tools.get(call.tool_name)
    terms = terms_of(effects.subject_from_deps(tool, context.deps) if tool else None, arguments)
    # If a replay brings any others, `run.ask` asks again.
    details = {"tool": call.tool_name, **terms}
    if why := requests.metadata.get(call.tool_call_id):
        details["metadata"] = to_jsonable_python(why, fallback=str, bytes_mode="base64")
    if problem := _why_not_shown(details):
        conversation.has_a_denial = True
        results.approvals[call.tool_call_id] = ToolDenied(
            f"Its arguments {problem} to be shown for approval, so it was not done."
        )
        return
    about = f" for {details['subject']}" if "subject" in details else ""
    answer = await steps.call(
        lambda: run.ask(
            name,
            f"May the model call {call.tool_name}{about:.250}?",
            details=details,
            role=options.approval_role,
            timeout=options.approval_timeout,
        )
    )
    if answer.approved:
        conversation.approved[call.tool_call_id] = terms
        results.approvals[call.tool_call_id] = True
        return
    conversation.has_a_denial = True
    if answer.timed_out:
        denial = "Nobody approved this call in time, so it was not done."
    else:
        denial = f"A person declined this call, so it was not done. {answer.note}".strip()
    results.approvals[call.tool_call_id] = ToolDenied(denial)


def _why_not_shown(details: dict[str, Any]) -> str:
    try:
        return "are too long" if len(values.encode(details)) > MAX_DETAILS_CHARACTERS else ""
    except values.Unstorable:
        return "must be plain JSON, with finite numbers,"
