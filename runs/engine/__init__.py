"""The interface for writing and starting agents. See docs/reference/agents.md."""

from ledger.base.rates import Limit
from runs.engine.agents import agent
from runs.engine.batches.choosing import UnclearColumns
from runs.engine.batches.uploads import Upload
from runs.engine.context import RunContext
from runs.engine.creation import find_run, start
from runs.engine.errors import Fatal, InvalidInput, Reject, RetryLater
from runs.engine.stages import Stage
from runs.engine.waits.signals import send_signal

__all__ = [
    "Fatal",
    "InvalidInput",
    "Limit",
    "Reject",
    "RetryLater",
    "RunContext",
    "Stage",
    "UnclearColumns",
    "Upload",
    "agent",
    "find_run",
    "send_signal",
    "start",
]
