"""Sets what `checkpoints statement` prints against the provider's sum in each currency."""

import csv
from collections import defaultdict
from decimal import Decimal
from io import StringIO

from django.core.management import call_command

from tests.chaos.providers import REFUND
from tests.chaos.work import DIGITS


def statement(provider):
    theirs, rows, totals = _sums(provider), StringIO(), StringIO()
    if len(theirs) < len(DIGITS):
        yield f"The provider took only {sorted(theirs)}."
    call_command("statement", stdout=rows, stderr=totals)
    said = totals.getvalue().splitlines()  # with a warning, if the totals leave anything out
    if sorted(said) != sorted(f"Total: {amount} {currency}" for currency, amount in theirs.items()):
        yield f"The statement says {said}, and the provider has {_in_words(theirs)}."
    ours = defaultdict(Decimal)
    for row in csv.DictReader(rows.getvalue().splitlines()):
        if row["amount"]:
            ours[row["currency"]] += Decimal(row["amount"])
    if ours != theirs:
        yield f"The statement's rows sum to {_in_words(ours)}, not {_in_words(theirs)}."


def summary(provider):
    return f"The provider holds {_in_words(_sums(provider))}."


def _sums(provider):
    sums = defaultdict(Decimal)
    for each in provider.effects:
        if sign := {"payment": 1, REFUND: -1}.get(each["action"]):
            amount, currency = each["request"]["amount"], each["request"]["currency"]
            sums[currency.upper()] += Decimal(sign * amount).scaleb(-DIGITS[currency])
    return sums


def _in_words(sums):
    return ", ".join(f"{amount} {currency}" for currency, amount in sorted(sums.items()))
