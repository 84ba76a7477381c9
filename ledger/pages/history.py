"""An entry's whole history, as one list in order of time."""

from dataclasses import dataclass
from datetime import datetime

from ledger.amendments import meaning
from ledger.base import values
from ledger.models import Amendment, Entry, Movement, State

_ANSWERS = {
    State.CONFIRMED: "Confirmed",
    State.REFUSED: "Refused",
    State.UNSENT: "Did not reach the provider",
    State.UNKNOWN: "No clear answer",
}


@dataclass(frozen=True)
class Moment:
    at: datetime
    what: str
    detail: str
    by: str


def history(entry: Entry) -> list[Moment]:
    moments = []
    for send in entry.sends.order_by("pk"):
        moments.append(Moment(send.started_at, "Sent", f"under the key {send.key}", send.sender))
        if send.ended_at:
            said = f"{send.detail} ({send.remark})" if send.remark else send.detail
            moments.append(Moment(send.ended_at, _ANSWERS[send.outcome], said, ""))
    for found in entry.findings.order_by("pk"):
        moments.append(Moment(found.at, found.get_kind_display(), found.detail, found.by))
    for undo in entry.movements.filter(kind=Movement.Kind.UNDONE, undo_entry__isnull=False):
        moments.append(Moment(undo.at, "Undone", undo.confirmation_id, ""))
    for amendment in entry.amendments.order_by("pk"):
        # 0.1.0 stored every meaning of "It happened" under that one name.
        kind = meaning("" if amendment.about else amendment.before["state"], amendment.kind)
        what = f"Amended: {kind.label[0].lower()}{kind.label[1:]}."
        moments.append(Moment(amendment.at, what, _account(amendment), amendment.by))
    return sorted(moments, key=lambda moment: moment.at)


def _account(amendment: Amendment) -> str:
    before, after = (
        f"{State(facts['state']).label.lower()} {facts['confirmation_id']}".rstrip()
        for facts in (amendment.before, amendment.after)
    )
    parts = [f"“{amendment.reason}”"]
    if amendment.about:
        parts.append(f"Said of {amendment.about}.")
    if amount := amendment.after.get("amount"):
        parts.append(f"For {amount}.")
    if before != after and amendment.kind != Amendment.Kind.ENTERED:
        parts.append(f"From {before} to {after}.")
    if amendment.before["key"] != amendment.after["key"]:
        parts.append("It has a new key.")
    if amendment.kind == Amendment.Kind.ACCEPT:
        accepted = values.decode(amendment.after["accepted_json"].rpartition("\n")[2])
        parts.append(f"It also meets {values.as_json(accepted)}.")
    if amendment.override:
        parts.append("Its sender may still have been alive.")
    return " ".join(parts)
