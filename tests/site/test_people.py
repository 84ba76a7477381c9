"""Adding, changing and removing people, and changing one's own password."""

import threading

import pytest
from django.contrib.auth.forms import PasswordChangeForm
from django.contrib.auth.models import User
from django.test import Client

from checkpoints_site import people
from checkpoints_site.roles import role_of
from ledger.models import AuditEvent
from tests.support.forms import (
    PASSWORD,
    address_of,
    errors,
    form_in,
    notices,
    sign_in,
    signed_in,
)
from tests.support.ledger_pages import words
from tests.support.threads import at_once

NEW = "another of some length"


@pytest.fixture
def ada(database):
    return signed_in("admin", "ada")


@pytest.fixture
def olga(database):
    return signed_in("operator", "olga")


def account(name="olga"):
    return User.objects.get(username=name)


def editing(admin, name="olga"):
    return form_in(admin.get(f"/people/{account(name).pk}/"), "Save")


def adding(admin, name, password=NEW):
    return form_in(admin.get("/people/"), "Save").fill(username=name, password=password)


def changing_password(client, new=NEW):
    form = form_in(client.get("/password/"), "Change password")
    return form.fill(old_password=PASSWORD, new_password1=new, new_password2=new)


def log():
    return list(AuditEvent.objects.order_by("pk").values_list("by", "what"))


def is_signed_in(client):
    return client.get("/").status_code == 200


def test_a_stale_form_brings_back_neither_a_removed_person_nor_their_session(ada, olga):
    stale = editing(ada).fill(role="viewer", password=NEW)
    assert notices(editing(ada).fill(is_active=None).press()) == "Ended the access of olga."

    refused = stale.press()
    assert "so this press did nothing. olga is an operator, and has no access." in words(refused)
    assert log() == [("ada", "Ended the access of olga")]
    assert "no-store" in refused["Cache-Control"]

    saved = form_in(refused, "Save").press()
    assert notices(saved) == "Set the password of olga. Made olga a viewer."
    assert (account().is_active, account().check_password(NEW)) == (False, True)
    assert not is_signed_in(olga)


@pytest.mark.parametrize("change", [{"role": "viewer"}, {"password": NEW}], ids=list)
def test_a_form_for_a_person_who_was_changed_is_refused_and_then_undoes_nothing(ada, olga, change):
    stale = editing(ada).fill(is_active=None)
    editing(signed_in("admin", "bo")).fill(**change).press()
    changed = role_of(account()), account().password

    refused = stale.press()
    assert ("has changed since" in words(refused), account().is_active) == (True, True)
    assert notices(form_in(refused, "Save").press()) == "Ended the access of olga."
    assert (role_of(account()), account().password) == changed


def test_a_persons_signing_in_makes_no_form_stale(ada, olga):
    form = editing(ada)
    signed_in("operator", "olga")
    assert notices(form.press()) == "Nothing was changed for olga."


def test_sessions_stay_ended_when_access_is_restored(ada, olga):
    phone, other = signed_in("operator", "olga"), signed_in("viewer")
    for _ in range(2):
        editing(ada).fill(is_active=None).press()
        assert notices(editing(ada).fill(is_active="on").press()) == "Restored the access of olga."
        assert list(map(is_signed_in, (olga, phone, other))) == [False, False, True]
        assert address_of(sign_in(olga.get("/sign-in/"), "olga")) == "/"


def test_a_session_that_outlived_a_removal_under_0_1_0_is_not_restored(ada, olga):
    User.objects.filter(username="olga").update(is_active=False)
    editing(ada).fill(is_active="on").press()
    assert not is_signed_in(olga)


