from ledger.models.audit import AuditEvent
from ledger.models.entry import (
    ANY_REQUEST,
    DID_NOT_HAPPEN,
    MAY_STAND,
    SAME_AMOUNT,
    UNSETTLED,
    Entry,
    State,
)
from ledger.models.history import Amendment, Finding, Send
from ledger.models.hold import Hold
from ledger.models.installation import Installation
from ledger.models.movement import Movement
from ledger.models.submission import Submission

__all__ = [
    "ANY_REQUEST",
    "DID_NOT_HAPPEN",
    "MAY_STAND",
    "SAME_AMOUNT",
    "UNSETTLED",
    "Amendment",
    "AuditEvent",
    "Entry",
    "Finding",
    "Hold",
    "Installation",
    "Movement",
    "Send",
    "State",
    "Submission",
]
