"""A rate that calls must keep to."""

from dataclasses import dataclass

from ledger.base.clock import Duration


@dataclass(frozen=True)
class Limit:
    name: str
    count: int
    per: Duration = 1
