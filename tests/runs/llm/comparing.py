"""Runs one agent three ways: plain, durable, and durable with a stop after every step."""

import json
from dataclasses import dataclass, field

from pydantic_ai import Agent, RequestUsage
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_core import to_jsonable_python

from runs.engine.attempt import Attempt
from runs.engine.errors import Stop
from runs.llm import durable
from runs.llm.event_loop import submit
from tests.support.inline import ran

# They differ between any two runs of an agent.
INCIDENTAL = {"timestamp", "request_timestamp", "duration", "run_id", "conversation_id"}


def call(tool, **arguments):
    return ToolCallPart(tool, arguments)


@dataclass
class World:
    """Keeps all that was really asked of models and tools. A replay must add nothing to it."""

    asked: list = field(default_factory=list)

    def model(self, *answers, name="scripted", **options):
        """Gives its answers in order, raises those that are errors, and then says "Done."."""
        rest = list(answers)

        async def answer(messages, info):
            tools = [tool.name for tool in info.function_tools]
            self.asked.append([name, plain(messages), tools, info.instructions])
            said = rest.pop(0) if rest else "Done."
            if isinstance(said, Exception):
                raise said
            if not isinstance(said, ModelResponse):
                parts = said if isinstance(said, list) else [said]
                said = ModelResponse([TextPart(p) if isinstance(p, str) else p for p in parts])
            for number, part in enumerate(said.tool_calls):
                part.tool_call_id = f"{name}-{len(rest)}-{number}"
            said.usage = RequestUsage(input_tokens=100, output_tokens=10)
            return said

        return FunctionModel(answer, model_name=name, **options)

    def echo(self, text: str = "a") -> str:
        self.asked.append(["echo", text])
        return text

    def agent(self, *answers, **options):
        """By default it calls `echo` once."""
        options.setdefault("tools", [self.echo])
        return Agent(self.model(*(answers or [call("echo")])), **options)

    def having(self, *capabilities, **options):
        return self.agent(capabilities=capabilities, **options)


def plain(messages):
    def without(value):
        if isinstance(value, dict):
            return {k: without(v) for k, v in value.items() if k not in INCIDENTAL}
        return [without(each) for each in value] if isinstance(value, list) else value

    return without(json.loads(ModelMessagesTypeAdapter.dump_json(messages)))


def differences(expected, got, path=""):
    if isinstance(expected, dict) and isinstance(got, dict):
        for name in {**expected, **got}:
            yield from differences(expected.get(name, ...), got.get(name, ...), f"{path}.{name}")
    elif isinstance(expected, list | tuple) and isinstance(got, list) and len(expected) == len(got):
        for place, pair in enumerate(zip(expected, got, strict=True)):
            yield from differences(*pair, f"{path}.{place}")
    elif expected != got:
        yield f"{path}: {expected!r:.200} became {got!r:.200}"


def outcome(result):
    usage = result.usage
    return {
        "output": to_jsonable_python(result.output, bytes_mode="base64"),
        "messages": plain(result.all_messages()),
        "usage": [usage.requests, usage.tool_calls, usage.input_tokens, usage.output_tokens],
    }


def built(case):
    """A case gives an agent, or an agent and the options of its run."""
    world = World()
    made = case(world)
    agent, options = made if isinstance(made, tuple) else (made, {})
    return world, agent, {"user_prompt": "Go.", **options}


def without_durable(case):
    world, agent, options = built(case)
    with agent.parallel_tool_call_execution_mode("sequential"):
        return outcome(submit(agent.run(**options)).result()), world.asked


def with_durable(case, **limits):
    world, agent, options = built(case)

    def converse(run):
        # The library adds to a `usage` that it is given.
        fresh = {name: built(case)[2][name] for name in options.keys() & {"usage"}}
        result = durable(run, agent, **limits).run_sync(**options | fresh)
        run.step("end", lambda: None)  # so that the last replay is of the whole conversation
        return outcome(result)

    run = ran(converse)
    assert "handle_deferred_tool_calls" not in vars(agent.root_capability)  # runs may share it
    return run, world.asked


def stop_after_every_step(monkeypatch):
    def yield_if_asked(attempt):
        if attempt.progressed:
            raise Stop(reason=None)

    monkeypatch.setattr(Attempt, "yield_if_asked", yield_if_asked)
