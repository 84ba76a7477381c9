"""From ISO 4217's minor units to Stripe's, which differ for a few currencies."""

from ledger.actions import Refused
from ledger.base.money import minor_digits

# Stripe counts every other currency in hundredths, even ISK and UGX, which have none.
_DIGITS = {
    0: "bif clp djf gnf jpy kmf krw mga pyg rwf vnd vuv xaf xof xpf",
    3: "bhd jod kwd omr tnd",
    None: "clf iqd lyd uyi uyw",  # Stripe names no unit for these, and a guess could overcharge
}
_UNUSUAL = {code: digits for digits, codes in _DIGITS.items() for code in codes.split()}


def stripe_amount(amount: int, currency: str) -> int:
    """Exactly the same sum of money, or Refused. It never rounds."""
    ours, theirs = minor_digits(currency), _UNUSUAL.get(currency.lower(), 2)
    if ours is None or theirs is None:
        raise Refused(f"Stripe can't charge in {currency.upper()}")
    if type(amount) is not int or amount <= 0:
        raise Refused("the amount must be a whole number above zero")
    step = 10 ** max(ours - min(theirs, 2), 0)  # Stripe takes nothing finer than a hundredth
    if amount % step:
        raise Refused(f"Stripe takes {currency.upper()} only in multiples of {step} minor units")
    return int(amount * 10**theirs // 10**ours)
