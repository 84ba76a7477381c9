"""Reads a phone number, also one that a spreadsheet took for a quantity. In doubt, it gives none.

A spreadsheet drops the leading plus or zeros, may round, and does the sum in +49-30-123456.
"""

import re
from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from phonenumbers import PhoneNumber

# 4915123456789, 4915123456789.0 and 4,915,123,456,789.00
_WHOLE = re.compile(r"([1-9]\d{4,}|[1-9]\d{0,2}(?:[,.'’]\d{3}){2,})(?:[.,]00?)?")
_SCIENTIFIC = re.compile(r"\+?(\d+)(?:[.,](\d+))?[Ee]([-+]?\d{1,3})")
# A difference, a quotient or a date.
_NO_PHONE = re.compile(r"-[\d.,]+|0[.,]\d+|(19|20)\d\d-[01]\d-[0-3]\d( [\d:]+)?")
# What 4.91512E+12 becomes when the file is opened and saved once more.
_ROUNDED = re.compile(r"\d{5,}0{6}")
_DIALLED_ABROAD = re.compile(r"\(?00(?=[ -]?[1-9])")
_FIRST_GROUP = re.compile(r"([1-9]\d{0,2})[ .-][\d ().-]+")
# In Germany, 49 and a whole number is also a valid extension in the area 0491, but no usual one.
_LONGEST_USUAL_NATIONAL = 11
_LONGEST_WITHOUT_ITS_ZERO = 9
# Italy allows longer numbers too, which look like those of France and Spain without their plus.
_ITALY, _LONGEST_ITALIAN = 39, 10


class _Reading(NamedTuple):
    number: "PhoneNumber"
    kind: int


class _Dialling(NamedTuple):
    code: str
    trunk_prefix: str | None
    dials_00: bool
    # As in Italy, a landline's zero is part of its number, and not a prefix to it.
    keeps_zero: bool


# A number that belongs to no place has its country code's zones.
_zones_by_code: dict[int, tuple[str, ...]] = {}


@lru_cache(maxsize=8192)
def phone_facts(text: str, region: str | None) -> tuple[str | None, str | None, str | None]:
    """The number's international form, line type and time zone."""
    import phonenumbers

    readings = [reading for reading in _readings(text, region) if reading]
    if not readings or any(other != readings[0] for other in readings[1:]):
        return None, None, None
    number, kind = readings[0]
    return (
        phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164),
        phonenumbers.PhoneNumberType.to_string(kind).lower(),
        _only_zone(number, kind),
    )


def _readings(text: str, region: str | None) -> list[_Reading | None]:
    """Each number that the text may have been."""
    if whole := _WHOLE.fullmatch(text):
        return _readings_of_digits(re.sub(r"\D", "", whole[1]), region)
    if scientific := _SCIENTIFIC.fullmatch(text):
        units, decimals, exponent = scientific.groups("")
        is_exact = len(decimals) == int(exponent)
        return _readings_of_digits(units + decimals, region) if is_exact else []
    if _NO_PHONE.fullmatch(text):
        return []
    if prefix := _DIALLED_ABROAD.match(text):
        # Most countries dial 00, but in a few it begins a longer prefix.
        international = _parse(f"+{text[prefix.end() :]}", None)
        if not region or _dialling(region).dials_00:
            return [international]
        return [international, _parse(text, region)]
    if region and (grouped := _FIRST_GROUP.fullmatch(text)):
        return _with_lost_plus(_parse(text, region), re.sub(r"\D", "", text), region, grouped[1])
    return [_parse(text, region)]


def _readings_of_digits(digits: str, region: str | None) -> list[_Reading | None]:
    if not region or _ROUNDED.fullmatch(digits):
        return []
    home = _dialling(region)
    has_prefix = digits.startswith((home.code, home.trunk_prefix or home.code))
    national = None if has_prefix else _international(home.code + digits, home.code)
    readings = _with_lost_plus(national or _parse(digits, region), digits, region)
    if home.keeps_zero and len(digits) <= _LONGEST_WITHOUT_ITS_ZERO:
        readings.append(_parse(f"0{digits}", region))
    return readings


