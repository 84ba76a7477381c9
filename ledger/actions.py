"""Declaring an action: a kind of change to the outside world, and what its provider guarantees."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import cached_property
from typing import Any, TypeVar

from ledger.base.clock import Duration, span
from ledger.base.money import format_amount, minor_digits
from ledger.base.rates import Limit
from ledger.base.values import check_name
from ledger.base.wording import UNKNOWN, Description, Finder, Wording

__all__ = [
    "Action",
    "Confirmation",
    "InProgress",
    "Limit",
    "NotSent",
    "Refused",
    "RefusedForGood",
    "Unavailable",
    "Wording",
    "action",
    "format_amount",
    "minor_digits",
]

F = TypeVar("F", bound=Callable[..., Any])
Send = Callable[..., str | Awaitable[str]]
Find = Callable[..., str | Awaitable[str | None] | None]


class Refused(Exception):
    """The provider said no, and nothing happened."""


class RefusedForGood(Refused):
    """Only another request can help, as with a stolen card. This one is never sent again."""


class Confirmation(str):
    """A confirmation ID, with what else the provider said that a person may need to trace it."""

    remark: str

    def __new__(cls, confirmation_id: str, remark: str = "") -> "Confirmation":
        made = super().__new__(cls, confirmation_id)
        made.remark = remark
        return made


class _MayAskToWait(Exception):
    retry_after: Duration | None = None

    def __init__(self, *why: object, retry_after: Duration | None = None) -> None:
        if retry_after is not None and _seconds(retry_after) is None:
            # Raising would put a request that was surely not sent in doubt.
            mistake = f"(retry_after must be a timedelta or seconds, not {retry_after!r})"
            why, retry_after = (" ".join([*map(str, why), mistake]),), None
        super().__init__(*why)
        if retry_after is not None:
            self.retry_after = retry_after


class NotSent(_MayAskToWait):
    """The provider surely did nothing. With `retry_after`, the run waits and spends no try."""


class Unavailable(_MayAskToWait):
    """The provider may have acted. With `retry_after`, the run waits before it finds out."""


def seconds_asked(error: BaseException | None) -> float | None:
    """How long a provider has asked to be left alone, if it has."""
    return _seconds(error.retry_after) if isinstance(error, _MayAskToWait) else None


def _seconds(wait: object) -> float | None:
    wait = wait.total_seconds() if isinstance(wait, timedelta) else wait
    if isinstance(wait, bool) or not isinstance(wait, int | float | Decimal) or wait != wait:
        return None
    return float(min(max(wait, 0), 10**10))  # a time that has passed asks for no wait


class InProgress(Exception):
    """From a lookup: the provider has it, and has not decided yet."""


class Mismatch(Exception):
    """The provider holds something else under this key, and only a person can sort that out."""


@dataclass(frozen=True)
class Call:
    key: str
    subject: str
    request: dict[str, Any]
    deadline: datetime  # by this host's clock
    # For a provider that prepares first and commits second. `remember(id)` durably saves the
    # prepared object's ID under this key, and returns the first that any sender saved. Later calls
    # get it as `reference`.
    reference: str | None = None
    remember: Callable[[str], str] = field(default=str, repr=False)

    def seconds_left(self) -> float:
        """For a socket's timeout, so never zero."""
        return max((self.deadline - datetime.now(UTC)).total_seconds(), 0.001)


@dataclass
class Action:
    name: str
    # Who it is sent to. Two actions may use one name, and a key means something to only one.
    provider: str
    send: Send
    dedupes_for: timedelta | None
    settles_after: timedelta | None
    retries: int | None
    timeout: timedelta
    description: Description
    find: Find | None = None
    reverse: Send | None = None
    find_reversal: Find | None = None
    limit: Limit | None = None

    def lookup(self, find: F) -> F:
        """Declares `find(call, **request)`: the confirmation ID if it happened, else None."""
        self.find = find
        return find

    def undo(self, reverse: F) -> F:
        """Declares `reverse(call, confirmation_id)`, which returns the reversal's own ID."""
        self.reverse = reverse
        return reverse

    def undo_lookup(self, find: F) -> F:
        """Declares `find(call, confirmation_id)`: the reversal's ID if it happened, else None."""
        self.find_reversal = find
        return find

    @cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.send)

    def misfit(self, request: dict[str, Any]) -> str:
        """Why `send` can't be called with this request, or "" if it can."""
        try:
            self._signature.bind(None, **request)
        except TypeError as error:
            return str(error)
        except ValueError:  # it has no signature to read
            pass
        return ""

    def reversal(self, name: str) -> "Action | None":
        """The undo, as an action of its own with the same guarantees."""
        reverse, find = self.reverse, self.find_reversal
        if reverse is None:
            return None
        return replace(
            self,
            name=name,
            send=lambda call, **asked: reverse(*_undoing(call)),
            find=(lambda call, **asked: find(*_undoing(call))) if find else None,
            reverse=None,
        )


