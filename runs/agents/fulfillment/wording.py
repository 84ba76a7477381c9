"""How an order reads: on the pages, and in the customer's mail."""

from ledger.actions import Wording, format_amount
from runs.agents.fulfillment.orders import Item
from runs.engine import Stage

PAYMENT = Wording(
    party="the customer",
    verb="charged",
    confirmed="captured",
    undo_noun="refund",
    undo_verb="refunded",
    undo_button="Refund it",
    undo_request="return {amount} to the customer",
)
RESERVATION = Wording(undo_button="Release the stock")


def _lines(items: list[Item]) -> list[str]:
    return [f"{item['quantity']} × {item['sku']}" for item in items]


def _first_items(items: list[Item], **_: object) -> str:
    more = f" and {len(items) - 10} more" if len(items) > 10 else ""
    return ", ".join(_lines(items[:10])) + more


STAGES = [
    Stage(
        "payment",
        "Paid",
        detail=lambda amount, currency, **_: format_amount(amount, currency),
        in_doubt="Nothing is reserved or sent.",
    ),
    Stage("reservation", "Reserved", detail=_first_items),
    Stage("notification", "Notified", detail=lambda email, **_: email),
]


def confirmation_mail(order: str, *, email: str, items: list[Item]) -> tuple[str, str, str]:
    listed = "".join(f"{line}\n" for line in _lines(items))
    text = f"Thank you. Your order {order} is paid, and these are reserved for you:\n\n{listed}"
    return email, f"Your order {order} is confirmed", text