@pytest.mark.parametrize(
    ("name", "password", "field", "problem"),
    [
        ("Olga", NEW, "username", "already exists: olga"),
        ("\uff4f\uff4c\uff47\uff41", NEW, "username", "already exists: olga"),
        ("ÅSA", NEW, "username", "already exists: åsa"),
        ("a b", NEW, "username", "valid username"),
        ("bartholomew", "bartholomew", "password", "too similar to the username"),
        ("bo", "80417729356", "password", "entirely numeric"),
    ],
)
def test_a_bad_name_or_password_is_told_at_its_field(ada, olga, name, password, field, problem):
    User.objects.create(username="åsa")
    page = adding(ada, name, password).fill(role="viewer").press()
    assert (problem in errors(page, field), User.objects.count()) == (True, 3)
    assert "Nobody was added." in page.text
    kept = form_in(page, "Save").fields
    assert (kept["username"], kept["role"], kept["password"]) == ([name], ["viewer"], [password])


def test_a_full_width_name_is_stored_as_sign_in_reads_it(ada):
    assert notices(adding(ada, "\uff42\uff4f").press()) == "Added bo, as an operator."
    assert address_of(sign_in(Client().get("/sign-in/"), "\uff42\uff4f", NEW)) == "/"


@pytest.fixture
def in_step(monkeypatch):
    """Holds two saves until both have passed their form's checks."""
    both, hashed = threading.Barrier(2, timeout=20), people.make_password
    monkeypatch.setattr(people, "make_password", lambda text: (both.wait(), hashed(text))[1])


def press_together(*forms):
    waiting = list(forms)
    return at_once(len(forms), lambda: waiting.pop().press())


@pytest.mark.both_databases
def test_two_admins_who_add_one_name_at_once_add_one_person(ada, in_step):
    pages = press_together(adding(ada, "Cy"), adding(signed_in("admin", "bo"), "cy"))
    assert User.objects.filter(username__iexact="cy").count() == 1
    assert sorted("already exists" in errors(page, "username") for page in pages) == [False, True]


@pytest.mark.both_databases
def test_two_admins_who_remove_each_other_at_once_leave_one(ada, in_step):
    pairs = (ada, "bo"), (signed_in("admin", "bo"), "ada")
    forms = [editing(*pair).fill(is_active=None, password=NEW) for pair in pairs]
    assert sorted(page.status_code for page in press_together(*forms)) == [200, 403]
    assert User.objects.filter(is_active=True).count() == 1


@pytest.mark.both_databases
def test_a_double_click_adds_a_person_and_both_answers_say_so(ada):
    pages = adding(ada, "bo").press_at_once()
    assert all(notices(page).endswith("Added bo, as an operator.") for page in pages)
    assert log() == [("ada", "Set the password of bo"), ("ada", "Made bo an operator")]


def test_changing_ones_password_is_confirmed_and_logged(olga):
    phone, form = signed_in("operator", "olga"), changing_password(olga)
    assert notices(form.press()) == "Changed your password. Your other sessions have ended."
    assert "The first time: Changed your password." in notices(form.press())
    assert (is_signed_in(olga), is_signed_in(phone)) == (True, False)
    assert (account().check_password(NEW), log()) == (
        True,
        [("olga", "Changed their own password")],
    )


def test_a_second_click_with_the_cookie_from_before_the_change_is_told_of_it(olga):
    form = changing_password(olga)
    form.press_at_once(1)  # The browser drops this answer, and its new cookie.
    assert "The first time: Changed your password." in notices(form.press())


@pytest.mark.parametrize(
    ("new", "problem"), [("bartholomew1", "too similar"), ("80417729356", "entirely numeric")]
)
def test_ones_own_password_gets_the_same_checks(database, new, problem):
    page = changing_password(signed_in("viewer", "bartholomew"), new).press()
    assert (problem in errors(page, "new_password2"), log()) == (True, [])


def test_a_password_change_under_way_does_not_undo_a_removal(ada, olga, monkeypatch):
    removal, save = editing(ada).fill(is_active=None), PasswordChangeForm.save

    def slow_save(form, **options):
        removal.press()
        return save(form, **options)

    monkeypatch.setattr(PasswordChangeForm, "save", slow_save)
    assert "this press did nothing" in notices(changing_password(olga).press())
    assert (account().is_active, account().check_password(PASSWORD)) == (False, True)
