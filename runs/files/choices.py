"""What a person has said about how a file is to be read."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Self

# The meaning that any column may be given: the agent is to make nothing of it.
LEAVE_ALONE = "none"
NO_HEADER = 0
LAST_HEADER_ROW = 1_000


@dataclass(frozen=True)
class Choices:
    """Whatever is left empty is worked out from the file."""

    sheet: str = ""
    # The row or line that names the columns, counted from 1 as an editor does, or NO_HEADER.
    header_row: int | None = None
    # From a column's name to one of the agent's `meanings`, or to LEAVE_ALONE.
    columns: Mapping[str, str] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return self != Choices()

    def __str__(self) -> str:
        parts = [f"the sheet “{self.sheet}”"] if self.sheet else []
        if self.header_row is not None:
            parts.append(f"the header in row {self.header_row}" if self.header_row else "no header")
        parts += [
            f"“{name}” left alone" if meaning == LEAVE_ALONE else f"“{name}” as {meaning}"
            for name, meaning in self.columns.items()
        ]
        return ", ".join(parts) or "no choices"

    def stored(self) -> str:
        """Equal choices give equal text, and none give ""."""
        return json.dumps(asdict(self), sort_keys=True) if self else ""

    @classmethod
    def from_stored(cls, text: str) -> Self:
        return cls(**json.loads(text or "{}"))
