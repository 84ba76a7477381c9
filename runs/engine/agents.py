"""The registry of agents."""

import difflib
import importlib
import inspect
import os
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import Any, TypeVar

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from ledger import actions
from ledger.base.redaction import describe
from ledger.base.values import check_name, storable
from runs.engine.batches.choosing import ChoiceNeeded, UnclearColumns, header_notice, offer
from runs.engine.batches.uploads import Upload, layout_of
from runs.engine.errors import InvalidInput, Problem, UnknownAgent
from runs.engine.inputs import Parameters
from runs.engine.stages import Stage
from runs.files import LEAVE_ALONE
from runs.models.run import LEDGER_RUN_PREFIX

F = TypeVar("F", bound=Callable[..., Any])

_EXTRAS = {"pydantic_ai": "llm", "stripe": "stripe"}
BUILT_IN = ["runs.engine.ledger_runs", "runs.agents"]

# A word, or its singular and its plural.
Noun = str | tuple[str, str]


@dataclass
class Agent:
    name: str
    function: Callable[..., Any]
    retries: int
    queue: str
    title: str | None
    steps: int | Callable[..., int] | None
    plan: Callable[..., dict[str, str]] | None
    stages: tuple[Stage, ...]
    noun: tuple[str, str] | None
    step_noun: tuple[str, str] | None
    warm_up: Callable[[], None] | None
    threaded: bool | int
    one_at_a_time: str | None
    on_end: str | None
    meanings: Mapping[str, str]

    @cached_property
    def parameters(self) -> Parameters:
        return Parameters(self.name, self.function)

    @property
    def about(self) -> str:
        return (inspect.getdoc(self.function) or "").partition("\n\n")[0]

    def title_for(self, key: str, arguments: dict[str, Any]) -> str:
        title = self.title.format(**arguments) if self.title else f"{self.name} {key}"
        title = storable(" ".join(title.split())) or self.name
        return title if len(title) <= 200 else title[:199] + "…"

    def turn_for(self, arguments: dict[str, Any]) -> str | None:
        if self.one_at_a_time is None:
            return None
        turn = storable(self.one_at_a_time.format(**arguments))
        return turn if len(turn) <= 200 else f"{turn[:130]}…{sha256(turn.encode()).hexdigest()}"

    def steps_for(self, arguments: dict[str, Any]) -> int | None:
        return self.steps(**arguments) if callable(self.steps) else self.steps

    def plan_for(self, arguments: dict[str, Any]) -> dict[str, str]:
        """What will be done with each of the file's columns. The agent may refuse the file here."""
        try:
            return self.plan(**arguments) if self.plan else {}
        except ValueError as error:
            why = f"{self.name} can't use this input: {describe(error)}."
            file = arguments.get(self.parameters.file or "")
            # A wrong header is the likeliest cause of columns that an agent doesn't know.
            doubt = header_notice(file.name, layout_of(file)) if isinstance(file, Upload) else ""
            refusal = InvalidInput(why)
            if isinstance(error, UnclearColumns) and self.meanings:
                refusal = ChoiceNeeded(f"{why} {offer(self.meanings)}", "columns")
                refusal.problems = [Problem("columns", why)]
                if isinstance(file, Upload) and layout_of(file).rows and not doubt:
                    doubt = "If another row is the header, say which (--header-row)."
            refusal.args = (f"{refusal} {doubt}".rstrip(),)
            raise refusal from None


_registered: dict[str, Agent] = {}
_tried: set[str] = set()


