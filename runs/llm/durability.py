"""A pydantic-ai agent whose model requests and tool calls are steps.

A turn saves only the model's answer, never the history, which a replay builds up again for nothing.
"""

from collections import Counter
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass
from itertools import count
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

from pydantic import TypeAdapter
from pydantic_ai import AgentRunResult, RunUsage, ToolReturn, UsageLimits, exceptions
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ModelMessage, ModelMessagesTypeAdapter, ModelResponse
from pydantic_ai.models import Model
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.toolsets import AbstractToolset, WrapperToolset
from pydantic_core import to_jsonable_python

from ledger.base import values
from ledger.base.event_loop import TidyThreads
from ledger.base.redaction import describe
from runs.engine import Fatal, RunContext
from runs.llm import budget, requests, transcript
from runs.llm.event_loop import Bridge

THROUGH_THE_LEDGER = "checkpoints_effect"
_TOOL_RETURN: TypeAdapter[ToolReturn[Any]] = TypeAdapter(ToolReturn)
# A tool's ways of answering the model by raising. They are saved like any other answer.
_SIGNALS: dict[str, tuple[type[Exception], str]] = {
    "retry": (exceptions.ModelRetry, "message"),
    "failed": (exceptions.ToolFailed, "message"),
    "deferred": (exceptions.CallDeferred, "metadata"),
    "needs_approval": (exceptions.ApprovalRequired, "metadata"),
}

current: ContextVar["Conversation"] = ContextVar("conversation")
_begun: WeakKeyDictionary[RunContext, Counter[str]] = WeakKeyDictionary()


@dataclass
class DurableAgent:
    run: RunContext
    agent: AbstractAgent[Any, Any]
    name: str
    max_turns: int
    max_tokens: int
    timeout: float | None

    def run_sync(self, *arguments: Any, **options: Any) -> AgentRunResult[Any]:
        """As the agent's own `run_sync`."""
        begun = _begun.setdefault(self.run, Counter())
        begun[self.name] += 1
        number = f"conversation {begun[self.name]}" if begun[self.name] > 1 else ""
        conversation = Conversation(
            self, "".join(f"{part}, " for part in (self.name, number) if part)
        )
        if not (self.agent.model or options.get("model")):
            options["model"] = requests.configured_model()
        options.setdefault("usage_limits", UsageLimits(request_limit=None))  # ours apply
        options["capabilities"] = [*options.get("capabilities", ()), _Checkpointing(conversation)]
        try:
            return conversation.bridge.serve(self._converse(conversation, arguments, options))
        except BaseException as error:
            if self.run._attempt.stop:  # whatever the library has wrapped it in
                raise self.run._attempt.stop from None
            # A turn that made an effect is never taken back: the model would not hear of it.
            can_ask_again = conversation.turn and not conversation.changed_the_world
            if isinstance(error, exceptions.UnexpectedModelBehavior) and can_ask_again:
                self.run.halt(_verdict(conversation.turn), describe(error).splitlines()[0])
            raise

    async def _converse(self, conversation: "Conversation", arguments: Any, options: Any) -> Any:
        current.set(conversation)
        threads = TidyThreads(8)  # for plain `def` tools
        try:
            # In order, so that a replay meets the same steps.
            with (
                self.agent.parallel_tool_call_execution_mode("sequential"),
                self.agent.using_thread_executor(threads),
            ):
                return await self.agent.run(*arguments, **options)
        finally:
            threads.shutdown(wait=False)  # or a tool that hangs would hold up every run's loop


def _verdict(turn: str) -> str:
    return f"{turn}, its answer"


