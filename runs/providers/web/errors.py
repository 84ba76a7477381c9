"""Why a page was not read. Each message is one clause, to be set into a sentence."""

from ledger.actions import Unavailable


class Gone(Exception):
    """Retrying cannot help."""


class Down(Exception):
    """A later attempt may succeed."""


class Busy(Down, Unavailable):
    """The server has said when to come back, so the step that raises this waits until then."""


class NotAllowed(Exception):
    """The address is not public, and nothing allows it."""
