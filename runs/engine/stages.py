from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

from ledger.base.values import check_name


@dataclass(frozen=True)
class Stage:
    """One of an agent's effects, as its pages show it. See docs/agents.md."""

    action: str
    done: str
    _: KW_ONLY
    detail: Callable[..., str] | None = None
    in_doubt: str = ""

    def __post_init__(self) -> None:
        check_name("A stage's action, which is given by its name,", self.action, 60)
        check_name("What a stage is called once it is done", self.done, 60)
