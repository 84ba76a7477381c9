"""Declaring an action: a kind of change to the outside world, and what its provider guarantees."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, TypeVar

from ledger.clock import Duration, span
from ledger.values import check_name

__all__ = ["NotSent", "Refused", "action"]

F = TypeVar("F", bound=Callable[..., Any])


class Refused(Exception):
    """The provider said no, and nothing happened."""


class NotSent(Exception):
    """The request surely never reached the provider."""


@dataclass(frozen=True)
class Call:
    key: str
    subject: str
    request: dict[str, Any]
    deadline: datetime  # by this host's clock


@dataclass
class Action:
    name: str
    send: Callable[..., str]
    dedupes_for: timedelta | None
    settles_after: timedelta | None
    retries: int | None
    timeout: timedelta
    find: Callable[..., str | None] | None = None
    reverse: Callable[..., str] | None = None

    @property
    def provider(self) -> str:
        """Two modules may declare one action's name. A key means something to only one of them."""
        return getattr(self.send, "__module__", None) or ""

    def lookup(self, find: F) -> F:
        """Declares `find(call, **request)`: the confirmation ID if it happened, else None."""
        self.find = find
        return find

    def undo(self, reverse: F) -> F:
        """Declares `reverse(call, confirmation_id)`, which returns the reversal's own ID."""
        self.reverse = reverse
        return reverse


_declared: dict[tuple[str, str], Action] = {}


def action(
    name: str,
    *,
    dedupes_for: Duration | None = None,
    settles_after: Duration | None = None,
    retries: int | None = None,
    timeout: Duration = 30,
) -> Callable[[Callable[..., str]], Action]:
    """Declares `send(call, **request)`, which makes the change and returns its confirmation ID."""
    check_name("An action's name", name, 60)
    if ":" in name:
        raise ValueError(f"An action's name can't hold a colon: {name!r}")

    def declare(send: Callable[..., str]) -> Action:
        declared = Action(
            name,
            send,
            dedupes_for=None if dedupes_for is None else span("dedupes_for", dedupes_for),
            settles_after=None if settles_after is None else span("settles_after", settles_after),
            retries=retries,
            timeout=span("timeout", timeout),
        )
        _declared[declared.provider, name] = declared
        return declared

    return declare


def declared_action(provider: str, name: str) -> Action | None:
    return _declared.get((provider, name))