class Conversation:
    def __init__(self, durable: DurableAgent, prefix: str) -> None:
        self.durable, self.run, self.prefix = durable, durable.run, prefix
        self.attempt, self.bridge = durable.run._attempt, Bridge()
        self.in_a_tool = False
        self.changed_the_world = False  # in the turn in hand
        self.turn, self._turns, self._calls = "", count(1), count(1)

    async def model_turn(
        self, messages: list[ModelMessage], request: Callable[[], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        self.turn, self._calls = f"{self.prefix}turn {next(self._turns)}", count(1)
        first, tries, self.changed_the_world = self.turn, count(2), False
        # An answer that ended the run is not replayed, so that Resume really asks again.
        while _verdict(self.turn) in self.attempt.saved:
            self.turn = f"{first}, try {next(tries)}"
        usage = self.attempt.usage

        async def ask() -> Any:
            if usage.turns >= self.durable.max_turns:
                raise Fatal(
                    f"it has reached its limit of {self.durable.max_turns:,} turns (max_turns). "
                    f"{budget.RAISE_IT}"
                )
            budget.check_tokens(usage, self.durable.max_tokens)
            response = await requests.answered(request(), usage)
            transcript.record(usage, messages, response)
            return ModelMessagesTypeAdapter.dump_python([response], mode="json", exclude_none=True)

        (response,) = ModelMessagesTypeAdapter.validate_python(await self._step(self.turn, ask))
        assert isinstance(response, ModelResponse)
        return response

    async def tool_call(
        self, tool: str, arguments: Any, call: Callable[[], Awaitable[Any]], shared: RunUsage
    ) -> Any:
        async def use() -> Any:
            before, self.in_a_tool = copy(shared), True
            try:
                saved = _stored(await call())
            except tuple(kind for kind, _ in _SIGNALS.values()) as signal:
                name = next(
                    name for name, (kind, _) in _SIGNALS.items() if isinstance(signal, kind)
                )
                saved = {name: to_jsonable_python(getattr(signal, _SIGNALS[name][1]))}
            finally:
                self.in_a_tool = False
            delegated = shared - before  # by an agent that the tool called with `usage=ctx.usage`
            self.attempt.usage.add(
                tool_calls=1,
                turns=delegated.requests,
                tokens_in=delegated.input_tokens,
                tokens_out=delegated.output_tokens,
            )
            shown = to_jsonable_python(
                [arguments, saved.get("result", saved)], fallback=str, bytes_mode="base64"
            )
            self.attempt.usage.summary = " → ".join(values.as_json(part)[:140] for part in shown)
            return saved

        saved = await self._step(f"{self.turn}, call {next(self._calls)}: {tool}", use)
        for name in saved.keys() & _SIGNALS.keys():
            raise _SIGNALS[name][0](saved[name])
        restored = _TOOL_RETURN.validate_python({"return_value": saved["result"], **saved["more"]})
        return restored if saved["more"] else restored.return_value

    async def _step(self, name: str, work: Callable[[], Awaitable[Any]]) -> Any:
        timeout = self.durable.timeout
        return await self.bridge.around(lambda fn: self.run.step(name, fn, timeout=timeout), work)


def _stored(result: Any) -> dict[str, Any]:
    whole = result if isinstance(result, ToolReturn) else ToolReturn(result)
    try:
        more = _TOOL_RETURN.dump_python(whole, mode="json")
    except ValueError as error:
        raise Fatal(f"its result can't be stored: {error}") from None
    del more["kind"]
    return {
        "result": more.pop("return_value"),
        "more": {k: v for k, v in more.items() if v is not None},
    }


@dataclass
class _Checkpointing(AbstractCapability[Any]):
    conversation: Conversation

    def get_wrapper_model(self, model: Model) -> Model:
        return _SavedTurns(requests.without_retries(model), self.conversation)

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _SavedCalls(toolset, self.conversation)


class _SavedTurns(WrapperModel):
    def __init__(self, model: Model, conversation: Conversation) -> None:
        super().__init__(model)
        self.conversation = conversation

    async def request(
        self, messages: list[ModelMessage], *arguments: Any, **options: Any
    ) -> ModelResponse:
        return await self.conversation.model_turn(
            messages, lambda: self.wrapped.request(messages, *arguments, **options)
        )

    def request_stream(self, *arguments: Any, **options: Any) -> NoReturn:
        raise Fatal("A durable agent can't stream. Leave out its event_stream_handler.")


@dataclass
class _SavedCalls(WrapperToolset[Any]):
    conversation: Conversation

    async def call_tool(self, name: str, tool_args: dict[str, Any], ctx: Any, tool: Any) -> Any:
        def call() -> Awaitable[Any]:
            return self.wrapped.call_tool(name, tool_args, ctx, tool)

        if (tool.tool_def.metadata or {}).get(THROUGH_THE_LEDGER):
            return await call()
        return await self.conversation.tool_call(name, tool_args, call, ctx.usage)
