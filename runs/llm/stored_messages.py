"""Messages and tools' results, as their checkpoints hold them."""

from collections.abc import Sequence
from typing import Any

from pydantic import TypeAdapter
from pydantic_ai import ToolReturn
from pydantic_ai.messages import ModelMessage, ModelMessagesTypeAdapter

from ledger.base.redaction import describe
from runs.engine import Fatal
from runs.llm.stored_errors import redact_attempts

_TOOL_RETURN: TypeAdapter[ToolReturn[Any]] = TypeAdapter(ToolReturn)


def dump_messages(messages: Sequence[ModelMessage]) -> list[Any]:
    try:
        dumped: list[Any] = ModelMessagesTypeAdapter.dump_python(list(messages), mode="json")
    except ValueError as error:
        raise Fatal(f"its message can't be stored: {describe(error)}") from None
    for message in dumped:
        redact_attempts(message.get("failed_attempts") or [])
    return dumped


def load_messages(saved: list[Any]) -> list[ModelMessage]:
    for part in (part for message in saved for part in message["parts"]):
        if part["part_kind"] == "builtin-tool-return":
            part.setdefault("content", None)  # 0.1.0 left out every None
    return ModelMessagesTypeAdapter.validate_python(saved)


def dump_result(result: Any) -> dict[str, Any]:
    whole = result if isinstance(result, ToolReturn) else ToolReturn(result)
    try:
        more = _TOOL_RETURN.dump_python(whole, mode="json", exclude={"kind", "return_value"})
        value = _dump_value(whole.return_value)
    except ValueError as error:
        raise Fatal(f"its result can't be stored: {describe(error)}") from None
    return {"result": value, "more": {k: v for k, v in more.items() if v is not None}}


def load_result(saved: dict[str, Any]) -> Any:
    restored = _TOOL_RETURN.validate_python({"return_value": saved["result"], **saved["more"]})
    return restored if saved["more"] else restored.return_value


def _dump_value(value: Any) -> Any:
    """Bytes become text if they are all UTF-8. Otherwise the checkpoint holds them as they are."""
    try:
        return _TOOL_RETURN.dump_python(ToolReturn(value), mode="json")["return_value"]
    except ValueError:
        return _keeping_bytes(value)


def _keeping_bytes(value: Any, depth: int = 0) -> Any:
    if isinstance(value, bytes):
        return value
    if isinstance(value, dict) and depth < 10:
        return {str(name): _keeping_bytes(each, depth + 1) for name, each in value.items()}
    if isinstance(value, list | tuple) and depth < 10:
        return [_keeping_bytes(each, depth + 1) for each in value]
    return _TOOL_RETURN.dump_python(ToolReturn(value), mode="json")["return_value"]
