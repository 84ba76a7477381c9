"""One key, one PaymentIntent: create it unconfirmed, save its ID, and only then confirm it.

After Refused the ledger moves to a new key and so a new intent. An intent is therefore never
reported refused until it is canceled, when no sender, however late, can have it paid.
"""

from ledger.actions import Call, InProgress, Mismatch, NotSent, Refused, RefusedForGood, Unavailable
from runs.providers.stripe.amounts import stripe_amount
from runs.providers.stripe.api import KEY_FIELD, Api, Object, Unreadable
from runs.providers.stripe.declines import Decline, decline_of

UNCONFIRMED = "requires_confirmation"
# The statuses that Stripe will not leave by itself, and why each is not a payment.
UNPAID = {
    UNCONFIRMED: "Stripe did not confirm it",
    "requires_payment_method": "the payment method was declined",
    "requires_action": "the customer would have to authenticate it",
    "requires_capture": "it was authorized but not captured",
}
USED_UP = "Stripe takes a payment method with no customer only once, so ask for another"


def pay(api: Api, call: Call) -> str:
    try:
        intent = _retrieve(api, call.reference) if call.reference else _create(api, call)
    except Unreadable as error:
        raise NotSent(str(error), retry_after=error.retry_after) from None
    return (
        _confirm(api, call, intent)
        if intent["status"] == UNCONFIRMED
        else _settle(api, call, intent)
    )


def find_payment(api: Api, call: Call) -> str | None:
    if not call.reference:
        return _search(api, call)
    intent = _retrieve(api, call.reference)
    return None if intent["status"] == UNCONFIRMED else _settle(api, call, intent)


def _retrieve(api: Api, intent_id: str) -> Object:
    return api.read(f"payment_intents/{intent_id}")


def _terms(request: Object) -> Object:
    currency = str(request.get("currency", "")).lower()
    return {"amount": stripe_amount(request.get("amount", 0), currency), "currency": currency}


def _create(api: Api, call: Call) -> Object:
    """The intent that the ledger has saved for this key, as it is now. No money moves."""
    if not call.request.get("payment_method"):
        raise RefusedForGood("Stripe needs a payment_method, and the order has none")
    reply = api.create(
        "payment_intents",
        call,
        **_terms(call.request),
        payment_method=call.request["payment_method"],
        customer=call.request.get("customer"),
        # Otherwise Stripe wants a return_url, and there is no browser here to send back.
        automatic_payment_methods={"enabled": True, "allow_redirects": "never"},
    )
    if reply.key_misused:
        raise Mismatch(f"Stripe has another payment under this key ({reply})")
    if not reply.ok:
        raise Refused(reply.message) if reply.rejected else reply.not_sent()
    saved = call.remember(reply.body["id"])
    # A replay shows the intent as it was when new, though it may have been paid since.
    return _retrieve(api, saved) if reply.replayed or saved != reply.body["id"] else reply.body


def _confirm(api: Api, call: Call, intent: Object) -> str:
    reply = api.post(
        f"payment_intents/{intent['id']}/confirm",
        f"{call.key}:confirm:{intent['id']}",
        off_session=True if call.request.get("customer") else None,
    )
    if reply.ok:
        return _settle(api, call, reply.body)
    if reply.turned_away:
        raise reply.not_sent()
    failed_for_good = reply.status >= 500 and reply.should_retry is False
    if reply.rejected or reply.replayed or failed_for_good:
        # Asking again would change nothing. Only the intent itself says whether it was paid.
        why = reply.message if reply.rejected else str(reply)
        return _settle(api, call, _retrieve(api, intent["id"]), Decline.of(reply.error, why))
    raise reply.in_doubt()


def _settle(api: Api, call: Call, intent: Object, heard: Decline | None = None) -> str:
    """Its ID if it is paid. One that is stuck unpaid is canceled, and only then Refused."""
    decline = decline_of(api, intent, heard)
    was_tried = intent["status"] not in (UNCONFIRMED, "canceled") or intent.get("latest_charge")
    why = str(decline) or UNPAID.get(intent["status"], "it was canceled at Stripe")
    if intent["status"] in UNPAID:
        # No key of ours: canceling twice is harmless, and a saved 500 would stop it for a day.
        reply = api.post(f"payment_intents/{intent['id']}/cancel")
        intent = reply.body if reply.ok else _retrieve(api, intent["id"])
        if intent["status"] in UNPAID:
            stuck = f"{intent['id']} is unpaid ({why}) but not yet canceled: {reply}"
            raise Unavailable(stuck, retry_after=reply.wait)
    if intent["status"] == "succeeded":
        return str(intent["id"])
    if intent["status"] == "canceled":
        why = f"{why} ({intent['id']})"
        if decline.is_final:
            raise RefusedForGood(f"{why}. Ask for another payment method")
        if was_tried and not call.request.get("customer"):
            raise RefusedForGood(f"{why}. {USED_UP}")
        raise Refused(why)
    if intent["status"] == "processing":
        raise InProgress(f"{intent['id']} is processing")
    raise RuntimeError(f"{intent['id']} has the unfamiliar status {intent['status']}")


def _search(api: Api, call: Call) -> str | None:
    """For a restored database that lost the ID. Search lags, so only a payment found counts."""
    query = f"metadata['{KEY_FIELD}']:'{call.key}'"
    for intent in api.read("payment_intents/search", query=query, limit=100)["data"]:
        if intent["status"] not in ("succeeded", "processing"):
            continue
        if any(intent[name] != value for name, value in _terms(call.request).items()):
            raise Mismatch(f"Stripe has {intent['id']} under this key, for another amount")
        return _settle(api, call, intent)
    return None
