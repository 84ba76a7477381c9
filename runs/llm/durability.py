"""A pydantic-ai agent whose model requests and tool calls are steps."""

from collections import Counter
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import anyio
from django.conf import settings
from pydantic_ai import AgentRunResult, UsageLimits, exceptions
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import AbstractCapability, ModelFallback
from pydantic_ai.messages import ModelResponse

from ledger.base.event_loop import TidyThreads
from ledger.base.redaction import describe
from runs.engine import Fatal, RunContext
from runs.llm import requests
from runs.llm.capability import Checkpointing, members
from runs.llm.outer import Outermost
from runs.llm.turns import Conversation, Options, current

_UNFINISHED = {
    "length": "the model's answer was cut off at its provider's limit of tokens (set max_tokens)",
    "content_filter": "the model refused to answer, or its provider withheld the answer",
    "error": "the model's provider broke off the answer with an error",
}

_begun: WeakKeyDictionary[RunContext, Counter[str]] = WeakKeyDictionary()


@dataclass
class DurableAgent:
    run: RunContext
    agent: AbstractAgent[Any, Any]
    name: str
    options: Options

    def run_sync(self, *arguments: Any, **options: Any) -> AgentRunResult[Any]:
        """As the agent's own `run_sync`."""
        begun = _begun.setdefault(self.run, Counter())
        begun[self.name] += 1
        number = f"conversation {begun[self.name]}" if begun[self.name] > 1 else ""
        prefix = "".join(f"{part}, " for part in (self.name, number) if part)
        conversation = Conversation(self.run, prefix, self.options)
        if not self._has_a_model(options):
            options["model"] = requests.configured_model()
        options.setdefault("usage_limits", UsageLimits(request_limit=None))  # ours apply
        given, inner = options.get("capabilities") or (), Checkpointing(conversation)
        outer = Outermost(inner, options.get("output_type") or self.agent.output_type)
        options["capabilities"] = [*given, inner, outer]
        try:
            result: AgentRunResult[Any] = conversation.steps.bridge.serve(
                self._converse(conversation, arguments, options)
            )
        except BaseException as error:
            self._raise_if_stopped()
            misbehaved = exceptions.UnexpectedModelBehavior | exceptions.FallbackExceptionGroup
            if isinstance(error, misbehaved) or error is conversation.failure:
                self._halt(conversation, describe(error).splitlines()[0].removesuffix(", body:"))
            raise
        self._raise_if_stopped()
        self._check_the_answer(conversation, result)
        return result

    def _has_a_model(self, options: dict[str, Any]) -> bool:
        spec = options.get("spec")
        in_spec = spec.get("model") if isinstance(spec, dict) else getattr(spec, "model", None)
        if self.agent.model or options.get("model") or in_spec:
            return True
        given = [self.agent.root_capability, *(options.get("capabilities") or ())]
        return any(
            each.get_model() is not None
            for root in given
            if isinstance(root, AbstractCapability)
            for each in members(root)
            # Its models stand behind the configured one, if there is one.
            if not (type(each) is ModelFallback and settings.CHECKPOINTS_MODEL)
        )

    async def _converse(self, conversation: Conversation, arguments: Any, options: Any) -> Any:
        current.set(conversation)
        steps = conversation.steps
        threads = TidyThreads(8)  # for plain `def` tools

        async def sleep(seconds: float) -> None:
            await anyio.sleep(0 if steps.replaying else seconds)

        try:
            # In order, so that a replay meets the same steps.
            with (
                self.agent.parallel_tool_call_execution_mode("sequential"),
                self.agent.using_thread_executor(threads),
                self.agent.using_sleep(sleep),
            ):
                result = await self.agent.run(*arguments, **options)
            await steps.go_on()
            return result
        except BaseException as error:
            steps.abandon(error)
            raise
        finally:
            threads.shutdown(wait=False)  # or a tool that hangs would hold up every run's loop

    def _raise_if_stopped(self) -> None:
        """Whatever the library has wrapped it in, and even if a hook has swallowed it."""
        if self.run._attempt.stop:
            raise self.run._attempt.stop from None

    def _check_the_answer(self, conversation: Conversation, result: AgentRunResult[Any]) -> None:
        """The library takes half an answer for a whole one, if it is text."""
        said = [each for each in result.new_messages() if isinstance(each, ModelResponse)]
        if not said or said[-1].tool_calls or said[-1].finish_reason not in _UNFINISHED:
            return
        if said[-1].finish_reason == "length" and conversation.limits_its_answers:
            # The author may have asked for one word, or may go on from it.
            self.run.note(f"The answer in {conversation.turn!r} was cut off at its max_tokens.")
            return
        if conversation.steps.replaying and self.run._attempt.saved:
            return  # 0.1.0 took this answer, and the run has acted on it
        why = _UNFINISHED[said[-1].finish_reason]
        self._halt(conversation, why)
        raise Fatal(why)

    def _halt(self, conversation: Conversation, why: str) -> None:
        """A turn that made an effect is never taken back: the model would not hear of it."""
        if conversation.turn and not conversation.changed_the_world:
            self.run.halt(conversation.verdict, why)
