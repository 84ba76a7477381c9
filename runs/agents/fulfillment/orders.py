"""What an order may hold. Anything else is refused before a run exists, so nothing is sent."""

from typing import Annotated

from pydantic import AfterValidator, ConfigDict, Field, with_config
from typing_extensions import TypedDict

from ledger.actions import minor_digits


def _identifier(text: str) -> str:
    # "1042 " and "1042" would be two subjects in the ledger, and so two charges.
    if text != text.strip() or not text.isprintable():
        raise ValueError("must have no space around it and no control characters")
    return text


def _currency(code: str) -> str:
    if minor_digits(code) is None:
        raise ValueError(f"{code[:20]!r} is not an ISO 4217 currency code, such as usd")
    return code.lower()


def _email(address: str) -> str:
    from email_validator import validate_email

    validate_email(address, check_deliverability=False, test_environment=True)
    return address


OrderId = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_identifier)]
Reference = Annotated[str, Field(pattern=r"^[!-~]{1,255}$")]  # an ID at the payment provider
Amount = Annotated[int, Field(gt=0, lt=10**15, description="In minor units: 8420 is $84.20.")]
Currency = Annotated[str, Field(examples=["usd"]), AfterValidator(_currency)]
Email = Annotated[str, Field(max_length=254), AfterValidator(_email)]


@with_config(ConfigDict(extra="forbid"))
class Item(TypedDict):
    sku: Annotated[str, Field(pattern=r"\S", max_length=200)]
    quantity: Annotated[int, Field(gt=0, lt=10**9)]


Items = Annotated[
    list[Item], Field(min_length=1, max_length=1000, examples=[[{"sku": "LAMP-1", "quantity": 2}]])
]


def load_checks() -> None:
    """These checks load their libraries and tables on first use."""
    _currency("usd")
    _email("customer@example.com")
