"""Checks a run's input against its agent's annotations, and makes it the agent's arguments."""

import inspect
import json
import typing
from collections.abc import Callable
from typing import Any

from django.core.exceptions import ImproperlyConfigured

from ledger.base import values
from ledger.base.redaction import describe
from runs.engine.batches.uploads import Upload
from runs.engine.errors import InvalidInput
from runs.models import Snapshot


class Problem(typing.NamedTuple):
    field: str
    clause: str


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
            raise InvalidInput(f"{self.agent} needs a file (--file).", "file")

    def with_file(self, given: dict[str, Any], snapshot: Snapshot | None) -> dict[str, Any]:
        """Every argument, as the agent's `title`, `steps` and `plan` see them."""
        file = {self.file: Upload(snapshot)} if snapshot and self.file else {}
        return {**self.defaults, **self.arguments(given), **file}

    def arguments(self, given: dict[str, Any]) -> dict[str, Any]:
        """The agent's keyword arguments, all but its file."""
        arguments = {}
        problems: list[Problem] = []
        for name, value in given.items():
            if name in self.checkers:
                arguments[name], found = self._checked(name, value)
                problems += found
            elif name == self.file:
                problems.append(Problem(name, f"{name} is given with --file, not in the input"))
            elif self.takes_any:
                arguments[name] = value
            else:
                known = ", ".join(self.checkers) or "none"
                problems.append(Problem(name, f"{name!r} is not one of its fields ({known})"))
        problems += [
            Problem(name, f"{name} is missing")
            for name in self.checkers
            if name not in given and name not in self.defaults
        ]
        if problems:
            said = "; ".join(problem.clause for problem in problems[:5])
            more = f"; and {len(problems) - 5} more" if len(problems) > 5 else ""
            raise InvalidInput(
                f"Bad input for {self.agent}: {said}{more}.", f"input.{problems[0].field}"
            )
        return arguments

    def _checked(self, name: str, value: Any) -> tuple[Any, list[Problem]]:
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
            return None, [_problem(name, found["loc"], found["msg"]) for found in error.errors()]


def _problem(name: str, path: tuple[int | str, ...], message: str) -> Problem:
    where = name + "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)
    message = message.removeprefix("Value error, ").rstrip(".")
    return Problem(where, f"{where}: {message[:1].lower()}{message[1:]}")
