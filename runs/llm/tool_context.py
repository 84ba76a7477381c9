"""What a tool does to the agent's run through its context, which a replay does again."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from copy import copy
from typing import Any

from pydantic_ai import RunContext, exceptions
from pydantic_ai._enqueue import PendingMessage
from pydantic_ai.capabilities import AbstractCapability
from pydantic_core import to_jsonable_python

from runs.llm.stored_messages import dump_messages, load_messages

# Each is a method's name, and its arguments by name.
Acts = list[tuple[str, dict[str, Any]]]

_acts: ContextVar[Acts] = ContextVar("acts")


@contextmanager
def recording(context: RunContext[Any], acts: Acts) -> Iterator[RunContext[Any]]:
    """The list is in a variable, since toolsets make copies of the context."""
    recorder, token = copy(context), _acts.set(acts)
    recorder.__class__ = _Recorder
    try:
        yield recorder
    finally:
        _acts.reset(token)


async def do_again(context: RunContext[Any], acts: Acts) -> None:
    for method, arguments in acts:
        if method == "enqueue":
            assert context.pending_messages is not None
            call = arguments["_tool_call"]
            made: dict[str, Any] = {
                "messages": load_messages(arguments["messages"]),
                "_tool_call": call and tuple(call),
            }
            context.pending_messages.append(PendingMessage(**arguments | made))
        elif method == "submit_output":
            with suppress(exceptions.ToolRetryError):  # what the tool made of that is saved
                await context.submit_output(**arguments)
        else:
            if method == "request_compaction" and arguments["capability"]:
                arguments["capability"] = context.capabilities[arguments["capability"]]
            change: Callable[..., Any] = getattr(context, method)
            change(**arguments)


def has_cancelled(acts: Acts) -> bool:
    return any(method == "cancel" for method, _ in acts)


def _note(method: str, **arguments: Any) -> None:
    _acts.get([]).append((method, arguments))


class _Recorder(RunContext[Any]):
    def enqueue(self, *content: Any, **options: Any) -> str | None:
        given = super().enqueue(*content, **options)
        for pending in self.pending_messages or ():
            if pending.enqueue_id == given:
                _note(
                    "enqueue",
                    **vars(pending)
                    | {"messages": dump_messages(pending.messages)}
                    | {"_tool_call": pending._tool_call and list(pending._tool_call)},
                )
        return given

    def dequeue(self, enqueue_id: str) -> bool:
        _note("dequeue", enqueue_id=enqueue_id)
        return super().dequeue(enqueue_id)

    def set_enqueue_priority(self, enqueue_id: str, priority: Any) -> bool:
        changed = super().set_enqueue_priority(enqueue_id, priority)
        _note("set_enqueue_priority", enqueue_id=enqueue_id, priority=priority)
        return changed

    async def submit_output(self, tool_name: str, args: dict[str, Any]) -> None:
        """The JSON is what is submitted, so that a replay submits the same."""
        args = to_jsonable_python(args)
        try:
            await super().submit_output(tool_name, args)
        except exceptions.ToolRetryError:
            _note("submit_output", tool_name=tool_name, args=args)
            raise
        _note("submit_output", tool_name=tool_name, args=args)

    def request_compaction(self, *, capability: Any = None, **options: Any) -> None:
        super().request_compaction(capability=capability, **options)
        _note("request_compaction", capability=capability and self._id_of(capability), **options)

    def load_capability(self, capability: str | AbstractCapability[Any]) -> bool:
        loaded = super().load_capability(capability)
        _note("load_capability", capability=self._id_of(capability))
        return loaded

    def cancel(self) -> None:
        _note("cancel")
        super().cancel()

    def _id_of(self, capability: str | AbstractCapability[Any]) -> str | None:
        if isinstance(capability, str):
            return capability
        names = (name for name, each in self.capabilities.items() if each is capability)
        return next(names, capability.id)
