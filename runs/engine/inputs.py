"""Checks a run's input against its agent's annotations, and makes it the agent's arguments."""

import inspect
import json
import re
import typing
from collections.abc import Callable, Mapping
from typing import Any

from django.core.exceptions import ImproperlyConfigured

from ledger.base import values
from ledger.base.redaction import describe
from runs.engine.batches.uploads import Upload
from runs.engine.errors import InvalidInput, Problem
from runs.models import Snapshot

_MISSING = "This is missing."


class Fault(typing.NamedTuple):
    """A problem, with its place and its clause as a command or the API gives them."""

    where: str
    clause: str
    problem: Problem


class Parameters:
    def __init__(self, agent: str, function: Callable[..., Any]) -> None:
        from pydantic import TypeAdapter

        self.agent = agent
        self.file: str | None = None
        self.defaults: dict[str, Any] = {}
        self.checkers: dict[str, TypeAdapter[Any]] = {}
        self.takes_any = False
        try:
            hints = typing.get_type_hints(function, include_extras=True)
            _run, *parameters = inspect.signature(function).parameters.values()
            for parameter in parameters:
                hint = hints.get(parameter.name, Any)
                if parameter.default is not parameter.empty:
                    self.defaults[parameter.name] = parameter.default
                if parameter.kind is parameter.VAR_KEYWORD:
                    self.takes_any = True
                elif hint in (Upload, Upload | None):
                    self.file = parameter.name
                elif parameter.kind is not parameter.VAR_POSITIONAL:
                    self.checkers[parameter.name] = TypeAdapter(hint)
        except Exception as error:
            raise ImproperlyConfigured(
                f"Can't read the parameters of the agent {agent}, which must be `run` and then "
                f"its input: {describe(error).splitlines()[0]}"
            ) from error

    def check_file(self, *, given: bool) -> None:
        if given and not self.file:
            raise InvalidInput(f"{self.agent} doesn't take a file.", "file")
        if not given and self.file and self.file not in self.defaults:
            problem = Problem("file", f"{self.agent} needs a file.")
            raise InvalidInput(f"{self.agent} needs a file (--file).", "file", [problem])

    def with_file(self, given: dict[str, Any], snapshot: Snapshot | None) -> dict[str, Any]:
        """Every argument, as the agent's `title`, `steps` and `plan` see them."""
        file = {self.file: Upload(snapshot)} if snapshot and self.file else {}
        return {**self.defaults, **self.arguments(given), **file}

    def arguments(self, given: dict[str, Any]) -> dict[str, Any]:
        """The agent's keyword arguments, all but its file."""
        arguments = {}
        faults: list[Fault] = []
        for name, value in given.items():
            if name in self.checkers:
                arguments[name], found = self._checked(name, value)
                faults += found
            elif name == self.file:
                clause = f"{name} is given with --file, not in the input"
                faults.append(_fault(name, clause, "The file has a field of its own."))
            elif self.takes_any:
                arguments[name] = value
            else:
                known = ", ".join(self.checkers) or "none"
                unknown = f"is not one of its fields ({known})"
                faults.append(_fault(name, f"{name!r} {unknown}", f"This {unknown}."))
        faults += [
            _fault(name, f"{name} is missing", _MISSING)
            for name in self.checkers
            if name not in given and name not in self.defaults
        ]
        if faults:
            raise refusal_for(faults, f"Bad input for {self.agent}", f"input.{faults[0].where}")
        return arguments

    def _checked(self, name: str, value: Any) -> tuple[Any, list[Fault]]:
        """Strict, so "84.20" or true is never an amount; but as JSON, so a date may be a string."""
        from pydantic import ValidationError

        checker = self.checkers[name]
        try:
            return checker.validate_python(value, strict=True), []
        except ValidationError:
            pass
        try:
            return checker.validate_json(json.dumps(value, default=values.plain), strict=True), []
        except ValidationError as error:
            return None, [fault_from(name, value, found) for found in error.errors()]


def refusal_for(faults: list[Fault], lead: str, field: str) -> InvalidInput:
    said = "; ".join(fault.clause for fault in faults[:5])
    more = f"; and {len(faults) - 5} more" if len(faults) > 5 else ""
    return InvalidInput(f"{lead}: {said}{more}.", field, [fault.problem for fault in faults])


def _fault(name: str, clause: str, sentence: str) -> Fault:
    return Fault(name, clause, Problem("input", sentence, (name,)))


def fault_from(name: str, value: Any, error: Mapping[str, Any]) -> Fault:
    """From one of pydantic's errors."""
    path, message = error["loc"], error["msg"].removeprefix("Value error, ").rstrip(".")
    where = name + "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)
    if error["type"] == "missing":
        problem = Problem("input", _MISSING, (name, *_within(value, path[:-1]), path[-1]))
    else:
        plain = re.sub(r"^\w+ should", "must", message).replace(" after validation", "")
        problem = Problem(
            "input", f"{plain[:1].upper()}{plain[1:]}.", (name, *_within(value, path))
        )
    return Fault(where, f"{where}: {message[:1].lower()}{message[1:]}", problem)


def _within(value: Any, path: tuple[int | str, ...]) -> list[int | str]:
    """The parts that lead into the value. Pydantic's others name the types that it tried."""
    parts: list[Any] = []
    for part in path:
        keys = range(len(value)) if isinstance(value, list) else value
        if isinstance(value, list | dict) and part in keys:
            parts.append(part)
            value = value[parts[-1]]
    return parts
