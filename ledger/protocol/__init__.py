"""Sending and settling: an effect happens once, or a person is asked.

See docs/explanation/exactly-once.md.
"""

from ledger.protocol.answers import sender_died, sender_lost
from ledger.protocol.effect import Effect, may_resend, still_wanted
from ledger.protocol.outcomes import Blocked, Declined, Held, Outcome, Unfinished, Wait
from ledger.protocol.settling import being_sent, inquire

__all__ = [
    "Blocked",
    "Declined",
    "Effect",
    "Held",
    "Outcome",
    "Unfinished",
    "Wait",
    "being_sent",
    "inquire",
    "may_resend",
    "sender_died",
    "sender_lost",
    "still_wanted",
]
