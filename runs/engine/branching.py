"""`run.try_effect` and `run.undo`."""

from typing import Any


def try_effect(*args: Any) -> Any:
    raise NotImplementedError


def undo(*args: Any) -> Any:
    raise NotImplementedError
