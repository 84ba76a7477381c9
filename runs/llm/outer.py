"""Steps for the two capabilities that reach a provider without passing through the saved model."""

from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import anyio
from pydantic_ai import RunContext, RunUsage
from pydantic_ai._output import _flatten_output_spec
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, FileUnderstanding
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model, ModelRequestContext
from pydantic_ai.models._batch_model import BatchedModel
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.output import PendingModelResponse

from runs.llm import requests
from runs.llm.capability import Checkpointing, SavedTurns, members
from runs.llm.turns import Conversation

# Where the library keeps its own state, in a message's metadata.
_RESERVED = "__pydantic_ai__"


@dataclass
class Outermost(AbstractCapability[Any]):
    inner: Checkpointing
    output_type: Any

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")

    def get_wrapper_model(self, model: Model) -> Model | None:
        layer = model
        while isinstance(layer, WrapperModel) and not isinstance(layer, SavedTurns):
            if isinstance(layer, BatchedModel):
                collects_later = PendingModelResponse in _flatten_output_spec(self.output_type)
                return SavedTurns(model if collects_later else _Polling(model), self.inner)
            layer = layer.wrapped
        return None

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        for each in members(self.inner.root):
            if isinstance(each, FileUnderstanding) and not each.defer_loading:
                await _describe(self.inner.conversation, each, ctx, request_context)
        return request_context


class _Polling(WrapperModel):
    """Waits for a batch within one request, so that its checks are not turns."""

    async def request(
        self, messages: list[ModelMessage], *arguments: Any, **options: Any
    ) -> ModelResponse:
        response = await self.wrapped.request(messages, *arguments, **options)
        asked = messages[:-1] if _is_pending(messages[-1]) else messages
        while _is_pending(response):
            await anyio.sleep(self.wrapped.continuation_delay(response) or 0)
            response = await self.wrapped.request([*asked, response], *arguments, **options)
        return response


def _is_pending(message: ModelMessage) -> bool:
    return isinstance(message, ModelResponse) and message.state == "suspended" and not message.parts


async def _describe(
    conversation: Conversation,
    describer: FileUnderstanding[Any],
    context: RunContext[Any],
    request: ModelRequestContext,
) -> None:
    """Leaves descriptions in the history, where the capability finds them. New ones are a step."""
    name, history = conversation.next_name("files"), context.messages
    earlier, before = list(history), copy(context.usage)

    async def described() -> dict[str, Any]:
        try:
            await describer.prepare_model_request(context, request)
        except Exception as error:
            raise requests.classified(error) from error
        changed = [place for place, each in enumerate(earlier) if history[place] is not each]
        return {str(place): (history[place].metadata or {})[_RESERVED] for place in changed}

    async def work() -> dict[str, Any]:
        notes = new or await described()
        spent = requests.count_delegated(context.usage - before, conversation.attempt.usage)
        return {"notes": notes, "usage": spent}

    steps, is_begun = conversation.steps, name in conversation.attempt.saved
    try:
        new = {} if is_begun else await described()
    except Exception as error:
        await steps.begin(name)
        await steps.fail(error)
    if not (is_begun or new):
        return
    saved = await steps.step(name, work)
    if steps.replaying:
        context.usage.incr(RunUsage(**saved["usage"]))
        for place, notes in saved["notes"].items():
            message = history[int(place)]
            metadata = {**(message.metadata or {}), _RESERVED: notes}
            history[int(place)] = replace(message, metadata=metadata)
