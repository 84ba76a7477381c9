"""What was asked for under each key of an effect. 0.1.0 stored only the last request."""

import json
from functools import cache
from typing import NamedTuple

from .rows import History

_METALS_AND_UNITS = "XAG XAU XBA XBB XBC XBD XDR XPD XPT XSU XTS XUA XXX".split()


class Terms(NamedTuple):
    provider: str  # "" for an effect that was done outside
    request_json: str  # "" if it is not known


def terms_by_key(history: History) -> dict[str, Terms]:
    """Only the keys whose request the ledger proves."""
    entry = history.entry
    known = {entry.key: Terms(entry.provider, entry.request_json)}
    # An undo copied the request that its entry had as the undo began.
    begun = [each for each in history.amendments if each.kind == "undo"]
    for amendment, undo in zip(begun, history.undos):
        request = json.loads(undo.entry.request_json)["request"]
        request_json = json.dumps(request, ensure_ascii=False, separators=(",", ":"))
        known.setdefault(amendment.before["key"], Terms(undo.entry.provider, request_json))
    # "Do it again" kept the request, and a run that asked for another took yet another key.
    shared: dict[str, list[str]] = {}
    for each in history.amendments:
        if each.kind == "again":
            shared[each.after["key"]] = shared.setdefault(each.before["key"], [each.before["key"]])
            shared[each.after["key"]].append(each.after["key"])
    for key, keys in shared.items():
        if terms := next((known[each] for each in keys if each in known), None):
            known.setdefault(key, terms)
    for each in history.amendments:
        if each.kind == "entered":
            key = each.after["key"]
            given = key in known and each.after["accepted_json"] != "*"
            outside = Terms("", known[key].request_json if given else "")
            known |= dict.fromkeys(shared.get(key, [key]), outside)
    return known


def money_in(request_json: str) -> tuple[int | None, str]:
    """By 0.1.0's rule: an int `amount`, in the minor units of `currency`."""
    request = json.loads(request_json or "{}")
    amount, currency = request.get("amount"), request.get("currency")
    if type(amount) is int and abs(amount) < 10**18 and isinstance(currency, str):
        if _is_currency(currency):
            return amount, currency.upper()
    return None, ""


@cache
def _is_currency(code: str) -> bool:
    import pycountry

    known = code.isascii() and pycountry.currencies.get(alpha_3=code.upper())
    return bool(known) and code.upper() not in _METALS_AND_UNITS
