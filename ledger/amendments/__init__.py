"""An admin's edits. Each changes what the ledger believes, and none calls a provider.

This package is the only way in, so every edit has a reason, a version check and a record.
"""

from ledger.amendments.earlier import Earlier, amend_earlier, earlier_ones
from ledger.amendments.entries import (
    LEAD_TO_A_SEND,
    amend,
    available,
    enter,
    obstacle,
    sender_may_be_alive,
)
from ledger.amendments.record import Kind, NotAmended, amended, amending, label, meaning
from ledger.amendments.undos import (
    UNKNOWN_REQUEST,
    begin_undo,
    can_undo,
    next_undo,
    request_is_lost,
    undo_name,
)

__all__ = [
    "LEAD_TO_A_SEND",
    "UNKNOWN_REQUEST",
    "Earlier",
    "Kind",
    "NotAmended",
    "amend",
    "amend_earlier",
    "amended",
    "amending",
    "available",
    "begin_undo",
    "can_undo",
    "earlier_ones",
    "enter",
    "label",
    "meaning",
    "next_undo",
    "obstacle",
    "request_is_lost",
    "sender_may_be_alive",
    "undo_name",
]
