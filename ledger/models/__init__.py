from ledger.models.audit import AuditEvent
from ledger.models.entry import ANY_REQUEST, DID_NOT_HAPPEN, MAY_STAND, UNSETTLED, Entry, State
from ledger.models.history import Amendment, Finding, Send
from ledger.models.hold import Hold
from ledger.models.installation import Installation

__all__ = [
    "ANY_REQUEST",
    "DID_NOT_HAPPEN",
    "MAY_STAND",
    "UNSETTLED",
    "Amendment",
    "AuditEvent",
    "Entry",
    "Finding",
    "Hold",
    "Installation",
    "Send",
    "State",
]
