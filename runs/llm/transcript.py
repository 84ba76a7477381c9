"""What was said to a model and by it, as the conversation's page shows it.

A turn keeps only what no earlier turn was sent, so a transcript grows in step with its turns.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pydantic_ai import messages as parts
from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse
from pydantic_core import to_json

from ledger.base.redaction import safe_text
from runs.engine.usage import Usage

PART_CHARACTERS = 8000
# For all that a turn was sent, and again for its answer.
SIDE_CHARACTERS, MOST_PARTS = 24_000, 60


class Said(NamedTuple):
    kind: str
    text: str
    tool: str = ""


def record(usage: Usage, messages: Sequence[ModelMessage], response: ModelResponse) -> None:
    """Call it inside a step, with the whole history that was sent. It is saved with that step."""
    calls = ", ".join(call.tool_name for call in response.tool_calls)
    said = [f"{response.usage.total_tokens:,} tokens.", calls and f"Calls {calls}.", response.text]
    usage.summary = " ".join(filter(None, said))
    if usage.batch_admits:  # a batch's requests are only counted
        return
    earlier = len(messages)
    while earlier and isinstance(messages[earlier - 1], ModelRequest):
        earlier -= 1
    answer = [each for part in response.parts for each in _said(part)]
    if refusal := (response.provider_details or {}).get("refusal"):
        answer.append(Said("refusal", str(refusal)))
    usage.transcribe(
        {
            "earlier": earlier,
            "sent": _kept(list(_sent(messages, earlier))),
            "answer": _kept(answer),
            "model": safe_text(response.model_name or "", 200),
            "finish_reason": response.finish_reason,
            "tokens_in": response.usage.input_tokens,
            "tokens_out": response.usage.output_tokens,
        }
    )


def _sent(messages: Sequence[ModelMessage], earlier: int) -> Iterator[Said]:
    """Instructions go with every request, so they are kept only when they change."""
    before = (each for each in reversed(messages[:earlier]) if isinstance(each, ModelRequest))
    last = next((each.instructions for each in before if each.instructions), None)
    new = [each for each in messages[earlier:] if isinstance(each, ModelRequest)]
    if new and new[-1].instructions and new[-1].instructions != last:
        yield Said("instructions", new[-1].instructions)
    for request in new:
        for part in request.parts:
            yield from _said(part)


def _said(part: Any) -> Iterator[Said]:
    match part:
        case parts.SystemPromptPart():
            yield Said("instructions", part.content)
        case parts.UserPromptPart():
            yield Said("prompt", _text(part.content))
        case parts.TextPart():
            yield Said("answer", part.content)
        case parts.ThinkingPart():
            yield Said("thinking", part.content)
        case parts.BaseToolCallPart():
            yield Said("call", _text(part.args or {}), part.tool_name)
        case parts.BaseToolReturnPart():
            kind = "result" if part.outcome == "success" else part.outcome
            lines = [part.model_response_str(wrap_if_error=False), *map(_text, part.files)]
            yield Said(kind, "\n".join(filter(None, lines)), part.tool_name)
        case _ if part.part_kind.startswith("retry-"):
            yield Said("retried", part.model_response(), getattr(part, "tool_name", None) or "")
        case _ if part.part_kind != "instruction-baseline":  # which no model is sent
            yield Said(part.part_kind, _text(getattr(part, "content", None) or ""))


def _text(content: Any) -> str:
    """A file is named, and never copied."""
    match content:
        case str():
            return content
        case parts.BinaryContent():
            return f"[a file of {len(content.data):,} bytes, {content.media_type}]"
        case parts.FileUrl():
            return f"[the file at {content.url}]"
        case list() | tuple():
            return "\n".join(map(_text, content))
    try:
        return to_json(content, fallback=str, bytes_mode="base64").decode()
    except ValueError:  # such as half of a surrogate pair
        return ascii(content)


def _kept(said: list[Said]) -> list[dict[str, Any]]:
    """Redacted and capped. A part that was cut has its whole length, as `cut_from`."""
    shown, kept = said[:MOST_PARTS], []
    for kind, whole, tool in shown:
        room = min(PART_CHARACTERS, SIDE_CHARACTERS // len(shown))
        text = safe_text(whole, room, links_kept=True)
        part: dict[str, Any] = {"kind": kind, "text": text}
        if tool:
            part["tool"] = safe_text(tool, 100)
        if len(text) > room or (len(whole) > room and " … " in text):
            part["cut_from"] = len(whole)
        kept.append(part)
    if more := len(said) - len(shown):
        kept.append({"kind": "left_out", "count": more})
    return kept
