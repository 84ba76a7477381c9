"""Takes payment, reserves the stock and tells the customer: once each, and in that order."""

from runs.agents.fulfillment.actions import order_action, warm_up
from runs.agents.fulfillment.orders import Amount, Currency, Email, Items, OrderId, Reference
from runs.agents.fulfillment.wording import STAGES
from runs.engine import RunContext, agent


@agent(
    "fulfillment",
    title="Order {order_id}",
    noun="order",
    steps=3,
    stages=STAGES,
    warm_up=warm_up,
    threaded=True,
)
def fulfillment(
    run: RunContext,
    order_id: OrderId,
    amount: Amount,
    currency: Currency,
    email: Email,
    items: Items,
    payment_method: Reference | None = None,
    customer: Reference | None = None,
) -> dict[str, str]:
    """Charges for an order, reserves its items and notifies the customer."""
    # All three first: nobody is charged for an order that has no way to be finished.
    pay, reserve, notify = map(order_action, ("payment", "reservation", "notification"))
    payer = {"payment_method": payment_method, "customer": customer}
    payer = {name: value for name, value in payer.items() if value}

    paid = run.effect(pay, order_id, amount=amount, currency=currency, **payer)
    reserved = run.effect(reserve, order_id, items=items)
    notified = run.effect(notify, order_id, email=email, items=items)
    return {
        "payment": paid.confirmation_id,
        "reservation": reserved.confirmation_id,
        "notification": notified.confirmation_id,
    }
