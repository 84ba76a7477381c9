"""What was said to a model and by it, as the conversation's page shows it."""

from collections.abc import Sequence

from pydantic_ai.messages import ModelMessage, ModelResponse

from runs.engine.usage import Usage


def record(usage: Usage, messages: Sequence[ModelMessage], response: ModelResponse) -> None:
    """Call it inside a step, with the whole history that was sent. It is saved with that step."""
    calls = ", ".join(call.tool_name for call in response.tool_calls)
    said = [f"{response.usage.total_tokens:,} tokens.", calls and f"Calls {calls}.", response.text]
    usage.summary = " ".join(filter(None, said))
