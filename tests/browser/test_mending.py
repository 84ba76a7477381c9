"""Mending on a phone, judged by what the provider saw."""

import pytest
from playwright.sync_api import expect

from ledger.base import values
from runs.engine import start
from tests.browser.test_demo import serve
from tests.browser.test_stories import assert_accessible
from tests.runs.pages.test_mend import declined, misled
from tests.support.awkward import AWKWARD, HOSTILE
from tests.support.browsing import signed_in, width_of
from tests.support.inline import STAGES, finish, order
from tests.support.waiting import fresh


@pytest.fixture
def phone(processes, browser, provider, settings):
    """The tests execute the runs themselves, since the server lacks some of their agents."""

    def opened(scripts=True):
        server, *credentials = serve(processes, settings, "--workers", 0)
        size = {"width": 375, "height": 667}
        return signed_in(browser, server, *credentials, viewport=size, java_script_enabled=scripts)

    return opened


def assert_fits(page):
    assert width_of(page) == 375


def confirm(page, why):
    page.get_by_label("Why").fill(why)
    page.get_by_role("button", name="Mend and resume").click()
    expect(page.get_by_text("Mended, and resumed.")).to_be_visible()


@pytest.mark.thorough
def test_a_declined_order_is_corrected_with_scripts_off_and_charged_once(phone, provider):
    run, page = declined(provider), phone(scripts=False)
    page.get_by_role("link", name="Correct the input…").click()
    expect(page.get_by_label("Amount")).to_have_value("8420")
    page.get_by_label("Payment method").fill("pm_new")
    assert_fits(page)
    page.get_by_label("Payment method").press("Enter")
    expect(page.locator("#changes dt")).to_have_text(["payment_method"])
    expect(page.locator("#plan")).to_contain_text("payment")
    assert_fits(page)
    page.get_by_label("Why").fill("She sent another card.")
    page.get_by_text("Change what you asked for").click()
    page.get_by_label("Payment method").press("Enter")  # which must not confirm
    expect(page.get_by_label("Payment method")).to_be_hidden()
    expect(page.get_by_label("Why")).to_have_value("She sent another card.")
    assert fresh(run).state == "failed"
    confirm(page, "She sent another card.")

    assert (finish(run).state, provider.done()) == ("succeeded", STAGES)
    assert provider.effects[0]["request"]["payment_method"] == "pm_new"
    assert provider.asked()["payment"] == 2


@pytest.mark.thorough
def test_a_run_is_redone_from_a_step_but_not_across_a_payment(phone, provider):
    provider.fail("reservation", 402)
    run, paid, page = misled(HOSTILE), finish(order()), phone()
    page.goto(run.get_absolute_url())
    page.locator("#steps").get_by_role("link", name=HOSTILE).click()
    page.get_by_role("link", name="Redo from this step…").click()
    expect(page.locator("#plan")).to_contain_text("Saved steps are not done again: 'first'")
    assert_accessible(page)
    confirm(page, HOSTILE)
    assert finish(run).result == 6
    page.reload()
    expect(page.locator("#mendings")).to_contain_text(f"Why: {HOSTILE}")
    assert_fits(page)
    assert_accessible(page)
    page.get_by_role("link", name="See what changed").click()
    expect(page.get_by_text("Steps set aside")).to_be_visible()
    assert_accessible(page)
    page.get_by_role("link", name=HOSTILE).click()
    expect(page.locator("#set-aside")).to_contain_text("Set aside by admin")

    page.goto(paid.get_absolute_url())
    page.get_by_role("link", name="Correct or redo…").click()
    page.get_by_label("Redo from").select_option(index=1)
    page.get_by_role("button", name="Show the plan").click()
    expect(page.locator("#obstacles")).to_contain_text("payment for 1042 ($84.20) has happened")
    expect(page.locator("#obstacles")).to_be_in_viewport()
    expect(page.get_by_role("button", name="Mend and resume")).to_have_count(0)
    assert_fits(page)
    assert_accessible(page)
    assert (fresh(paid).state, provider.done()) == ("failed", ["payment"])


@pytest.mark.thorough
def test_a_browser_changes_no_field_that_was_left_alone(phone, processes):
    processes.env["CHECKPOINTS_AGENTS"] = "tests.support.awkward"
    run, page = finish(start("mend-awkward", input=AWKWARD)), phone()
    page.goto(f"{run.get_absolute_url()}mend/")
    page.get_by_label("Absent").fill("8")
    page.get_by_role("button", name="Show the plan").click()
    expect(page.locator("#changes dt")).to_have_text(["absent"])
    assert_fits(page)
    assert_accessible(page)
    confirm(page, "One more.")
    assert values.same(fresh(run).input_json, values.encode(AWKWARD | {"absent": 8}))
