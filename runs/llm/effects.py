"""An action as a tool. However often the model asks, the ledger lets it happen once a subject."""

import inspect
import typing
from collections.abc import Callable
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

import pydantic_ai
from pydantic_core import to_jsonable_python

from ledger.actions import Action
from ledger.base import values
from runs.engine import Fatal, RunContext
from runs.engine.receipts import Receipt
from runs.llm.turns import current

# In a tool's metadata, which must stay plain data. Its value is a key of `_subjects`.
THROUGH_THE_LEDGER = "checkpoints_effect"

_subjects: WeakValueDictionary[int, Callable[[Any], str]] = WeakValueDictionary()
_asked: WeakKeyDictionary[RunContext, dict[tuple[str, str], tuple[Any, Receipt]]] = (
    WeakKeyDictionary()
)


def is_an_effect(tool: pydantic_ai.ToolDefinition) -> bool:
    return THROUGH_THE_LEDGER in (tool.metadata or {})


def subject_from_deps(tool: pydantic_ai.ToolDefinition, deps: Any) -> str | None:
    """An effect's subject, unless it is among the tool's arguments."""
    subject = _subjects.get((tool.metadata or {}).get(THROUGH_THE_LEDGER, 0))
    return subject(deps) if subject else None


def ledger_tool(
    action: Action, subject: str | Callable[[Any], str], requires_approval: bool
) -> pydantic_ai.Tool[Any]:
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

    def of_deps(deps: Any) -> str:
        assert callable(subject)
        return subject(deps)

    if callable(subject):
        _subjects[id(of_deps)] = of_deps

    async def tool(context: pydantic_ai.RunContext[Any], /, **request: Any) -> str:
        conversation = current.get(None)
        if conversation is None:
            raise Fatal(f"The tool {action.name} works only in an agent wrapped by durable().")
        if conversation.steps.at_work:  # the agent's thread is waiting on that tool's step
            raise Fatal(
                f"The tool {action.name} belongs to an agent that another tool calls. "
                "Give it to the durable agent itself."
            )
        if conversation.was_asked_about:
            raise pydantic_ai.ApprovalRequired
        about: Any = of_deps(context.deps) if callable(subject) else None
        # Once more, since a toolset around this tool can change either.
        conversation.check_approval(context.tool_call_id or "", action.name, about, request)
        if isinstance(subject, str):
            about = str(request.pop(subject) if only_the_subject else request[subject]).strip()
        request = {name: _storable(value) for name, value in request.items()}
        try:
            values.check_name("The subject", about, 200)
            values.encode(request)
        except ValueError as error:
            raise pydantic_ai.ModelRetry(str(error)) from None
        run = conversation.run
        if earlier := _asked.setdefault(run, {}).get((action.name, about)):
            return _told_again(*earlier, request)
        if f"{action.name}:{about}" not in conversation.attempt.saved:
            conversation.attempt.usage.add(tool_calls=1)
        make = run.try_effect if conversation.options.tell_refusals else run.effect
        receipt = await conversation.steps.call_to_its_end(lambda: make(action, about, **request))
        conversation.changed_the_world = True
        # A copy lacks the receipt's origin, through which this entry would keep its own key alive.
        _asked[run][action.name, about] = request, replace(receipt)
        return _told(receipt)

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
        metadata={THROUGH_THE_LEDGER: id(of_deps)},
        requires_approval=requires_approval,
    )


def _told(receipt: Receipt) -> str:
    if receipt.refused:
        raise pydantic_ai.ToolFailed(f"It was refused, and nothing was done: {receipt.refused}")
    if receipt.already:
        return f"This was already done, so nothing new was sent: {receipt.confirmation_id}"
    return f"Done: {receipt.confirmation_id}"


def _told_again(first: dict[str, Any], receipt: Receipt, request: dict[str, Any]) -> str:
    """A run has one step for an action and a subject, so it can't send a second request."""
    terms = "" if first == request else f" as {values.as_json(first)}"
    if receipt.refused:
        raise pydantic_ai.ToolFailed(
            f"This was already refused{terms}, and can't be tried again here, "
            f"so nothing was sent: {receipt.refused}"
        )
    return f"This was already done{terms}, and was not done again: {receipt.confirmation_id}"


def _storable(value: Any) -> Any:
    try:
        values.encode(value)
    except values.Unstorable:  # a model or an enum, which the action then gets as JSON
        return to_jsonable_python(value)
    return value
