"""What `run.shards` returns."""

from dataclasses import dataclass
from uuid import UUID


@dataclass(frozen=True)
class Totals:
    done: int
    rejected: int

    @classmethod
    def of(cls, run_id: UUID, step_name: str, done: int, rejected: int) -> "Totals":
        return cls(done, rejected)
