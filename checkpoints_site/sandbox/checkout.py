"""The demo's checkout, as a shop would write its own: it asks, branches and refunds."""

from datetime import timedelta

from ledger.actions import Wording, format_amount
from runs.engine import RunContext, agent
from runs.providers import configured_action

NEEDS_APPROVAL_FROM = 100_000

CHARGE = Wording(
    party="the customer",
    verb="charged",
    undo_noun="refund",
    undo_verb="refunded",
    undo_button="Refund it",
)
charge = configured_action("charge", amount="amount", wording=CHARGE)
allocate = configured_action("allocation")


@agent("demo-checkout", title="Checkout {order_id}", noun="checkout", threaded=True)
def checkout(run: RunContext, order_id: str, amount: int, sku: str) -> str:
    """Has a large order approved, and refunds one whose stock is refused."""
    if amount >= NEEDS_APPROVAL_FROM:
        question = f"Accept this {format_amount(amount, 'usd')} order?"
        details = {"Order": order_id, "Item": sku}
        answer = run.ask("approve", question, details=details, timeout=timedelta(days=7))
        if not answer.approved:
            return "not approved"
    paid = run.effect(charge, order_id, amount=amount, currency="usd")
    stock = run.try_effect(allocate, order_id, items=[{"sku": sku, "quantity": 1}])
    if stock.refused:
        run.undo(paid)
        return f"refunded: {stock.refused}"
    return "reserved"
