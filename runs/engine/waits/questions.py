"""`run.ask`."""

from typing import Any


class Answer: ...


def ask(*args: Any) -> Any:
    raise NotImplementedError
