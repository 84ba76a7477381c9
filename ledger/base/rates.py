"""A rate that calls must keep to."""

from dataclasses import dataclass
from datetime import timedelta

from ledger.base.clock import Duration, span
from ledger.base.values import check_name

LONGEST_PERIOD = timedelta(days=366)


@dataclass(frozen=True)
class Limit:
    """At most `count` calls in `per`, evenly spaced, among all that give this name on any host."""

    name: str
    count: int
    per: Duration = 1

    def __post_init__(self) -> None:
        check_name("A limit's name", self.name, 100)
        if type(self.count) is not int or not 1 <= self.count <= 10**9:
            raise ValueError(
                f"count must be a whole number from 1 to 1,000,000,000, not {self.count!r}"
            )
        if not timedelta() < span("per", self.per) <= LONGEST_PERIOD:
            raise ValueError(f"per must be above 0 and at most 366 days, not {self.per!r}")

    @property
    def seconds(self) -> float:
        return span("per", self.per).total_seconds()

    def __str__(self) -> str:
        calls = f"{self.count:,} call{'s' * (self.count != 1)}"
        periods: dict[float, str] = {
            1: "a second",
            60: "a minute",
            3600: "an hour",
            86_400: "a day",
        }
        period = periods.get(self.seconds, f"in {self.seconds:,.10g} s")
        return f"the limit {self.name!r} of {calls} {period}"
