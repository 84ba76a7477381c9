"""The interface for writing and starting agents. See docs/agents.md."""

from runs.engine.agents import agent
from runs.engine.batches.uploads import Upload
from runs.engine.context import RunContext
from runs.engine.creation import start
from runs.engine.errors import Fatal, InvalidInput, Reject, RetryLater
from runs.engine.stages import Stage

__all__ = [
    "Fatal",
    "InvalidInput",
    "Reject",
    "RetryLater",
    "RunContext",
    "Stage",
    "Upload",
    "agent",
    "start",
]
