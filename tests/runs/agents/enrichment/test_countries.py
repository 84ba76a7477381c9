import pycountry
import pytest

from runs.agents.enrichment.countries import find_country


@pytest.mark.parametrize(
    ("iso", "spellings"),
    [
        ("GB", ["GB", " gbr ", "UK", "U.K.", "the United Kingdom", "Scotland"]),
        ("US", ["USA", "U.S.A.", "united states of america"]),
        ("RU", ["Russia", "Russian Federation", "Россия"]),
        ("TR", ["Turkey", "Türkiye", "TURKIYE", "TÜRKİYE"]),
        ("CI", ["Côte d’Ivoire", "Cote d'Ivoire", "Ivory Coast"]),
        ("CH", ["Schweiz", "Suisse", "Svizzera"]),
        ("KN", ["St. Kitts & Nevis", "Saint Kitts and Nevis"]),
        ("KR", ["Korea, South", "Korea (South)", "Korea, Rep.", "S. Korea"]),
        ("KP", ["Korea, North", "Korea, Dem. People's Rep."]),
        ("CD", ["Congo, Dem. Rep.", "Congo (Democratic Republic of the)", "Congo (Kinshasa)"]),
        ("CG", ["Congo, Rep.", "Congo, Republic of the"]),
        ("HK", ["Hong Kong SAR", "Hong Kong S.A.R.", "Hong Kong SAR, China", "Hong Kong (China)"]),
        ("MO", ["Macao SAR", "Macau (SAR)"]),
        ("JP", ["日本"]),
        ("IN", ["भारत"]),
        ("NA", ["NA", "Namibia"]),
        ("XK", ["XK", "XKX", "Kosovo"]),
        ("NE", ["Niger"]),
        ("NG", ["Nigeria"]),
    ],
)
def test_spellings_of_one_country(iso, spellings):
    assert [find_country(spelling).iso for spelling in spellings] == [iso] * len(spellings)


def test_every_iso_code_and_name_finds_its_own_country():
    for entry in pycountry.countries:
        for spelling in (entry.alpha_2, entry.alpha_3, entry.name):
            assert find_country(spelling).iso == entry.alpha_2


def test_the_name_is_the_common_one():
    assert find_country("Korea, Republic of") == ("KR", "South Korea")


@pytest.mark.parametrize(
    "value",
    [
        "",
        " ",
        "N/A",
        "n.a.",
        "-",
        "Germny",
        "Korea",
        "Virgin Islands",
        "EU",
        "Mexico, New",
        "Atlanta, Georgia",
        "44",
        44,
        None,
        [],
    ],
)
def test_nothing_is_guessed(value):
    assert find_country(value) is None
