"""An entry as 0.1.0 left it. Each row is a named tuple of the columns that are listed here."""

from dataclasses import dataclass, field
from typing import Any

COLUMNS = {
    "Entry": "id action subject provider state version request_json key confirmation_id "
    "confirmed_at left_standing undoes_id changed_at",
    "Send": "id entry_id key sender started_at ended_at outcome detail",
    "Finding": "id entry_id key kind detail by at",
    "Amendment": "id entry_id kind by before after at",
}


@dataclass
class History:
    """Each list is in the order in which its rows were written."""

    entry: Any
    sends: list[Any] = field(default_factory=list)
    findings: list[Any] = field(default_factory=list)
    amendments: list[Any] = field(default_factory=list)
    undos: list["History"] = field(default_factory=list)
