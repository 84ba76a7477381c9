"""Why Stripe declined a payment, and what it advises."""

from contextlib import suppress
from dataclasses import dataclass

from runs.providers.stripe.api import Api, Object, Unreadable

FINAL_ADVICE = ("do_not_try_again", "confirm_card_data")
# Trying the same card again can't help with these, and card networks may fine for it.
FINAL_CODES = {
    "authentication_required",
    "do_not_try_again",
    "expired_card",
    "fraudulent",
    "highest_risk_level",
    "incorrect_number",
    "invalid_account",
    "invalid_number",
    "lost_card",
    "merchant_blacklist",
    "pickup_card",
    "restricted_card",
    "revocation_of_all_authorizations",
    "revocation_of_authorization",
    "stolen_card",
    "stop_payment_order",
    "transaction_not_allowed",
}


@dataclass(frozen=True)
class Decline:
    message: str = ""
    code: str = ""
    advice: str = ""

    @classmethod
    def of(cls, error: Object, message: str = "") -> "Decline":
        code = error.get("decline_code") or (
            error.get("type") == "card_error" and error.get("code")
        )
        return cls(
            message or error.get("message") or "", code or "", error.get("advice_code") or ""
        )

    @property
    def is_final(self) -> bool:
        return self.advice in FINAL_ADVICE or self.code in FINAL_CODES

    def __str__(self) -> str:
        code = self.code and f"Stripe's code is {self.code}"
        whose = "its" if code else "Stripe's"
        advice = self.advice and f"{whose} advice is {self.advice}"
        codes = ", and ".join(filter(None, [code, advice]))
        return ". ".join(filter(None, [self.message.rstrip("."), codes])) if codes else self.message


def decline_of(api: Api, intent: Object, heard: Decline | None) -> Decline:
    """Canceling an intent clears its error. If that was never recorded, its charge still has it."""
    if heard and (heard.code or heard.advice):
        return heard
    if error := intent.get("last_payment_error"):
        return Decline.of(error)
    if intent["status"] == "canceled" and isinstance(intent.get("latest_charge"), str):
        with suppress(Unreadable):  # a restricted key may not read charges
            charge = api.read(f"charges/{intent['latest_charge']}")
            outcome = charge.get("outcome") or {}
            return Decline(
                charge.get("failure_message") or "",
                outcome.get("reason") or charge.get("failure_code") or "",
                outcome.get("advice_code") or "",
            )
    return heard or Decline()
