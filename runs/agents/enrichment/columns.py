"""Decides which columns hold an email address, a phone or a country, and names what each adds."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from runs.engine import UnclearColumns

MEANINGS = {"email": "Email address", "phone": "Phone number", "country": "Country"}
ADDED_FIELDS = {
    "email": ("valid", "domain"),
    "phone": ("e164", "type", "time_zone"),
    "country": ("iso", "name"),
}

# A header is an optional owner ("billing"), one of these, and an optional label ("home", "2").
# A bare plural takes no owner, since "marketing_emails" is a flag or a count.
_NOUNS = {
    "email": r"(e_?mail|^mail)(_?(address(es)?|addr))?|email_id|^(contact_)?e_?mails",
    "phone": r"((tele|cell_?|mobile_?|home|work)?phone|mobile|^cell|tel)(_?(numbers?|num|no|nr))?"
    r"|(contact|cell|whats_?app)_(numbers?|no)|msisdn|^(contact_)?((tele)?phones|mobiles)",
    "country": r"(iso_?)?country(_?(code|name|region|iso|alpha))*(_or_region|_of_[a-z]+)?"
    r"|^countries",
}
_LABELS = (
    r"(_?\d|_(home|work|office|business|personal|private|mobile|cell|landline|direct|main|primary"
    r"|secondary|alt|alternate|alternative|other|day|daytime|evening|night|optional|required"
    r"|value|e?s))*"
)
# An owner with one of these words makes the column a flag or a count: "has_email".
_NOT_AN_OWNER = re.compile(
    r"(^|_)(is|has|can|no|not|by|via|on|per|use|send|sent|notify|allows?|accepts?|opt(ed)?_?(in|out)"
    r"|consent|(un)?subscribed?|show|hide|num|number|count|total|date|days)(_|$)"
)
_DIALLING_CODE = re.compile(r"(phone|mobile|tel|dial+(ing)?|calling)_country_?code")
_NOT_WHERE_THEY_LIVE = re.compile(r"birth|origin|citizenship|nationality|passport")
_LONGEST_HEADER = 254


class NothingToEnrich(UnclearColumns):
    """No column holds an email address, a phone number or a country."""


class Column(NamedTuple):
    header: str
    kind: str
    owner: str
    adds: tuple[str, ...]
    # The file is an export of an earlier run, and has those columns already.
    again: bool


def find_columns(headers: Sequence[str], meanings: Mapping[str, str]) -> list[Column]:
    """`meanings` are a person's choices, which outrank every guess."""
    headers = list(dict.fromkeys(headers))
    earlier = _added_earlier(headers)
    ours = {name for _, names in earlier.values() for name in names}
    found, taken = [], list(headers)
    for header in headers:
        guess, owner = _recognise(header)
        earlier_kind, names = earlier.get(header, ("", ()))
        kind = meanings.get(header) or ("" if header in ours else earlier_kind or guess)
        if kind not in ADDED_FIELDS:
            continue
        again = kind == earlier_kind and not any(name in meanings for name in names)
        if not again:
            for field in ADDED_FIELDS[kind]:
                taken.append(unused(f"{_stem(header)}_{field}", taken))
            names = tuple(taken[-len(ADDED_FIELDS[kind]) :])
        found.append(Column(header, kind, owner, names, again))
    if not found:
        seen = ", ".join(f'"{header}"' for header in headers) or "none"
        raise NothingToEnrich(f"no email, phone or country column (columns seen: {seen})")
    return found


def country_headers(phone: Column, found: Sequence[Column]) -> list[str]:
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


def unused(name: str, taken: Iterable[str]) -> str:
    """The name, numbered from 2 if it is taken. Case is ignored, as spreadsheets ignore it."""
    lowered = {str(other).lower() for other in taken}
    candidates = (name if number == 1 else f"{name}_{number}" for number in count(1))
    return next(candidate for candidate in candidates if candidate not in lowered)


def _added_earlier(headers: list[str]) -> dict[str, tuple[str, tuple[str, ...]]]:
    """For each header whose added columns are all there, side by side: its kind and their names."""
    plain = [re.sub(r"_\d+$", "", header.lower()) for header in headers]
    unclaimed: dict[str, list[tuple[str, tuple[str, ...]]]] = {}
    for at, name in enumerate(plain):
        for kind, fields in ADDED_FIELDS.items():
            stem, end = name.removesuffix(f"_{fields[0]}"), at + len(fields)
            if plain[at:end] == [f"{stem}_{field}" for field in fields]:
                unclaimed.setdefault(stem, []).append((kind, tuple(headers[at:end])))
    return {header: groups.pop(0) for header in headers if (groups := unclaimed.get(_stem(header)))}


def _stem(header: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header)
    return "_".join(re.findall(r"[^\W_]+", spaced.lower())) or "column"


def _recognise(header: str) -> tuple[str, str]:
    """The kind and the owner that an English header suggests, or empty text."""
    name = _stem(header)
    if len(name) <= _LONGEST_HEADER and not _DIALLING_CODE.search(name):
        for kind, noun in _NOUNS.items():
            if match := re.fullmatch(rf"(?:(.+?)_)??(?:{noun}){_LABELS}", name):
                owner = match[1] or ""
                return ("", "") if _NOT_AN_OWNER.search(owner) else (kind, owner)
    return "", ""
