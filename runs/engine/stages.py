import inspect
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

from ledger.base.values import check_name


@dataclass(frozen=True)
class Stage:
    """One of an agent's effects, as its pages show it. See docs/reference/wording.md."""

    action: str
    done: str
    _: KW_ONLY
    detail: Callable[..., str] | None = None
    in_doubt: str = ""

    def __post_init__(self) -> None:
        check_name("A stage's action, which is given by its name,", self.action, 60)
        check_name("What a stage is called once it is done", self.done, 60)

    def check_detail(self, agent: Callable[..., object]) -> None:
        """Pages ignore what `detail` raises, so one that can't be called would be silent."""
        given = list(inspect.signature(agent).parameters.values())[1:]
        if self.detail is None or any(each.kind == each.VAR_KEYWORD for each in given):
            return
        try:
            inspect.signature(self.detail).bind(**{each.name: None for each in given})
        except TypeError as error:
            raise TypeError(
                f"The detail of the stage {self.action!r} gets the input as keywords, as in "
                f"`lambda email, **_: email`, and can't take them: {error}"
            ) from None
