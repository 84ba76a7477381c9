"""What an action says of itself for people: where its amount is, and what it is called."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

from ledger.base.money import Money
from ledger.base.values import check_name

# A key of the request, or a function of the request.
Finder = str | Callable[[dict[str, Any]], Any]


@dataclass(frozen=True, kw_only=True)
class Wording:
    """The words for an effect and its undo, with plain defaults. See docs/reference/wording.md."""

    noun: str = ""
    party: str = ""
    verb: str = ""
    confirmed: str = ""
    undo_noun: str = ""
    undo_verb: str = ""
    undo_button: str = ""
    undo_request: str = ""

    def __post_init__(self) -> None:
        for field in fields(self):
            if (words := getattr(self, field.name)) != "":
                check_name(f"Wording's {field.name}", words, 80)
        if (self.verb or self.undo_verb) and not self.party:
            raise ValueError('A verb needs a party to say it of, such as party="the customer"')


@dataclass(frozen=True)
class Description:
    amount: Finder | None = None
    currency: Finder | None = None
    wording: Wording = Wording()
    resendable: bool | None = None

    def noun(self, action: str, *, of_undo: bool = False) -> str:
        noun = self.wording.noun or action
        return (self.wording.undo_noun or f"{noun} undo") if of_undo else noun

    def money(self, request: dict[str, Any]) -> Money | None:
        try:
            amount = _find(self.amount or "amount", request)
            currency = _find(self.currency or "currency", request)
        except Exception:  # an old request may not fit, and its page must still open
            return None
        # Only an author who names the amount has been told that a Decimal means major units.
        return Money.of(amount, currency) if self.amount or type(amount) is int else None


# For an action whose declaration this process lacks, or can't tell from another's.
UNKNOWN = Description(amount=lambda request: None)


def _find(finder: Finder, request: dict[str, Any]) -> Any:
    return request.get(finder) if isinstance(finder, str) else finder(request)