def _undoing(call: Call) -> tuple[Call, str]:
    """An undo sees the request that it reverses, under its own key."""
    return replace(call, request=call.request["request"]), call.request["confirmation_id"]


_declared: dict[tuple[str, str], Action] = {}
# By name alone. An entry keeps its words when its provider is changed, or is not set up here.
_described: dict[str, list[Description]] = {}
# The agents' modules that this process could not import, each with why.
unloaded: dict[str, str] = {}


def action(
    name: str,
    *,
    dedupes_for: Duration | None = None,
    settles_after: Duration | None = None,
    retries: int | None = None,
    timeout: Duration = 30,
    provider: str | None = None,
    amount: Finder | None = None,
    currency: Finder | None = None,
    wording: Wording | None = None,
    resendable: bool | None = None,
    limit: Limit | None = None,
) -> Callable[[Send], Action]:
    """Declares `send(call, **request)`, which makes the change and returns its confirmation ID."""
    if not isinstance(limit, Limit | None):
        raise TypeError(f'limit must be a Limit, such as Limit("api", 20), not {limit!r}')
    description = declare_name(
        name, amount=amount, currency=currency, wording=wording, resendable=resendable
    )

    def declare(send: Send) -> Action:
        _check_keys(name, send, description)
        declared = Action(
            name,
            check_name("provider", provider or getattr(send, "__module__", None) or "unknown", 255),
            send,
            dedupes_for=None if dedupes_for is None else span("dedupes_for", dedupes_for),
            settles_after=None if settles_after is None else span("settles_after", settles_after),
            retries=retries,
            timeout=span("timeout", timeout),
            description=description,
            limit=limit,
        )
        _declared[declared.provider, name] = declared
        return declared

    return declare


def declare_name(
    name: str,
    *,
    amount: Finder | None = None,
    currency: Finder | None = None,
    wording: Wording | None = None,
    resendable: bool | None = None,
) -> Description:
    """Makes an action known to the pages, whether or not this host can send it."""
    check_name("An action's name", name, 60)
    if ":" in name:
        raise ValueError(f"An action's name can't hold a colon: {name!r}")
    for option, finder in (("amount", amount), ("currency", currency)):
        if not (finder is None or isinstance(finder, str) or callable(finder)):
            raise TypeError(f"{option} must be a key of the request or a function, not {finder!r}")
    if not isinstance(wording, Wording | None):
        raise TypeError(f"wording must be a Wording, not {wording!r}")
    description = Description(amount, currency, wording or Wording(), resendable)
    known = _described.setdefault(name, [])
    if description not in (*known, Description()):
        known.append(description)
    return description


def _check_keys(name: str, send: Send, description: Description) -> None:
    """A misspelt key would leave every page without the amount."""
    for key in (description.amount, description.currency):
        if isinstance(key, str):
            try:
                inspect.signature(send).bind_partial(None, **{key: None})
            except TypeError:
                raise ValueError(f"The action {name!r} takes no {key!r} in its request") from None


def description_of(provider: str, name: str) -> Description:
    """Never one that could be another action's, since its amount might then be wrong."""
    own, named = _declared.get((provider, name)), _described.get(name)
    if own and own.description != Description():
        return own.description
    if own:  # it takes the words of the one other action of its name, but no amount
        return (
            replace(named[0], amount=None, currency=None)
            if named and len(named) == 1
            else Description()
        )
    if named is None:
        return UNKNOWN if unloaded else Description()
    return UNKNOWN if len(named) > 1 else next(iter(named), Description())


def declared_action(provider: str, name: str) -> Action | None:
    """With no provider, as for an effect done outside, the name must be unambiguous."""
    named = [each for each in _declared.values() if each.name == name]
    found = [each for each in named if each.provider == provider] if provider else named
    return found[0] if len(found) == 1 else None


def declared_names() -> set[str]:
    return set(_described)


def providers_of(name: str) -> list[str]:
    return sorted(provider for provider, each in _declared if each == name)


def longest_timeout() -> timedelta:
    return max((each.timeout for each in list(_declared.values())), default=timedelta())
