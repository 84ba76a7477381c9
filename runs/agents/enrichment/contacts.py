"""Adds what can be known offline about a record's email addresses, phones and countries."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from importlib import import_module
from itertools import count
from typing import Any, NamedTuple

from runs.agents.enrichment.countries import find_country

_ADDED_FIELDS = {
    "email": ("valid", "domain"),
    "phone": ("e164", "type", "time_zone"),
    "country": ("iso", "name"),
}

# A header is an optional owner ("billing"), one of these, and an optional label ("home", "2").
_NOUNS = {
    "email": r"(e_?mail|^mail)(_?(address|addr))?|email_id",
    "phone": r"((tele|cell_?|mobile_?|home|work)?phone|mobile|^cell|tel)(_?(number|num|no|nr))?"
    r"|(contact|cell|whats_?app)_(number|no)|msisdn",
    "country": r"(iso_?)?country(_?(code|name|region|iso|alpha))*(_or_region|_of_[a-z]+)?",
}
_LABELS = r"(_?\d|_(home|work|office|business|personal|mobile|primary|secondary|other|value))*"
# An owner with one of these words makes the column a flag or a count: "has_email".
_NOT_AN_OWNER = re.compile(
    r"(^|_)(is|has|can|no|not|by|via|on|per|use|send|sent|notify|allows?|accepts?|opt(ed)?_?(in|out)"
    r"|consent|(un)?subscribed?|show|hide|num|number|count|total|date|days)(_|$)"
)
_DIALLING_CODE = re.compile(r"(phone|mobile|tel|dial+(ing)?|calling)_country_?code")
_NOT_WHERE_THEY_LIVE = re.compile(r"birth|origin|citizenship|nationality|passport")

# No address or number is longer, and the limit bounds the memory that the caches hold.
_LONGEST_VALUE = 254


class NothingToEnrich(ValueError):
    """No column holds an email address, a phone number or a country."""


class _Column(NamedTuple):
    header: str
    kind: str
    owner: str


def enricher(columns: Sequence[str]) -> Callable[[Mapping[str, Any]], dict[str, Any]]:
    """A function that returns a record unchanged, with the added fields after its own."""
    added = _added_names(columns)
    found, names = list(added), [name for each in added.values() for name in each]
    country_headers = {column: _country_headers(column, found) for column in found}

    def enrich(record: Mapping[str, Any]) -> dict[str, Any]:
        facts: list[object] = []
        for column in found:
            value = record.get(column.header)
            if column.kind == "email":
                facts += _email_facts(_text(value))
            elif column.kind == "phone":
                facts += _phone_facts(_text(value), _region(record, country_headers[column]))
            else:
                facts += find_country(value) or (None, None)
        enriched = dict(record)
        for name, fact in zip(names, facts, strict=True):
            # A JSON Lines record can hold a key that was not among the columns.
            enriched[_unused(name, [*enriched, *names]) if name in enriched else name] = fact
        return enriched

    return enrich


def check_email(address: str) -> dict[str, Any]:
    """Says whether an email address is well formed, and gives its domain."""
    return dict(zip(_ADDED_FIELDS["email"], _email_facts(_text(address)), strict=True))


def check_phone(number: str, country: str = "") -> dict[str, Any]:
    """Gives a phone number's international form, line type and time zone, or nulls."""
    facts = _phone_facts(_text(number), _region({"country": country}, ["country"]))
    return dict(zip(_ADDED_FIELDS["phone"], facts, strict=True))


def check_country(country: str) -> dict[str, Any]:
    """Gives a country's ISO code and name, from a code or a name, or nulls."""
    return dict(zip(_ADDED_FIELDS["country"], find_country(country) or (None, None), strict=True))


def planned(columns: Sequence[str]) -> dict[str, str]:
    """What `enricher` does with each column that it recognises."""
    return {
        column.header: f"Read as {column.kind}; adds {', '.join(names)}"
        for column, names in _added_names(columns).items()
    }


def _added_names(columns: Sequence[str]) -> dict[_Column, list[str]]:
    found = [column for header in dict.fromkeys(columns) if (column := _recognise(header))]
    if not found:
        seen = ", ".join(f'"{header}"' for header in columns) or "none"
        raise NothingToEnrich(f"no email, phone or country column (columns seen: {seen})")
    added: dict[_Column, list[str]] = {column: [] for column in found}
    taken = list(columns)
    for column in found:
        for field in _ADDED_FIELDS[column.kind]:
            taken.append(_unused(f"{_snake_case(column.header)}_{field}", taken))
            added[column].append(taken[-1])
    return added


def _snake_case(header: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header)
    return "_".join(re.findall(r"[^\W_]+", spaced.lower()))


def _recognise(header: str) -> _Column | None:
    name = _snake_case(header)
    if len(name) > _LONGEST_VALUE or _DIALLING_CODE.search(name):
        return None
    for kind, noun in _NOUNS.items():
        if match := re.fullmatch(rf"(?:(.+?)_)??(?:{noun}){_LABELS}", name):
            owner = match[1] or ""
            return None if _NOT_AN_OWNER.search(owner) else _Column(header, kind, owner)
    return None


def _unused(name: str, taken: Iterable[str]) -> str:
    """The name, numbered from 2 if it is taken. Case is ignored, as spreadsheets ignore it."""
    lowered = {str(other).lower() for other in taken}
    candidates = (name if number == 1 else f"{name}_{number}" for number in count(1))
    return next(candidate for candidate in candidates if candidate not in lowered)


def _country_headers(phone: _Column, found: Sequence[_Column]) -> list[str]:
    """The columns that say where a phone is: its owner's, else the unowned, else all."""
    countries = [
        column
        for column in found
        if column.kind == "country" and not _NOT_WHERE_THEY_LIVE.search(column.header.lower())
    ]
    for owner in (phone.owner, ""):
        if headers := [column.header for column in countries if column.owner == owner]:
            return headers
    return [column.header for column in countries]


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


@lru_cache(maxsize=8192)
def _phone_facts(text: str, region: str | None) -> tuple[str | None, str | None, str | None]:
    import phonenumbers
    from phonenumbers import PhoneNumberFormat, PhoneNumberType, timezone

    try:
        number = phonenumbers.parse(text, region)
    except phonenumbers.NumberParseException:
        return None, None, None
    # Only a valid number has a type.
    if (kind := phonenumbers.number_type(number)) == PhoneNumberType.UNKNOWN:
        return None, None, None
    return (
        phonenumbers.format_number(number, PhoneNumberFormat.E164),
        PhoneNumberType.to_string(kind).lower(),
        _only_zone(
            timezone.time_zones_for_number(number), phonenumbers.region_code_for_number(number)
        ),
    )


def _only_zone(zones: Sequence[str], region: str | None) -> str | None:
    """The number's time zone, or None if it could be in several."""
    from babel.core import get_global

    if len(zones) > 1:
        # Countries that share a dialling code share a list: +44 brings Guernsey with London.
        zones = [zone for zone in zones if get_global("zone_territories").get(zone) == region]
    return zones[0] if len(zones) == 1 and zones[0] != "Etc/Unknown" else None


def warm_up() -> None:
    """Loads now what the first record would."""
    for module in ("email_validator", "phonenumbers.timezone", "pycountry"):
        import_module(module)
