"""A parent, and children that take turns, share a `Limit`, call in parallel and sometimes fail."""

from functools import partial
from urllib.request import urlopen

from django.conf import settings

from runs.engine import Limit, agent
from runs.providers.http import http_action
from tests.support.shop import write

CALLS_A_SECOND, CONCURRENCY, CHILDREN = 6, 3, 8
LIMIT = Limit("billing", CALLS_A_SECOND)
# As the provider's record names them. Nothing else calls these.
LIMITED = ("invoice", "invoice?", "tax", "postage")

_payment = settings.CHECKPOINTS_PROVIDERS["payment"]
_provider = _payment["url"].removesuffix("/payment")
invoice = http_action("invoice", {**_payment, "url": f"{_provider}/invoice"}, limit=LIMIT)


@agent("billing", title="Billing {month}", threaded=True, on_end="shop-ended")
def billing(run, month: str, customers: list[str], patient: bool):
    inputs = [
        {"bill": f"{month}-{number}", "customer": customer, "fails": number == 1}
        for number, customer in enumerate(customers)
    ]
    ends = run.children(
        "bills", "bill", inputs, key="{bill}", concurrency=CONCURRENCY, wait_for_stopped=patient
    )
    run.transaction("close", write, str(run.id), "closed")
    return [[end.key, end.state, end.result] for end in ends]


@agent("bill", title="Bill {bill}", threaded=True, on_end="shop-ended", one_at_a_time="{customer}")
def bill_one(run, bill: str, customer: str, fails: bool):
    if fails:
        run.halt("check", "A person must look first")
    run.transaction("open", write, str(run.id), "opened")
    run.parallel({name: partial(quote, name) for name in ("tax", "postage")}, limit=LIMIT)
    run.sleep("think", 0.1)
    sent = run.effect(invoice, bill)
    run.transaction("close", write, str(run.id), "closed")
    return sent.confirmation_id


def quote(name):
    with urlopen(f"{_provider}/pages/{name}", timeout=_payment["timeout"]) as answer:
        return answer.read().decode()
