"""The interface for writing and starting agents. See docs/agents.md."""

from runs.engine.agents import agent
from runs.engine.context import RunContext
from runs.engine.errors import Fatal, InvalidInput, Reject, RetryLater
from runs.engine.starting import start
from runs.engine.uploads import Upload

__all__ = [
    "Fatal",
    "InvalidInput",
    "Reject",
    "RetryLater",
    "RunContext",
    "Upload",
    "agent",
    "start",
]
