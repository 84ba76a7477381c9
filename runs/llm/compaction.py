"""A compaction as a step, since it may ask a model. What it keeps is saved as positions."""

from collections.abc import Awaitable, Callable
from typing import Any

from pydantic import TypeAdapter
from pydantic_ai import RunContext
from pydantic_ai.capabilities import CompactionRequest, CompactionResult
from pydantic_ai.messages import CompactionPart

from runs.llm import budget, stored_errors
from runs.llm.stored_messages import dump_messages, load_messages
from runs.llm.turns import Conversation, blaming

Compact = Callable[..., Awaitable[CompactionResult | None]]

_RESULT = TypeAdapter(CompactionResult)


async def saved_compaction(
    conversation: Conversation,
    compact: Compact,
    context: RunContext[Any],
    request: CompactionRequest,
) -> CompactionResult | None:
    history, usage, steps = list(request.messages), conversation.attempt.usage, conversation.steps

    async def work() -> dict[str, Any]:
        budget.check_tokens(usage, conversation.options.max_tokens)
        if (result := await compact(context, request)) is None:
            return {}
        usage.add(tokens_in=result.usage.input_tokens, tokens_out=result.usage.output_tokens)
        usage.summary = f"{len(history):,} messages became {len(result.messages):,}."
        places = {id(message): place for place, message in enumerate(history)}
        messages = [
            places[id(each)] if id(each) in places else dump_messages([each])
            for each in result.messages
        ]
        rest = _RESULT.dump_python(result, mode="json", exclude={"messages"})
        return {**rest, "messages": messages}

    saved = await steps.begin(conversation.next_name("compaction"))
    if step := steps.open:
        try:
            saved = await steps.save(await steps.work(work))
        except Exception as error:
            saved = step.value = {"error": stored_errors.stored(error)}
            step.blame = blaming(error)
    if "error" in saved:
        raise stored_errors.restored(saved["error"])
    if not saved:
        return None
    result = _RESULT.validate_python({**saved, "messages": []})
    for each in saved["messages"]:
        result.messages += history[each : each + 1] if type(each) is int else load_messages(each)
    # The library wants the very object that stands in the messages.
    parts = [part for message in result.messages for part in message.parts]
    found = [part for part in parts if isinstance(part, CompactionPart) and part == result.part]
    result.part = found[-1] if found else result.part
    return result
