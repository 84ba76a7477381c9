"""An action as a tool. However often the model asks, the ledger lets it happen once a subject."""

import inspect
import typing
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import pydantic_ai
from pydantic_core import to_jsonable_python

from ledger.actions import Action
from ledger.base import values
from runs.engine import Fatal, RunContext
from runs.llm.durability import THROUGH_THE_LEDGER, current

_asked: WeakKeyDictionary[RunContext, dict[tuple[str, str], tuple[Any, str]]] = WeakKeyDictionary()


def ledger_tool(action: Action, subject: str | Callable[[Any], str]) -> pydantic_ai.Tool[Any]:
    hints = typing.get_type_hints(action.send, include_extras=True)
    _call, *declared = inspect.signature(action.send).parameters.values()
    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = {
        each.name: each.replace(kind=keyword, annotation=hints.get(each.name, Any))
        for each in declared
        if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
    }
    only_the_subject = isinstance(subject, str) and subject not in parameters
    if isinstance(subject, str) and only_the_subject:
        parameters[subject] = inspect.Parameter(subject, keyword, annotation=str)

    async def tool(context: pydantic_ai.RunContext[Any], /, **request: Any) -> str:
        conversation = current.get(None)
        if conversation is None:
            raise Fatal(f"The tool {action.name} works only in an agent wrapped by durable().")
        if conversation.in_a_tool:  # the agent's thread is waiting on that tool's step
            raise Fatal(
                f"The tool {action.name} belongs to an agent that another tool calls. "
                "Give it to the durable agent itself."
            )
        if isinstance(subject, str):
            about = str(request.pop(subject) if only_the_subject else request[subject]).strip()
        else:
            about = subject(context.deps)
        try:
            values.check_name("The subject", about, 200)
        except ValueError as error:
            raise pydantic_ai.ModelRetry(str(error)) from None
        request = {name: _storable(value) for name, value in request.items()}
        run = conversation.run
        if earlier := _asked.setdefault(run, {}).get((action.name, about)):
            terms = "" if earlier[0] == request else f" as {values.as_json(earlier[0])}"
            return f"This was already done{terms}, and was not done again: {earlier[1]}"
        if f"{action.name}:{about}" not in conversation.attempt.saved:
            conversation.attempt.usage.add(tool_calls=1)
        receipt = await conversation.bridge.call(lambda: run.effect(action, about, **request))
        conversation.changed_the_world = True
        _asked[run][action.name, about] = request, receipt.confirmation_id
        return f"Done: {receipt.confirmation_id}"

    first = inspect.Parameter(
        "context", inspect.Parameter.POSITIONAL_ONLY, annotation=pydantic_ai.RunContext[Any]
    )
    tool.__signature__ = inspect.Signature([first, *parameters.values()])  # type: ignore[attr-defined]
    tool.__annotations__ = {"context": pydantic_ai.RunContext[Any]} | {
        name: each.annotation for name, each in parameters.items()
    }
    return pydantic_ai.Tool(
        tool,
        takes_ctx=True,
        name=getattr(action.send, "__name__", action.name),
        description=inspect.getdoc(action.send),
        metadata={THROUGH_THE_LEDGER: True},
    )


def _storable(value: Any) -> Any:
    try:
        values.encode(value)
    except values.Unstorable:  # a model or an enum, which the action then gets as JSON
        return to_jsonable_python(value)
    return value
