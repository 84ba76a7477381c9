"""Amounts are whole numbers of a currency's minor unit, as ISO 4217 defines it."""

from dataclasses import dataclass
from decimal import Decimal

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


@dataclass(frozen=True)
class Money:
    amount: Decimal  # in major units
    currency: str  # in capitals

    @classmethod
    def of(cls, amount: object, currency: object) -> "Money | None":
        """An int is in minor units and a Decimal in major ones. None if these are not money."""
        if not isinstance(currency, str) or (digits := minor_digits(currency)) is None:
            return None
        if type(amount) is int and abs(amount) < 10**18:
            return cls(Decimal(amount).scaleb(-digits), currency.upper())
        if isinstance(amount, Decimal) and amount.is_finite() and abs(amount) < 10**14:
            whole = amount.quantize(Decimal(1).scaleb(-digits))
            # A part of a minor unit is never rounded into an amount that was not sent.
            return cls(whole, currency.upper()) if whole == amount else None
        return None

    @classmethod
    def total(cls, minor_units: int, currency: str) -> "Money":
        """A sum, which may be larger than any one amount."""
        return cls(Decimal(minor_units).scaleb(-(minor_digits(currency) or 0)), currency)

    @property
    def minor_units(self) -> int:
        return int(self.amount.scaleb(minor_digits(self.currency) or 0))

    def __abs__(self) -> "Money":
        return Money(abs(self.amount), self.currency)

    def __str__(self) -> str:
        from babel.numbers import format_currency

        pattern = "¤#,##0" + f".{'0' * (minor_digits(self.currency) or 0)}".rstrip(".")
        shown = format_currency(
            self.amount, self.currency, pattern, locale="en_US", currency_digits=False
        )
        return shown.replace(self.currency, f"{self.currency} ")


def format_amount(amount: int | Decimal, currency: str) -> str:
    """Such as "$84.20" for 8420 and usd; or "" if these are not money."""
    return str(Money.of(amount, currency) or "")
