"""The movements of a span of time, and what they add up to."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import cache
from typing import Any

from django.db.models import BigIntegerField, Count, ExpressionWrapper, F, Q, QuerySet, Sum
from django.utils import timezone
from typing_extensions import TypedDict

from ledger.actions import description_of
from ledger.base.money import Money
from ledger.models import UNSETTLED, Entry, Movement

# Sums are taken in two halves, so that no total can overflow the database's integers.
_HALF = 10**9


class MovementFacts(TypedDict):
    time: datetime
    action: str
    subject: str
    confirmation_id: str | None
    amount: Decimal | None
    currency: str | None
    kind: str
    id: int
    reverses: int | None
    entry: int
    by: str
    amount_unknown: bool


@dataclass(frozen=True)
class Total:
    money: Money
    count: int
    by_action: dict[str, Money]


@dataclass(frozen=True)
class Summary:
    totals: list[Total]
    # What the totals leave out: movements whose amount is unknown, and entries in doubt.
    unknown: int
    in_doubt: int

    @property
    def warnings(self) -> list[str]:
        left_out = [
            (self.unknown, "movement whose amount is", "movements whose amounts are", "unknown"),
            (self.in_doubt, "entry that is", "entries that are", "in doubt or being sent"),
        ]
        return [
            f"The totals leave out {count:,} {one if count == 1 else many} {why}."
            for count, one, many, why in left_out
            if count
        ]


def moves_money(action: str) -> bool:
    """Whether a movement of that action ought to have an amount."""
    if description_of("", action).amount is not None:
        return True
    # Asked for a match, PostgreSQL would scan in hope of an early one. The order needs the index.
    priced = Movement.objects.filter(amount__isnull=False, action__gte=action).order_by("action")
    return priced.values_list("action", flat=True).first() == action


def summarise(movements: QuerySet[Movement], entries: QuerySet[Entry]) -> Summary:
    high = ExpressionWrapper(F("amount") / _HALF, BigIntegerField())
    sums = movements.order_by().values_list("currency", "action")
    found = sums.annotate(high=Sum(high), low=Sum(F("amount") - high * _HALF), count=Count("pk"))
    units: dict[str, dict[str, int]] = defaultdict(dict)
    counts: dict[str, int] = defaultdict(int)
    for currency, action, top, low, count in sorted(found, key=lambda row: row[:2]):
        if currency:
            units[currency][action] = int(top) * _HALF + int(low)
        if currency or moves_money(action):
            counts[currency] += count
    totals = [
        Total(
            Money.total(sum(each.values()), currency),
            counts[currency],
            {action: Money.total(amount, currency) for action, amount in each.items()},
        )
        for currency, each in units.items()
    ]
    return Summary(totals, counts[""], _in_doubt(entries))


def _in_doubt(entries: QuerySet[Entry]) -> int:
    # A query each, on an index.
    kinds = [entries.filter(state__in=UNSETTLED), entries.filter(left_in_doubt__gt="")]
    found = {each.pk: each for kind in kinds for each in kind.select_related("undoes_movement")}
    is_money = cache(moves_money)
    return sum(bool(each.money) or is_money(each.base_action) for each in found.values())


def beyond(movements: QuerySet[Movement], last: Movement, *, later: bool) -> QuerySet[Movement]:
    """In order of time, from just past `last`. IDs are not in order of time."""
    past = "gt" if later else "lt"
    rest = Q(**{f"at__{past}": last.at}) | Q(**{f"pk__{past}": last.pk})
    return movements.filter(rest, **{f"at__{past}e": last.at})


def rows(movements: QuerySet[Movement]) -> Iterator[list[Any]]:
    """The oldest first, with no cursor left open while a slow reader takes its time."""
    yield list(MovementFacts.__annotations__)
    rest = movements = movements.order_by("at", "pk")
    while page := list(rest[:500]):
        yield from (list(each.values()) for each in facts(page))
        rest = beyond(movements, page[-1], later=True)


def of_unknown_amount(movements: list[Movement]) -> set[int]:
    is_money = cache(moves_money)
    return {each.pk for each in movements if each.amount is None and is_money(each.action)}


def facts(movements: list[Movement]) -> Iterator[MovementFacts]:
    unknown = of_unknown_amount(movements)
    for movement in movements:
        money = movement.money
        yield {
            "time": timezone.localtime(movement.at),
            "action": movement.action,
            "subject": movement.subject,
            "confirmation_id": movement.confirmation_id or None,
            "amount": money.amount if money else None,
            "currency": movement.currency or None,
            "kind": movement.kind,
            "id": movement.pk,
            "reverses": movement.reverses_id,
            "entry": movement.entry_id,
            "by": movement.by,
            "amount_unknown": movement.pk in unknown,
        }
