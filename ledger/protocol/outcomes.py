"""What the protocol needs from whoever sends, and the ways it can end short of a confirmation."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import timedelta
from typing import Protocol

from ledger.base.reasons import Reason
from ledger.models import Entry

# A call may overrun its own deadline by this much before its process is killed.
GRACE = timedelta(seconds=2)
SOON = timedelta(seconds=0.5)


class Sender(Protocol):
    """Every transaction locks the sender first and the entry second, so none can deadlock."""

    name: str
    process: str
    # How long it may live on past a call's deadline, if it shares its process.
    lingers: timedelta
    # It goes on after a sure refusal of its own send, where another would stop.
    takes_refusals: bool

    def lock(self) -> bool:
        """Holds the right to write until the transaction ends. False if it has been lost."""

    def wait_for_a_place(self) -> None:
        """Runs before an intent is committed, with nothing locked. Raising calls the send off."""

    def intend(self, entry: Entry) -> None:
        """Runs in the transaction that makes `entry` pending. Raising calls the send off."""

    def confirmed(self, entry: Entry) -> None:
        """Runs in the transaction that records or takes a confirmation, under the entry's lock."""

    def has_taken(self, entry: Entry) -> bool:
        """Whether `confirmed` has already been committed for this very confirmation."""

    def refused(self, entry: Entry, why: str) -> None:
        """If it takes refusals: as `confirmed`, for a sure refusal."""

    def has_taken_a_refusal(self) -> bool:
        """Whether `refused` has been committed."""

    def met_the_refusal(self, entry: Entry) -> bool:
        """Whether the refusal was met by this run, or by another that may still go on."""

    def calling(self, limit: timedelta) -> AbstractContextManager[None]:
        """Surrounds a call to the provider, which must not outlast `limit`."""

    def alive(self) -> None:
        """Tells its supervisor that it is waiting for the database, and is not stuck."""


@dataclass
class Outcome:
    reason: Reason
    sentence: str


@dataclass
class Wait(Outcome):
    """Nothing failed, and time will tell."""

    delay: timedelta


class Lingering(Wait):
    """A sender has overrun and lost its run, and may still answer until it is killed."""


@dataclass
class Held(Outcome):
    """A person has stopped the sending of this action for now."""

    action: str


@dataclass
class Unfinished(Outcome):
    """This try failed, and another is safe."""

    error: BaseException | None = None


class Declined(Outcome):
    """The provider refused. Unless that is final, or the sender takes it, Resume sends it again."""


class Blocked(Outcome):
    """Going on would be a guess. The sentence names the way out."""
