"""Language models, through pydantic-ai, which is imported late. See docs/reference/models.md."""

import os
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from ledger.actions import Action
from ledger.base.clock import Duration
from runs.engine import RunContext
from runs.llm.errors import Unacceptable

if TYPE_CHECKING:
    from pydantic import BaseModel
    from pydantic_ai import Tool
    from pydantic_ai.agent import AbstractAgent

    from runs.llm.durability import DurableAgent

__all__ = ["Unacceptable", "ask", "durable", "effect_tool", "record_loop"]

# Otherwise it prints a banner, and asks its makers for the newest version.
os.environ.setdefault("PYDANTIC_AI_NO_BANNER", "1")
os.environ.setdefault("PYDANTIC_AI_NO_VERSION_CHECK", "1")


def durable(
    run: RunContext,
    agent: "AbstractAgent[Any, Any]",
    *,
    name: str = "",
    max_turns: int = 100,
    max_tokens: int = 5_000_000,
    timeout: float | None = None,
    ask_approval: bool = False,
    approval_role: str = "operator",
    approval_timeout: Duration | None = None,
    tell_refusals: bool = False,
) -> "DurableAgent":
    """The same agent, with each of its model requests and tool calls a step of `run`."""
    require_extra()
    from runs.llm.durability import DurableAgent
    from runs.llm.turns import Options

    options = Options(
        max_turns, max_tokens, timeout, ask_approval, approval_role, approval_timeout, tell_refusals
    )
    return DurableAgent(run, agent, name, options)


def effect_tool(
    action: Action, subject: str | Callable[[Any], str], *, requires_approval: bool = False
) -> "Tool[Any]":
    """A tool that goes through the ledger. `subject` is an argument or a function of deps."""
    require_extra()
    from runs.llm.effects import ledger_tool

    return ledger_tool(action, subject, requires_approval)


def ask(run: RunContext, instructions: str, prompt: str) -> str:
    """One answer from the model that the settings name. Call it inside a step."""
    require_extra()
    from runs.llm import direct

    return direct.ask(run, instructions, prompt)


def record_loop(
    run: RunContext,
    instructions: str,
    fields: "type[BaseModel]",
    tools: Sequence[Callable[..., Any]] = (),
) -> Callable[[Mapping[str, Any]], dict[str, Any]]:
    """A batch's `work`: for each record, the model calls tools until it gives the fields."""
    require_extra()
    from runs.llm.direct import RecordLoop

    return RecordLoop(run, instructions, fields, list(tools))


def require_extra() -> None:
    if find_spec("pydantic_ai") is None:
        raise ImproperlyConfigured("Language models need an extra: pip install 'checkpoints[llm]'")


def warm_up() -> None:
    """Before workers fork: a bad setting shows at start-up, and a resume pays for no import."""
    if settings.CHECKPOINTS_MODEL:
        require_extra()
        from runs.llm import direct, durability, requests  # noqa: F401

        requests.configured_model()
