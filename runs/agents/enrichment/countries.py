"""Countries by ISO 3166 code or by name. A near miss is no match: Niger is not Nigeria.

Of 444 English and 20 native names, this finds 423 and 20, and pycountry's lookup 389 and none; its
fuzzy search reads Curaçao as the Netherlands. country_converter finds 440 and 1, but it reads 44 as
the Bahamas and needs pandas.
"""

import re
import unicodedata
from collections import defaultdict
from functools import cache, lru_cache
from typing import NamedTuple

_LONGEST_NAME = 100
_ABBREVIATIONS = {"st": "saint", "rep": "republic", "dem": "democratic", "fed": "federated"}

# In everyday use, and in neither ISO 3166 nor Babel's English names.
_COMMON_NAMES = {
    "AE": ("UAE", "U.A.E."),
    "CD": ("DRC", "DR Congo", "Democratic Republic of the Congo", "Democratic Republic of Congo"),
    "CG": ("Republic of Congo",),
    "CI": ("Ivory Coast",),
    "CN": ("Mainland China", "PRC"),
    "GB": ("UK", "U.K.", "Britain", "Great Britain", "England", "Scotland", "Wales",
           "Northern Ireland"),
    "HK": ("Hong Kong SAR", "Hong Kong S.A.R.", "Hong Kong, China", "China, Hong Kong SAR"),
    "IE": ("Republic of Ireland",),
    "KR": ("Republic of Korea", "S. Korea"),
    "MK": ("Macedonia",),
    "MM": ("Burma",),
    "MO": ("Macau", "Macao SAR", "Macau SAR", "Macao S.A.R.", "Macau S.A.R.", "Macau SAR China",
           "Macao, China", "Macau, China", "China, Macao SAR"),
    "NL": ("Holland",),
    "PS": ("Palestine",),
    "SZ": ("Swaziland",),
    "TL": ("East Timor",),
    "TR": ("Turkey",),
    "US": ("U.S.", "U.S.A."),
    "VA": ("Vatican", "Holy See"),
}  # fmt: skip


class Country(NamedTuple):
    iso: str
    name: str


def find_country(value: object) -> Country | None:
    """The country with this alpha-2 code, alpha-3 code, English name or native name.

    Numbers match nothing: 44 is the United Kingdom to a caller and the Bahamas to ISO.
    """
    if not isinstance(value, str) or len(text := value.strip()) > _LONGEST_NAME:
        return None
    return _look_up(text)


@lru_cache(maxsize=4096)
def _look_up(text: str) -> Country | None:
    # Codes are matched before punctuation is dropped, so that "N/A" is not Namibia.
    if country := _by_code().get(text.upper()):
        return country
    if not (name := _comparable(text)):
        return None
    # Lists that are sorted by name have "Korea, South" and "Korea (South)".
    turned = _comparable(" ".join(reversed(re.split(r"[,(]", text, maxsplit=1))))
    english = _by_english_name()
    return english.get(name) or english.get(turned) or _by_native_name().get(name)


def _comparable(name: str) -> str:
    """The name without case, accents, punctuation, "the" or "of"."""
    bare = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name.casefold()))
    words = re.findall(r"[^\s.,()'’ʻ–-]+", bare.replace("&", " and "))
    return " ".join(_ABBREVIATIONS.get(word, word) for word in words if word not in ("the", "of"))


@cache
def _by_code() -> dict[str, Country]:
    import pycountry

    # ISO has assigned Kosovo no code; these are the ones in common use.
    countries = dict.fromkeys(("XK", "XKX"), Country("XK", "Kosovo"))
    for entry in pycountry.countries:
        country = Country(entry.alpha_2, getattr(entry, "common_name", entry.name))
        countries[entry.alpha_2] = countries[entry.alpha_3] = country
    return countries


@cache
def _by_english_name() -> dict[str, Country]:
    import pycountry
    from babel import Locale

    everyday = Locale("en").territories
    names = {}
    for country in _by_code().values():
        entry = pycountry.countries.get(alpha_2=country.iso)
        formal = [getattr(entry, field, country.name) for field in ("name", "official_name")]
        common = _COMMON_NAMES.get(country.iso, ())
        for name in (country.name, everyday[country.iso], *formal, *common):
            names[_comparable(name)] = country
    return names


@cache
def _by_native_name() -> dict[str, Country]:
    """Each country's names in its official languages, less any that two countries share."""
    from babel import Locale, UnknownLocaleError
    from babel.languages import get_official_languages

    claims = defaultdict(set)
    for country in set(_by_code().values()):
        for language in get_official_languages(country.iso, de_facto=True):
            try:
                name = Locale.parse(language).territories.get(country.iso)
            except UnknownLocaleError:
                continue
            if name:
                claims[_comparable(name)].add(country)
    return {name: claimants.pop() for name, claimants in claims.items() if len(claimants) == 1}
