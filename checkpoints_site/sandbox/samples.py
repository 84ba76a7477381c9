"""The demo's data, and the faults that the sandbox stages in it."""

import csv
import html
import random
from pathlib import Path
from typing import Any

CUSTOMERS = 50_000
FIRST_ORDER = 1040
REFUSED_ORDER = "1042"  # its first reservation is refused
DECLINED_ORDER = 1041  # its card is declined for good, so its input must be corrected
EXPIRED_CARD = "pm_expired"
MISTYPED_ORDER = 1043  # it is paid, and the mail server refuses its address
MISTYPED_DOMAIN = "exmaple.example.com"
UNANSWERED_ORDER = "1044"  # it is charged, and the answer is dropped
UNANSWERED_MAIL = 1045  # its mail is taken, and the answer is dropped
FIRST_CHECKOUT = 7001
SOLD_OUT = "VASE-9"  # every reservation of it is refused
# One waits for approval, and the other is refunded.
CHECKOUTS = ({"amount": 120_000, "sku": "SOFA-2"}, {"amount": 5900, "sku": SOLD_OUT})
OUTAGE_RECORD = 31_240
OUTAGE_DOMAIN = "harbour.example.net"
OUTAGE_CALLS = 3  # just long enough to spend the night's tries

QUESTION = "When does the finally clause of a try statement run?"
# Of the Python language reference, which the standard library carries.
TOPICS = (
    *("exceptions", "try", "raise", "with", "context-managers", "return"),
    *("break", "continue", "for", "while", "yield", "assert"),
)

# Ranges set aside for fiction.
_PHONES = [
    ("US", "(202) 555-01{:02}"),
    ("United States", "415-555-01{:02}"),
    ("Canada", "+1 613 555 01{:02}"),
    ("UK", "020 7946 00{:02}"),
    ("Australia", "(02) 5550 00{:02}"),
    ("FR", "01 99 00 00 {:02}"),
    ("Germany", "030 23125 0{:02}"),
]
_DOMAINS = ["example.com", "example.org", "mail.example.net", "closed.example.com"]


def page(topic: str) -> str:
    from pydoc_data.topics import topics

    title, _underline, text = topics[topic].split("\n", 2)
    paragraphs = "".join(f"<p>{html.escape(part)}</p>" for part in text.split("\n\n"))
    return f"<!doctype html><title>{html.escape(title)}</title><main>{paragraphs}</main>"


def order(number: int) -> dict[str, Any]:
    quantity = number % 3 + 1
    domain = MISTYPED_DOMAIN if number == MISTYPED_ORDER else "example.com"
    return {
        "order_id": str(number),
        "amount": 4210 * quantity,
        "currency": "eur" if number % 4 == 1 else "usd",
        "email": f"customer{number}@{domain}",
        "items": [{"sku": f"LAMP-{number % 7}", "quantity": quantity}],
        **({"payment_method": EXPIRED_CARD} if number == DECLINED_ORDER else {}),
    }


def write_customers(path: Path) -> None:
    chance = random.Random(0)
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "email", "phone", "country"])
        for number in range(1, CUSTOMERS + 1):
            country, phone = chance.choice(_PHONES)
            domain = OUTAGE_DOMAIN if number == OUTAGE_RECORD else chance.choice(_DOMAINS)
            email = f"customer{number}{'.' if number % 3217 == 0 else '@'}{domain}"
            writer.writerow([f"{number:06}", email, phone.format(chance.randrange(100)), country])