def agent(
    name: str,
    *,
    retries: int = 3,
    queue: str = "default",
    title: str | None = None,
    steps: int | Callable[..., int] | None = None,
    plan: Callable[..., dict[str, str]] | None = None,
    meanings: Mapping[str, str] | None = None,
    stages: Sequence[Stage] = (),
    noun: Noun | None = None,
    step_noun: Noun | None = None,
    warm_up: Callable[[], None] | None = None,
    threaded: bool | int = False,
    one_at_a_time: str | None = None,
    on_end: str | None = None,
) -> Callable[[F], F]:
    """Registers `function(run, **input)`. See docs/reference/agents.md for the options."""
    check_name("An agent's name", name, 100)
    check_name("A queue's name", queue, 50)
    check_retries(retries)
    if one_at_a_time is not None:
        check_name('one_at_a_time, such as "{customer}",', one_at_a_time, 200)
    if on_end is not None:
        check_name("on_end, an agent's name,", on_end, 100)
    if type(threaded) is not bool and (type(threaded) is not int or threaded < 2):
        raise TypeError(f"threaded must be True, False or a number from 2 up, not {threaded!r}")
    if not all(isinstance(stage, Stage) for stage in stages):
        raise TypeError('stages must be a list of Stage, such as [Stage("booking", "Booked")]')
    if len({stage.action for stage in stages}) < len(stages):
        raise ValueError(f"The agent {name!r} has two stages for one action")
    if meanings is not None:
        _check_meanings(meanings)
    nouns = _both_forms("noun", noun), _both_forms("step_noun", step_noun)

    def register(function: F) -> F:
        if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
            raise TypeError(
                f"The agent {name!r} must be a plain function, not async or a generator"
            )
        if name in _registered and _origin(_registered[name].function) != _origin(function):
            origins = f"{_origin(_registered[name].function)} and {_origin(function)}"
            raise ValueError(f"Two agents are named {name!r}: {origins}")
        for stage in stages:
            stage.check_detail(function)
        _registered[name] = Agent(
            name,
            function,
            retries,
            queue,
            title,
            steps,
            plan,
            tuple(stages),
            *nouns,
            warm_up,
            threaded,
            one_at_a_time,
            on_end,
            dict(meanings or {}),
        )
        return function

    return register


def _check_meanings(meanings: Mapping[str, str]) -> None:
    if not isinstance(meanings, Mapping):
        raise TypeError('meanings must be a dict, such as {"sku": "Product code"}')
    for meaning, label in meanings.items():
        check_name("A meaning's label", label, 60)
        if check_name("A meaning", meaning, 60) == LEAVE_ALONE or "=" in meaning:
            raise ValueError(f'A meaning can\'t be "{LEAVE_ALONE}", or hold "=": {meaning!r}')


def _both_forms(option: str, noun: Noun | None) -> tuple[str, str] | None:
    if noun is None:
        return None
    one, many = noun if isinstance(noun, tuple) else (noun, f"{noun}s")
    return check_name(option, one, 60), check_name(option, many, 60)


def check_retries(retries: int) -> int:
    if type(retries) is not int or retries < 0:
        raise ValueError(f"retries must be a whole number, 0 or more, not {retries!r}")
    return retries


def all_agents() -> dict[str, Agent]:
    for module in [*BUILT_IN, *settings.CHECKPOINTS_AGENTS]:
        try:
            importlib.import_module(module)
        except (Exception, SystemExit) as error:
            raise ImproperlyConfigured(
                f"Can't import {module} (CHECKPOINTS_AGENTS): {describe(error)}{_where(error)}"
            ) from error
    return _registered


def loaded_agents() -> dict[str, Agent]:
    """Those that can be imported. People must be able to act on runs while a module is broken."""
    for module in [*BUILT_IN, *settings.CHECKPOINTS_AGENTS]:
        if module not in _tried:
            try:
                importlib.import_module(module)
            except (Exception, SystemExit) as error:  # home says so, and workers refuse to start
                actions.unloaded[module] = describe(error)
            _tried.add(module)
    return _registered


def agents_with_files() -> list[str]:
    return [name for name, each in loaded_agents().items() if each.parameters.file]


def public_agents() -> list[str]:
    return sorted(name for name in loaded_agents() if not name.startswith(LEDGER_RUN_PREFIX))


def all_queues() -> list[str]:
    """Reads every agent's parameters too: a mistake shows at start-up, and workers fork warm."""
    return sorted({each.queue for each in all_agents().values() if each.parameters})


def find_agent(name: str, *, on_a_worker: bool = False) -> Agent:
    found = loaded_agents().get(name) or all_agents().get(name)
    if found and (on_a_worker or not name.startswith(LEDGER_RUN_PREFIX)):
        return found
    agents = public_agents()
    close = difflib.get_close_matches(str(name), agents, n=1)
    hint = f"Did you mean {close[0]}?" if close else "Name your own module in CHECKPOINTS_AGENTS."
    if on_a_worker:
        hint = "Name its module in the workers' CHECKPOINTS_AGENTS, restart them, and resume."
    raise UnknownAgent(
        f"There is no agent named {name!r}; there are {', '.join(agents)}. {hint}", "agent"
    )


def _origin(function: Callable[..., Any]) -> str:
    return f"{function.__module__}.{function.__qualname__}"


def _where(error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError) and (extra := _EXTRAS.get(error.name or "")):
        return f". It comes with an extra: pip install 'checkpoints[{extra}]'"
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.name == "<module>"]
    return f" ({os.path.basename(frames[-1].filename)}, line {frames[-1].lineno})" if frames else ""
