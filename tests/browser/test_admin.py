"""The admins' pages refresh in place, and take nothing away from the person who is using them."""

import pytest
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from playwright.sync_api import expect

from ledger.base import clock
from ledger.models import AuditEvent
from runs.alerts import rules
from runs.models import Token
from tests.browser.test_demo import serve
from tests.support.browsing import signed_in, width_of


@pytest.mark.thorough
def test_a_refresh_keeps_typed_text_and_a_shown_secret(processes, browser, settings):
    def refresh_shows(text):
        page.clock.fast_forward(15_000)
        expect(page.locator("#live")).to_contain_text(text)

    page = signed_in(browser, *serve(processes, settings), viewport={"width": 375, "height": 667})
    page.clock.install()

    page.goto("/log/")
    AuditEvent.record("bo", "Did a thing")
    refresh_shows("Did a thing")

    page.goto("/alerts/")
    rules.store("disk", "The disk is full.", "/", clock.now())
    refresh_shows("The disk is full.")
    page.get_by_role("button", name="Dismiss 1 alert").click()
    expect(page.get_by_role("status")).to_have_text("Dismissed 1 undelivered alert.")

    page.goto("/people/")
    page.get_by_label("Username").fill("half typ")
    bo = User.objects.create(username="bartholomew")
    refresh_shows("bartholomew")
    expect(page.get_by_label("Username")).to_have_value("half typ")

    page.get_by_role("link", name="bartholomew").click()
    page.get_by_label("Role").select_option("operator")
    User.objects.filter(pk=bo.pk).update(is_active=False)
    refresh_shows("has no access")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_label("Can sign in")).not_to_be_checked()
    expect(page.get_by_label("Role")).to_have_value("operator")

    page.goto("/tokens/")
    page.get_by_label("Name").fill("shop")
    page.get_by_label("Start runs").check()
    page.get_by_role("button", name="Make token").dblclick()
    secret = page.locator("#secret").inner_text()
    assert Token.holding(secret) == Token.objects.get()
    page.get_by_label("Name").fill("half typ")
    page.get_by_text("Revoke…").click()
    Token.issue("till", ["read"], [], "bo")
    refresh_shows("till")
    expect(page.get_by_role("button", name="Revoke shop")).to_be_visible()
    assert width_of(page) == 375

    Session.objects.all().delete()
    refresh_shows("Your session has ended")
    expect(page.locator("#secret")).to_have_text(secret)
    expect(page.get_by_label("Name")).to_have_value("half typ")
    page.get_by_role("link", name="Sign in again").click()
    page.wait_for_url("/sign-in/?next=/tokens/")
