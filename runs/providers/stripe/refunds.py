"""Refunds all that is left of a payment. Stripe refunds no more than was paid, under any key."""

from collections.abc import Iterator

from ledger.actions import Call, InProgress, NotSent, Refused
from runs.providers.stripe.api import KEY_FIELD, Api, Object, Unreadable

FAILED = ("failed", "canceled")


def refund(api: Api, call: Call, payment_id: str) -> str:
    try:
        if found := find_refund(api, call, payment_id):
            return found
    except Unreadable as error:
        raise NotSent(str(error), retry_after=error.retry_after) from None
    reply = api.create("refunds", call, **{_kind(payment_id): payment_id})
    if reply.ok:
        return _outcome(reply.body)
    if reply.turned_away:
        raise reply.not_sent()
    # "Already refunded" is no refusal: another refund got in first, and the lookup will show it.
    if reply.rejected and reply.error.get("code") != "charge_already_refunded":
        raise Refused(reply.message)
    raise reply.in_doubt()


def find_refund(api: Api, call: Call, payment_id: str) -> str | None:
    """Ours, or the newest of the refunds by which someone else has returned the whole payment."""
    refunds = list(_refunds_of(api, payment_id))
    ours = [each for each in refunds if (each.get("metadata") or {}).get(KEY_FIELD) == call.key]
    standing = [each for each in refunds if each["status"] not in FAILED]
    if mine := next((each for each in ours if each in standing), None):
        return _outcome(mine)
    if standing:
        paid = api.read(f"{_kind(payment_id)}s/{payment_id}")["amount"]
        if sum(each["amount"] for each in standing) >= paid:
            waiting = [each for each in standing if each["status"] != "succeeded"]
            return _outcome((waiting or standing)[0])
    return _outcome(ours[0]) if ours else None


def _kind(payment_id: str) -> str:
    """An admin who records a payment may give its charge's ID instead of its intent's."""
    return "payment_intent" if payment_id.startswith("pi_") else "charge"


def _refunds_of(api: Api, payment_id: str) -> Iterator[Object]:
    """Newest first. Unlike a search, a list doesn't lag."""
    query: Object = {_kind(payment_id): payment_id, "limit": 100}
    while True:
        page = api.read("refunds", **query)
        yield from page["data"]
        if not page.get("has_more"):
            return
        query["starting_after"] = page["data"][-1]["id"]


def _outcome(refund: Object) -> str:
    if refund["status"] == "succeeded":
        return str(refund["id"])
    if refund["status"] in FAILED:
        why = refund.get("failure_reason") or refund["status"]
        raise Refused(f"{refund['id']} did not reach the customer: {why}")
    raise InProgress(f"{refund['id']} has the status {refund['status']}")
