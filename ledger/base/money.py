"""Amounts are whole numbers of a currency's minor unit, as ISO 4217 defines it."""

from decimal import Decimal
from typing import Any

# From ISO 4217. Babel's digits are those of cash in daily use, which would misstate HUF by 100.
_DIGITS = {
    0: "BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF",
    3: "BHD IQD JOD KWD LYD OMR TND",
    4: "CLF UYW",
    None: "XAG XAU XBA XBB XBC XBD XDR XPD XPT XSU XTS XUA XXX",  # metals and units of account
}
_UNUSUAL = {code: digits for digits, codes in _DIGITS.items() for code in codes.split()}


def minor_digits(currency: str) -> int | None:
    """None if it is no currency that one can pay in."""
    import pycountry

    code = currency.upper()
    known = currency.isascii() and pycountry.currencies.get(alpha_3=code)
    return _UNUSUAL.get(code, 2) if known else None


def major_amount(request: dict[str, Any]) -> Decimal | None:
    """84.20 for a request with `amount` 8420 and `currency` usd; None for one that isn't money."""
    amount, currency = request.get("amount"), request.get("currency")
    if type(amount) is not int or not isinstance(currency, str) or abs(amount) >= 10**20:
        return None
    digits = minor_digits(currency)
    return None if digits is None else Decimal(amount).scaleb(-digits)


def shown_amount(request: dict[str, Any]) -> str:
    """Such as "$84.20", or "" for a request that isn't money."""
    from babel.numbers import format_currency

    amount = major_amount(request)
    if amount is None:
        return ""
    code = request["currency"].upper()
    pattern = "¤#,##0" + f".{'0' * (minor_digits(code) or 0)}".rstrip(".")
    shown = format_currency(amount, code, pattern, locale="en_US", currency_digits=False)
    return shown.replace(code, f"{code} ")
