"""Adds what can be known offline about a record's email addresses, phones and countries."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from importlib import import_module
from typing import Any

from runs.agents.enrichment.columns import ADDED_FIELDS, country_headers, find_columns, unused
from runs.agents.enrichment.countries import find_country
from runs.agents.enrichment.phones import phone_facts

# No address or number is longer, and the limit bounds the memory that the caches hold.
_LONGEST_VALUE = 254


def enricher(
    columns: Sequence[str], meanings: Mapping[str, str] | None = None
) -> Callable[[Mapping[str, Any]], dict[str, Any]]:
    """A function that returns a record with the added fields after its own.

    Fields that an earlier run added are worked out afresh where they are. Nothing else changes.
    """
    found = find_columns(columns, meanings or {})
    names = [name for column in found for name in column.adds]
    refreshed = {name for column in found if column.again for name in column.adds}
    countries = {column.header: country_headers(column, found) for column in found}

    def enrich(record: Mapping[str, Any]) -> dict[str, Any]:
        facts: list[object] = []
        for header, kind, _, adds, again in found:
            value = record.get(header)
            if kind == "email":
                facts += _email_facts(_text(value))
            elif kind == "phone":
                facts += phone_facts(_text(value), _region(record, countries[header]))
            elif again and _is_their_own(pair := tuple(map(record.get, adds))):
                facts += pair
            else:
                facts += find_country(value) or (None, None)
        enriched = dict(record)
        for name, fact in zip(names, facts, strict=True):
            # A JSON Lines record can hold a key that was not among the columns.
            if name in enriched and name not in refreshed:
                name = unused(name, [*enriched, *names])
            enriched[name] = fact
        return enriched

    return enrich


def check_email(address: str) -> dict[str, Any]:
    """Says whether an email address is well formed, and gives its domain."""
    return dict(zip(ADDED_FIELDS["email"], _email_facts(_text(address)), strict=True))


def check_phone(number: str, country: str = "") -> dict[str, Any]:
    """Gives a phone number's international form, line type and time zone, or nulls."""
    facts = phone_facts(_text(number), _region({"country": country}, ["country"]))
    return dict(zip(ADDED_FIELDS["phone"], facts, strict=True))


def check_country(country: str) -> dict[str, Any]:
    """Gives a country's ISO code and name, from a code or a name, or nulls."""
    return dict(zip(ADDED_FIELDS["country"], find_country(country) or (None, None), strict=True))


def planned(columns: Sequence[str], meanings: Mapping[str, str]) -> dict[str, str]:
    """What `enricher` does with each column that it recognises."""
    return {
        header: f"Read as {kind}; {'refreshes' if again else 'adds'} {', '.join(adds)}"
        for header, kind, _, adds, again in find_columns(columns, meanings)
    }


def _is_their_own(code_and_name: tuple[object, ...]) -> bool:
    """A shop's own table may have country_iso and country_name, with values that no run wrote."""
    return any(code_and_name) and find_country(code_and_name[0]) != code_and_name


def _region(record: Mapping[str, Any], headers: Sequence[str]) -> str | None:
    """The country these columns agree on."""
    codes = {country.iso for header in headers if (country := find_country(record.get(header)))}
    return codes.pop() if len(codes) == 1 else None


def _text(value: object) -> str:
    # Spreadsheets and JSON turn a phone number into 2025550123 or 2025550123.0.
    if isinstance(value, int | float) and 0 < value < 1e15 and value == int(value):
        return str(int(value))
    if isinstance(value, str) and len(text := value.strip()) <= _LONGEST_VALUE:
        return text
    return ""


@lru_cache(maxsize=8192)
def _email_facts(address: str) -> tuple[bool, str | None]:
    from email_validator import validate_email

    try:
        return True, validate_email(address, check_deliverability=False).domain
    except ValueError:
        return False, None


def warm_up() -> None:
    """Loads now what the first record would."""
    for module in ("email_validator", "phonenumbers.timezone", "pycountry"):
        import_module(module)
