import pytest

from runs.agents.enrichment.columns import NothingToEnrich
from runs.agents.enrichment.contacts import enricher


def enrich(record):
    return enricher(list(record))(record)


def test_fields_are_added_after_the_untouched_input():
    record = {"id": 7, "E-mail": " Sales@Example.COM ", "Mobile": "07400 123456", "Country": "UK"}
    assert list(enrich(record).items()) == [
        *record.items(),
        ("e_mail_valid", True),
        ("e_mail_domain", "example.com"),
        ("mobile_e164", "+447400123456"),
        ("mobile_type", "mobile"),
        ("mobile_time_zone", "Europe/London"),
        ("country_iso", "GB"),
        ("country_name", "United Kingdom"),
    ]
    assert len(record) == 4


@pytest.mark.parametrize(
    ("header", "added"),
    [
        ("E-mail Address", "e_mail_address_valid"),
        (" EMAIL ", "email_valid"),
        ("customerEmail", "customer_email_valid"),
        ("Email 2", "email_2_valid"),
        ("Phone (home)", "phone_home_e164"),
        ("Emails", "emails_valid"),
        ("Email address(es)", "email_address_es_valid"),
        ("Phone (day)", "phone_day_e164"),
        ("Phone numbers", "phone_numbers_e164"),
        ("Tel.", "tel_e164"),
        ("Cell Phone Number", "cell_phone_number_e164"),
        ("country_code", "country_code_iso"),
        ("Country/Region", "country_region_iso"),
        ("Country of residence", "country_of_residence_iso"),
    ],
)
def test_headers_are_recognised(header, added):
    assert list(enrich({header: ""}))[1] == added


@pytest.mark.parametrize(
    "header",
    [
        "email_opt_in", "opt_in_email", "has_email", "Email verified", "contact_by_phone",
        "is_mobile", "phone_type", "hotel", "microphone", "grid_cell", "county", "country_id",
        "phone_country_code", "direct_mail", "marketing_emails", "emails_sent",
    ],
)  # fmt: skip
def test_false_friends_are_left_alone(header):
    with pytest.raises(NothingToEnrich, match=f'"id", "{header}"'):
        enricher(["id", header])


@pytest.mark.parametrize(
    "value", [None, "", " ", "n/a", "a@@b", "\ud800@x.org", True, 12, float("nan"), [], {}]
)
def test_unusable_values_give_empty_fields(value):
    enriched = enrich({"email": value, "phone": value, "country": value})
    assert list(enriched.values())[3:] == [False, *[None] * 6]


def test_a_missing_key_stays_missing():
    assert enricher(["email"])({"id": 1}) == {"id": 1, "email_valid": False, "email_domain": None}


@pytest.mark.parametrize(
    ("phone", "others", "e164"),
    [
        ("(202) 555-0123", {"country": "USA"}, "+12025550123"),
        (2025550123.0, {"country": "US"}, "+12025550123"),
        ("+1 202 555 0123", {"country": "FR"}, "+12025550123"),
        ("+1 202 555 0123", {}, "+12025550123"),
        ("(202) 555-0123", {}, None),
        ("(202) 555-0123", {"country": "Atlantis"}, None),
        ("(202) 555-0123", {"country_of_birth": "US"}, None),
        ("(202) 555-0123", {"billing_country": "US", "shipping_country": "EG"}, None),
        ("2025550123", {"country": "Antarctica"}, None),
        ("555-0123", {"country": "US"}, None),
    ],
)
def test_a_national_number_needs_the_records_country(phone, others, e164):
    assert enrich({"phone": phone, **others})["phone_e164"] == e164


@pytest.mark.parametrize(
    ("phone", "country", "e164"),
    [
        ("4915123456789", "DE", "+4915123456789"),
        ("49 151 23456789", "DE", "+4915123456789"),
        ("4915123456789.0", "DE", "+4915123456789"),
        ("4,915,123,456,789.00", "DE", "+4915123456789"),
        ("4.915123456789E+12", "DE", "+4915123456789"),
        ("33612345678", "FR", "+33612345678"),
        ("612345678", "FR", "+33612345678"),
        ("3012345678.0", "DE", "+493012345678"),
        ("236618300", "IT", "+390236618300"),
        ("3451234567", "IT", "+393451234567"),
        ("4792345678", "US", "+14792345678"),
        ("13123456789", "CN", "+8613123456789"),
        ("151 23456789", "DE", "+4915123456789"),
        ("0044 7400 123456", "", "+447400123456"),
        ("(0044) 7400 123456", "US", "+447400123456"),
        ("0011 44 7400 123456", "AU", "+447400123456"),
        # Digits are lost.
        ("4.91512E+12", "DE", None),
        ("4,91512E+12", "DE", None),
        ("4915120000000", "DE", None),
        ("-23456891", "DE", None),
        ("2024-03-01", "DE", None),
        # Each could be two people's.
        ("33612345678", "DE", None),
        ("33612345678", "IT", None),
        ("49211234567", "DE", None),
        ("331234567", "IT", None),
        ("15123456789", "", None),
    ],
)
def test_a_number_that_lost_its_plus_or_zeros_is_right_or_empty(phone, country, e164):
    assert enrich({"phone": phone, "country": country})["phone_e164"] == e164


def test_a_phone_is_read_with_its_owners_country():
    record = {"country": "US", "billing_country": "GB", "billing_phone": "020 7946 0018"}
    assert enrich(record)["billing_phone_e164"] == "+442079460018"


def test_a_number_that_spans_time_zones_gets_none():
    enriched = enrich({"phone": "+1 800 555 0123"})
    assert (enriched["phone_type"], enriched["phone_time_zone"]) == ("toll_free", None)


def test_added_names_overwrite_nothing():
    enriched = enrich({"email": "a@example.com", "Email": "no", "email_domain": "kept"})
    assert list(enriched.items())[2:] == [
        ("email_domain", "kept"),
        ("email_valid", True),
        ("email_domain_2", "example.com"),
        ("email_valid_2", False),
        ("email_domain_3", None),
    ]


def test_a_key_outside_the_columns_is_not_overwritten():
    enriched = enricher(["country"])({"country": "France", "country_iso": "kept"})
    assert (enriched["country_iso"], enriched["country_iso_2"]) == ("kept", "FR")


@pytest.mark.parametrize(
    "record",
    [
        {"E-mail": "a@example.com", "Tel.": "06 12 34 56 78", "Country/Region": "France"},
        {"country": "France", "country_name": "x", "country_iso": "y"},
        {"email": "a@example.com", "Email": "no", "email_domain": "kept", "Email 2": ""},
    ],
)
def test_enriching_twice_changes_nothing(record):
    once = enrich(record)
    assert list(enrich(once).items()) == list(once.items())


def test_a_corrected_export_is_worked_out_afresh():
    export = enrich({"phone": "020 7946 0018", "country": "France"})
    corrected = {"phone": "020 7946 0018", "country": "UK"}
    assert enrich(export | corrected) == enrich(corrected)


def test_a_shops_own_country_columns_are_not_overwritten():
    record = {"country": "Holland", "country_iso": "NLD", "country_name": "Nederland"}
    assert enrich(record) == record
