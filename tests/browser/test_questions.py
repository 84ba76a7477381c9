from decimal import Decimal

import pytest
from playwright.sync_api import expect

from tests.browser.test_demo import serve
from tests.runs.engine.waits.test_questions import Terms
from tests.support.browsing import signed_in, width_of
from tests.support.inline import finish, ran
from tests.support.waiting import fresh


@pytest.mark.thorough
def test_questions_are_answered_on_a_phone_with_scripts_off(processes, browser, settings):
    def ships(run):
        details = {"Customer": "Ada Lovelace", "Total": "$1,200.00", "Items": ["LAMP-1", "DESK-2"]}
        question = "Ship this $1,200 order?"
        return vars(run.ask("approve", question, details=details, fields=Terms, timeout=86400))

    first, second = ran(ships, title="Order 1042"), ran(ships, title="Order 1043")
    phone = {"viewport": {"width": 375, "height": 667}, "java_script_enabled": False}
    page = signed_in(browser, *serve(processes, settings), **phone)

    page.get_by_role("link", name="Answer…").first.click()
    expect(page.locator("#details")).to_contain_text("Ada Lovelace")
    assert width_of(page) == 375
    page.get_by_label("Discount").fill("5")
    page.get_by_label("Discount").press("Enter")  # which must not approve
    page.get_by_label("Discount").fill("51")
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_text("Must be less than or equal to 50.")).to_be_visible()
    assert fresh(first).reason == "question"
    page.get_by_label("Discount").fill("12.50")
    page.get_by_label("Carrier").select_option(label="van")
    page.get_by_label("Note").fill("She has ordered before.")
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_text("You approved it.")).to_be_visible()

    page.goto(second.get_absolute_url())
    page.get_by_role("link", name="Answer…").click()
    page.get_by_role("button", name="Decline").click()
    expect(page.get_by_text("You declined it.")).to_be_visible()

    given = {"discount": Decimal("12.50"), "carrier": "van", "leaves": None}
    assert (finish(first).result["values"], finish(second).result["approved"]) == (given, False)