def _with_lost_plus(
    national: _Reading | None, digits: str, region: str, code: str = ""
) -> list[_Reading | None]:
    """`code` is the first group of digits, if they were written in groups."""
    if national and national.number.national_number != int(digits):
        return [national]  # It began with the country's code or prefix, which has been taken off.
    home = _dialling(region).code
    if (code == home) if code else digits.startswith(home):
        international = _international(digits, code)
        is_too_long = len(digits) > _LONGEST_USUAL_NATIONAL
        return [international] if international and is_too_long else [national, international]
    foreign = _international(digits, code) if national else None
    if national and foreign and _is_unusual(national.number, digits):
        return [national, foreign]
    return [national]


def _is_unusual(national: "PhoneNumber", digits: str) -> bool:
    """Whether its own country would seldom write it so, and it may have lost a plus instead."""
    from phonenumbers import PhoneNumberFormat, format_number

    if format_number(national, PhoneNumberFormat.NATIONAL).lstrip("(").startswith("0"):
        return True
    return len(digits) > _LONGEST_ITALIAN and national.country_code == _ITALY


def _international(digits: str, code: str) -> _Reading | None:
    """Built without parsing, which is slower and would forgive a prefix after the code."""
    from phonenumbers import COUNTRY_CODE_TO_REGION_CODE, PhoneNumber, is_possible_number

    for start in [code] if code else [digits[:1], digits[:2], digits[:3]]:
        if int(start) in COUNTRY_CODE_TO_REGION_CODE and (rest := digits[len(start) :]):
            number = PhoneNumber(int(start), int(rest), italian_leading_zero=rest[0] == "0" or None)
            return _valid(number) if is_possible_number(number) else None
    return None


@cache
def _dialling(region: str) -> _Dialling:
    from phonenumbers import PhoneMetadata, example_number

    metadata, landline = PhoneMetadata.metadata_for_region(region), example_number(region)
    if metadata is None:  # Antarctica and a few islands have no numbers of their own.
        return _Dialling("0", None, dials_00=True, keeps_zero=False)
    return _Dialling(
        str(metadata.country_code),
        metadata.national_prefix,
        dials_00=metadata.international_prefix == "00",
        keeps_zero=bool(landline and landline.italian_leading_zero),
    )


def _parse(text: str, region: str | None) -> _Reading | None:
    import phonenumbers

    try:
        return _valid(phonenumbers.parse(text, region))
    except phonenumbers.NumberParseException:
        return None


def _valid(number: "PhoneNumber") -> _Reading | None:
    import phonenumbers

    # Only a valid number has a type.
    kind = phonenumbers.number_type(number)
    return None if kind == phonenumbers.PhoneNumberType.UNKNOWN else _Reading(number, kind)


def _only_zone(number: "PhoneNumber", kind: int) -> str | None:
    """The number's time zone, or None if it could be in several."""
    from babel.core import get_global
    from phonenumbers import is_number_type_geographical, region_code_for_number, timezone

    # time_zones_for_number would give the same each time, but it works out the type again.
    code = number.country_code or 0
    if is_number_type_geographical(kind, code):
        zones = tuple(timezone.time_zones_for_geographical_number(number))
    elif not (zones := _zones_by_code.get(code, ())):
        zones = _zones_by_code[code] = tuple(timezone.time_zones_for_number(number))
    if len(zones) > 1:
        # Countries that share a dialling code share a list: +44 brings Guernsey with London.
        region, territories = region_code_for_number(number), get_global("zone_territories")
        zones = tuple(zone for zone in zones if territories.get(zone) == region)
    return zones[0] if len(zones) == 1 and zones[0] != "Etc/Unknown" else None
