"""`run.parallel`."""

from typing import Any


def run_parallel(*args: Any) -> Any:
    raise NotImplementedError
