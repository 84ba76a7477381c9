"""`run.transaction`."""

from typing import Any


def run_transaction(*args: Any) -> Any:
    raise NotImplementedError
