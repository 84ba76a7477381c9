"""A token is made once, and its secret is seen by its maker and kept nowhere."""

import re

import pytest
from django.contrib.sessions.models import Session
from django.db import connection
from django.db.models import F
from django.test import Client

from ledger.models import AuditEvent
from runs.models import Token
from runs.pages.admin import SECRET_SHOWN
from tests.support.forms import errors, form_in, notices, signed_in


@pytest.fixture
def ada(database):
    return signed_in("admin", "ada")


def making(admin):
    return form_in(admin.get("/tokens/"), "Make token").fill(name="shop", verbs="read")


def secret_in(page):
    found = re.search(r'id="secret">([^<]+)', page.text)
    return found and found[1]


def works(secret):
    return (
        Client().get("/api/runs", headers={"Authorization": f"Bearer {secret}"}).status_code == 200
    )


def log():
    return [event.what for event in AuditEvent.objects.order_by("pk")]


@pytest.mark.both_databases
def test_a_double_click_makes_one_token_and_each_answer_has_its_secret(ada):
    (secret,) = set(map(secret_in, making(ada).press_at_once(3)))
    assert works(secret)
    assert log() == ["Made the token shop (read; for every agent)"]


def test_neither_the_secret_nor_what_it_is_derived_from_is_kept(ada):
    form = making(ada)
    pages = form.press(), form.press()
    kept = [str(ada.cookies), *(each.get_decoded() for each in Session.objects.all())]
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f"SELECT * FROM {table}")
            kept.append(cursor.fetchall())
    assert secret_in(pages[1]) not in str(kept)
    assert form.fields["once"][0] not in str(kept)
    assert set(ada.cookies) == {"checkpoints", "csrftoken"}
    assert all("no-store" in page["Cache-Control"] for page in pages)


def test_after_a_minute_a_reload_says_that_it_was_made_and_cannot_be_shown(ada):
    form = making(ada)
    secret = secret_in(form.press())
    Token.objects.update(created_at=F("created_at") - SECRET_SHOWN)
    page = form.press()
    assert "made the token shop. Its secret can't be shown again." in notices(page)
    assert (secret_in(page), works(secret), Token.objects.count()) == (None, True, 1)


def test_a_revoked_tokens_secret_is_not_offered_and_revoking_twice_says_so(ada):
    form = making(ada)
    secret = secret_in(form.press())
    one, other = (form_in(ada.get("/tokens/"), "Revoke shop") for _ in range(2))
    assert notices(one.press()) == "Revoked the token shop."
    assert notices(one.press()).endswith("The first time: Revoked the token shop.")
    assert notices(other.press()) == "The token shop had already been revoked."
    assert notices(page := form.press()).endswith("It has since been revoked.")
    assert (secret_in(page), works(secret), log()[1:]) == (None, False, ["Revoked the token shop"])


def test_only_the_same_form_from_the_same_person_is_shown_it_again(ada):
    form = making(ada)
    form.press()
    another_admins = making(signed_in("admin", "bo")).fill(once=form.fields["once"])
    for other in (making(ada), another_admins, form.fill(verbs="start")):
        page = other.press()
        assert secret_in(page) is None
        assert errors(page, "name") == "A token has, or once had, that name."


def test_back_and_another_name_makes_another_token(ada):
    form = making(ada)
    secrets = {secret_in(form.press()), secret_in(form.fill(name="till").press())}
    assert list(map(works, secrets)) == [True, True]


def test_the_secret_depends_on_the_sites_key(ada, settings):
    form = making(ada)
    first = secret_in(form.press())
    Token.objects.all().delete()
    settings.SECRET_KEY_FALLBACKS, settings.SECRET_KEY = [settings.SECRET_KEY], "another key"
    assert secret_in(form.press()) not in (first, None)


def test_bad_input_is_told_at_its_field_and_kept(ada):
    page = making(ada).fill(name="my shop", verbs=None, agents="research").press()
    assert "No token was made." in page.text
    assert errors(page, "name").startswith("Use only the letters")
    assert errors(page, "verbs") == "Choose at least one thing that it may do."
    kept = form_in(page, "Make token").fields
    assert (kept["name"], kept["agents"]) == (["my shop"], ["research"])
