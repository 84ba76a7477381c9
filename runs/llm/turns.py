"""A conversation's turns. Each is a step: one answer from a model, and the failures before it.

A turn never saves the history, which a replay builds up again for nothing.
"""

from collections import Counter, deque
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import count
from typing import Any, NoReturn

from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_core import to_jsonable_python

from ledger.base import values
from ledger.base.clock import Duration
from ledger.base.reasons import Reason
from runs.engine import Fatal, RunContext
from runs.engine.errors import Stop
from runs.engine.replay import check_all_replayed
from runs.llm import budget, requests, stored_errors, transcript
from runs.llm.steps import Steps
from runs.llm.stored_messages import dump_messages, load_messages
from runs.models import Step

Request = Callable[[], Awaitable[ModelResponse]]

current: ContextVar["Conversation"] = ContextVar("conversation")


@dataclass(frozen=True)
class Options:
    max_turns: int
    max_tokens: int
    timeout: float | None
    ask_approval: bool
    approval_role: str
    approval_timeout: Duration | None
    tell_refusals: bool


class Conversation:
    def __init__(self, run: RunContext, prefix: str, options: Options) -> None:
        self.run, self.prefix, self.options = run, prefix, options
        self.attempt, self.steps = run._attempt, Steps(run, options.timeout)
        self.turn = ""
        self.changed_the_world = False  # in the turn in hand
        self.limits_its_answers = False  # the agent gave the last request a `max_tokens`
        # By a call's ID, what a person saw and approved in the turn in hand.
        self.approved: dict[str, dict[str, Any]] = {}
        self.was_asked_about = False  # the call in hand has a question, and no approval yet
        self.has_a_denial = False
        self.failure: Exception | None = None  # of the last request that failed
        self._turns, self._numbers = count(1), Counter[str]()
        # What is left to replay of the turn in hand: failures, and then perhaps an answer.
        self._outcomes = deque[Any]()

    @property
    def verdict(self) -> str:
        """The step that fails if the answer of the turn in hand ends the run."""
        return f"{self.turn}, its answer"

    def next_name(self, what: str) -> str:
        """For another step of the turn in hand, such as "turn 2, call 1"."""
        self._numbers[what] += 1
        return f"{self.turn or self.prefix + 'turn 0'}, {what} {self._numbers[what]}"

    def next_call(self, tool: str) -> str:
        name = self.next_name("call")
        released = f"{name.removeprefix(f'{self.prefix}turn 0')}: {tool}"  # as 0.1.0 named it
        return released if released in self.attempt.saved else f"{name}: {tool}"

    def saved_for_next_call(self, tool: str) -> dict[str, Any]:
        saved = self.attempt.saved.get(f"{self.turn}, call {self._numbers['call'] + 1}: {tool}")
        return dict(values.decode(saved.value_json)) if saved and saved.value_json else {}

    def check_approval(self, call_id: str, tool: str, subject: object, arguments: Any) -> None:
        """If a person approved this call, it is made as they saw it or not at all."""
        if (seen := self.approved.get(call_id)) is None:
            return
        if not values.same(values.encode(terms_of(subject, arguments)), values.encode(seen)):
            self.refuse(
                f"an approval of {tool} for other arguments or another subject",
                "they changed after they were shown. Set them before, as in after_tool_validate",
            )

    def refuse(self, what: str, why: str) -> NoReturn:
        """As a stop, so that no hook or tool can go on as if it had worked."""
        stop = Stop(Reason.AGENT_ERROR, f"A durable agent can't use {what}: {why}.")
        self.attempt.stop = self.attempt.stop or stop
        raise self.attempt.stop

    async def model_turn(self, messages: list[ModelMessage], request: Request) -> ModelResponse:
        steps = self.steps
        if steps.at_work:  # a tool's own request is part of its step
            return await request()
        if not (self._outcomes or (steps.open and steps.open.name == self.turn)):
            await steps.go_on()
            self._name_the_next_turn()
            if self.has_a_denial and self.turn not in self.attempt.saved:
                await steps.call(self._check_no_effect_was_denied)
            saved = await steps.begin(self.turn)
            if isinstance(saved, dict):
                self._outcomes.extend(filter(None, [*saved["failures"], saved["answer"]]))
            elif saved:
                self._outcomes.append(saved)
        outcome = self._outcomes.popleft() if self._outcomes else await self._ask(messages, request)
        if isinstance(outcome, dict):
            self.failure = stored_errors.restored(outcome)
            raise self.failure
        return _response(outcome)

    def _check_no_effect_was_denied(self) -> None:
        """A question can be asked again, and declined, after its effect was sent."""
        try:
            self.attempt.surely(lambda: check_all_replayed(self.attempt))
        except Stop as stop:
            self.attempt.stop = self.attempt.stop or stop
            raise

    def _name_the_next_turn(self) -> None:
        first = self.turn = f"{self.prefix}turn {next(self._turns)}"
        tries, self.changed_the_world = count(2), False
        self._numbers.clear()
        self.approved.clear()
        # An answer that ended the run is not replayed, so that Resume really asks again.
        while self.verdict in self.attempt.saved:
            self._pass_over(self.turn)
            self.turn = f"{first}, try {next(tries)}"

    def _pass_over(self, turn: str) -> None:
        """Its steps must not look to `run.changed` as if they were still to come."""
        saved = self.attempt.saved
        for name in [name for name in saved if f"{name}, ".startswith(f"{turn}, ")]:
            if not name.startswith(f"{turn}, try ") and saved[name].kind != Step.Kind.EFFECT:
                del saved[name]

    async def _ask(self, messages: list[ModelMessage], request: Request) -> Any:
        """One request in the open step. It gives the stored answer, or the stored failure."""
        step = self.steps.open
        assert step
        try:
            answer = await self.steps.work(lambda: self._answer(messages, request))
        except Exception as error:
            step.value = step.value or {"failures": [], "answer": None}
            step.value["failures"].append(failure := stored_errors.stored(error))
            step.blame = blaming(error)
            return failure
        saved = await self.steps.save({**step.value, "answer": answer} if step.value else answer)
        return saved["answer"] if step.value else saved

    async def _answer(self, messages: list[ModelMessage], request: Request) -> Any:
        usage, most = self.attempt.usage, self.options.max_turns
        if usage.turns >= most:
            raise Fatal(
                f"it has reached its limit of {most:,} turns (max_turns). {budget.RAISE_IT}"
            )
        budget.check_tokens(usage, self.options.max_tokens)
        response = await requests.counted(request(), usage)
        transcript.record(usage, messages, response)
        return dump_messages([response])


def terms_of(subject: object, arguments: Any) -> dict[str, Any]:
    """What a person is shown of a call."""
    shown = to_jsonable_python(arguments, serialize_unknown=True, bytes_mode="base64")
    return ({} if subject is None else {"subject": str(subject)}) | {"arguments": shown}


def blaming(original: Exception) -> Callable[[Exception], Exception]:
    def blame(error: Exception) -> Exception:
        blamed = requests.classified(error)
        blamed.__cause__ = original
        return blamed if blamed.__traceback__ else blamed.with_traceback(error.__traceback__)

    return blame


def _response(saved: Any) -> ModelResponse:
    (response,) = load_messages(saved)
    assert isinstance(response, ModelResponse)
    return response
