"""The exceptions that authors raise or catch, and the one that they must not."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from numbers import Real
from typing import TYPE_CHECKING, Any

from django.core.exceptions import ImproperlyConfigured

from ledger.base.authored import Unwinding
from ledger.base.reasons import Reason

if TYPE_CHECKING:
    from runs.engine.tries import EndedTry


class Fatal(Exception):
    """Raise in a step when trying again can't help."""


class OverBudget(Fatal):
    """Its tokens are spent. A person must decide, so no fallback stands in for the step."""


class RetryLater(Exception):
    """Raise in a step when a service has asked for patience, as with a 429."""

    seconds: float = 0

    def __init__(self, reason: str, seconds: float | timedelta = 0) -> None:
        super().__init__(reason)
        self.seconds = seconds  # type: ignore[assignment]

    def __setattr__(self, name: str, value: Any) -> None:
        """A bad wait is refused here, while the traceback still shows the author's line."""
        if name == "seconds":
            value = value.total_seconds() if isinstance(value, timedelta) else value
            if not isinstance(value, Real | Decimal):
                raise Fatal(
                    f"RetryLater takes a timedelta or a number of seconds, not {value!r} ({self})"
                )
            value = value if isinstance(value, int) else float(value)
        super().__setattr__(name, value)


class Reject(Exception):
    """Raise in a batch's `work` to set that record aside, with the reason."""


@dataclass(frozen=True)
class Problem:
    """One thing to mend, in words that can stand at a form's field."""

    field: str  # such as input, file, key or columns
    sentence: str
    # Where in the input, such as ("sources", 1).
    path: tuple[int | str, ...] = ()


class InvalidInput(ValueError):
    """A run could not be started or signalled as asked, and nothing was changed.

    The message and `field` are for commands and programs. A form shows the `problems`.
    """

    reason = Reason.BAD_INPUT  # for a worker that meets it, and must fail the run

    def __init__(
        self, message: str, field: str = "input", problems: Sequence[Problem] = ()
    ) -> None:
        super().__init__(message)
        self.field = field
        self.problems = list(problems) or [Problem(field, message)]


class KeyTaken(InvalidInput):
    """The key belongs to a run with another input."""


class IdTaken(KeyTaken):
    """The ID that was chosen for it belongs to a run that was asked for otherwise."""


class UnknownAgent(InvalidInput):
    reason = Reason.NOT_SET_UP


class UnknownRun(InvalidInput):
    pass


class RunIsFinal(InvalidInput):
    pass


class BadFile(InvalidInput):
    reason = Reason.FILE_UNREADABLE


class NoSuchFile(BadFile):
    reason = Reason.FILE_MISSING


class NotPossible(Exception):
    """The run is in no state for that. The message says why."""


class AlreadyDone(NotPossible):
    """Someone got there first, so there is nothing to do."""


def weightiest(errors: Sequence[BaseException]) -> BaseException | None:
    """Of the errors in an exception group, the one that says what is to become of the step."""
    for kind in (Fatal, ImproperlyConfigured, InvalidInput, Reject):
        for error in errors:
            if isinstance(error, kind):
                return error
    waits = [error for error in errors if isinstance(error, RetryLater)]
    return max(waits, key=lambda wait: wait.seconds, default=None)


@dataclass(eq=False)
class Stop(Unwinding):
    """Unwinds an attempt. Not an `Exception`, so no `except Exception` sees a payment in doubt."""

    reason: Reason | None  # with none, the run is queued again
    error: str = ""
    traceback: str = ""
    delay: timedelta = timedelta()
    until: datetime | None = None  # by the database's clock, in place of a delay
    step_name: str = ""
    # The run's `record` columns, if a batch stopped at one.
    at_record: dict[str, Any] = field(default_factory=dict)
    held_for: str = ""
    # Written to the step, in the transaction that stops the run.
    step_changes: dict[str, Any] = field(default_factory=dict)
    ended_try: "EndedTry | None" = None
    # Called first in that transaction. If it returns false, the run is only queued again.
    still_holds: Callable[[], bool] | None = None


class LeaseLost(Stop):
    """The run is someone else's now, or cancelled. This attempt writes nothing more."""

    def __init__(self) -> None:
        super().__init__(reason=None)


class Spread(Stop):
    """The run gives up its worker, and its batch's ranges go on."""

    def __init__(self, step_name: str) -> None:
        super().__init__(reason=None, step_name=step_name)


class RangeDone(Stop):
    """A range has saved its last shard. The rest of the agent is left to the run itself."""

    def __init__(self) -> None:
        super().__init__(reason=None)


class Strayed(Stop):
    """On its way to the batch, a range has met what only the run itself may do."""

    def __init__(self, what: str) -> None:
        super().__init__(Reason.EFFECT_SKIPPED, what)


class EngineFailed(Stop):
    """A checkpoint could not be read or written. That is treated as a crash, not as a try."""

    def __init__(self, cause: Exception) -> None:
        super().__init__(reason=None)
        self.cause = cause
