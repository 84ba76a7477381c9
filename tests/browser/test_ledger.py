import pytest
from playwright.sync_api import expect

from tests.browser.test_demo import serve
from tests.support.browsing import signed_in, width_of
from tests.support.inline import finish, order
from tests.support.mail import HANG_UP, MailServer
from tests.support.waiting import reaches


@pytest.mark.thorough
def test_an_admin_settles_a_notification_in_doubt_and_the_mailbox_holds_one_message(
    processes, browser, provider, settings
):
    with MailServer() as mail:
        mail.faults["dot"] = HANG_UP
        processes.env["CHECKPOINTS_NOTIFICATION_URL"] = f"smtp://{mail.address}"
        processes.env["CHECKPOINTS_NOTIFICATION_FROM"] = "shop@example.com"
        run = order()
        page = signed_in(browser, *serve(processes, settings))
        reaches(run, "blocked")
        message_id = mail.messages[0]["Message-ID"]

        page.get_by_role("link", name="Review notification").click()
        page.get_by_role("link", name="It happened").click()
        expect(page.get_by_text("sends nothing for it")).to_be_visible()
        page.get_by_label("Confirmation ID", exact=True).fill(message_id)
        page.get_by_label("Reason").fill("It is in the mail server's log")
        page.get_by_role("button", name="Save amendment").click()
        expect(page.locator("#history")).to_contain_text("It is in the mail server's log")
        page.get_by_role("button", name="Resume").click()

        expect(page.get_by_role("heading", level=1)).to_have_text("Order 1042 Succeeded")
        expect(page.locator("#stages")).to_contain_text(message_id)
    assert (len(mail.messages), provider.done()) == (1, ["payment", "reservation"])


@pytest.mark.thorough
def test_a_total_stays_on_one_line_on_a_phone(processes, browser, provider, settings):
    for currency in ("usd", "eur", "gbp"):
        finish(order(order_id=currency, amount=123456789, currency=currency))
    page = signed_in(browser, *serve(processes, settings), viewport={"width": 375, "height": 667})

    page.goto("/ledger/statement/?since=2020-01-01")  # a month may end meanwhile

    total = page.locator("#totals").get_by_text("$1,234,567.89")
    line = total.evaluate("each => parseFloat(getComputedStyle(each).lineHeight)")
    assert total.bounding_box()["height"] < 2 * line - 1
    assert width_of(page) <= 375
