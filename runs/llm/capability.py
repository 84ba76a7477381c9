"""Where `durable()` joins a pydantic-ai run: around its model, its toolsets and its handlers."""

import uuid
from collections.abc import Awaitable
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn, Self

from pydantic_ai import ModelSettings, RunContext
from pydantic_ai.capabilities import AbstractCapability, WrapperCapability
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.toolsets import AbstractToolset, WrapperToolset

from runs.llm import approvals, compaction, effects, outages, requests, tool_calls
from runs.llm.turns import Conversation


def members(root: AbstractCapability[Any]) -> list[AbstractCapability[Any]]:
    found: list[AbstractCapability[Any]] = []
    root.apply(found.append)
    wrapped = [each.wrapped for each in found if isinstance(each, WrapperCapability)]
    return found + [inner for each in wrapped for inner in members(each)]


@dataclass
class Checkpointing(AbstractCapability[Any]):
    conversation: Conversation

    def get_default_run_id(self) -> str:
        return self._id("run")

    def get_default_conversation_id(self, run_id: str) -> str:
        return self._id("conversation")

    def get_wrapper_model(self, model: Model) -> Model:
        return SavedTurns(requests.without_retries(model), self)

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _SavedCalls(toolset, self.conversation)

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        """Before each node, since a dynamic capability may change the run's tree at any."""
        assert ctx.root_capability
        root = self.root = ctx.root_capability
        # The library has no hook around other capabilities' answers. The root is this run's own.
        handler = partial(type(root).handle_deferred_tool_calls, root)
        root.handle_deferred_tool_calls = partial(  # type: ignore[method-assign]
            approvals.decide,
            self.conversation,
            handler if root._handles_deferred_tool_calls(ctx) else None,
        )
        if root._has_compact_history:
            root._compact_history_for = partial(  # type: ignore[method-assign]
                compaction.saved_compaction,
                self.conversation,
                partial(type(root)._compact_history_for, root),
            )
        return node

    async def after_node_run(self, ctx: RunContext[Any], *, node: Any, result: Any) -> Any:
        await self.conversation.steps.go_on()
        return result

    def refuse_to_stream(self) -> NoReturn:
        listening = (m for m in members(self.root) if m.has_wrap_run_event_stream or m.has_on_event)
        names = sorted({type(m).__name__ for m in listening if type(m).__name__[0] != "_"})
        what = f"{' or '.join(names)} to listen to events" if names else "event_stream_handler"
        self.conversation.refuse(what, "a turn is saved whole, so it can't stream")

    def _id(self, what: str) -> str:
        """The same on each replay."""
        name = f"{self.conversation.run.id}, {self.conversation.prefix}{what}"
        return str(uuid.uuid5(uuid.NAMESPACE_OID, name))


class SavedTurns(WrapperModel):
    def __init__(self, model: Model, capability: Checkpointing) -> None:
        super().__init__(model)
        self.capability = capability

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        conversation = self.capability.conversation
        limits = {**(self.settings or {}), **(model_settings or {})}
        conversation.limits_its_answers = bool(limits.get("max_tokens"))
        return await conversation.model_turn(
            messages,
            lambda: self.wrapped.request(messages, model_settings, model_request_parameters),
        )

    def request_stream(self, *arguments: Any, **options: Any) -> NoReturn:
        self.capability.refuse_to_stream()


@dataclass
class _SavedCalls(WrapperToolset[Any]):
    conversation: Conversation

    async def __aenter__(self) -> Self:
        await outages.reach(self.conversation, self.wrapped, super().__aenter__)
        return self

    async def get_tools(self, ctx: RunContext[Any]) -> Any:
        listing = partial(self.wrapped.get_tools, ctx)
        tools = await outages.reach(self.conversation, self.wrapped, listing)
        await outages.recovered(self.conversation)
        return tools

    async def call_tool(self, name: str, tool_args: dict[str, Any], ctx: Any, tool: Any) -> Any:
        def call(context: RunContext[Any]) -> Awaitable[Any]:
            return self.wrapped.call_tool(name, tool_args, context, tool)

        approvals.check(self.conversation, name, tool_args, ctx, tool.tool_def)
        if effects.is_an_effect(tool.tool_def):
            return await call(ctx)
        return await tool_calls.saved_call(self.conversation, name, tool_args, ctx, call)
