"""Three in the morning, in a real browser, with axe-core reading over the operator's shoulder."""

from datetime import timedelta

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from ledger.base import clock
from runs.agents.fulfillment.actions import order_action
from runs.engine import start
from runs.models import BulkResume, Run, Schedule
from tests.browser.test_demo import an_admin, serve
from tests.support.browsing import printed, signed_in
from tests.support.inline import STAGES, finish, order
from tests.support.provider import DROP
from tests.support.routes import HTML_PAGES, addresses
from tests.support.waiting import until

# The pages with no scheduler behind them, as when every worker's host is down.
PAGES_ALONE = """
import waitress
from checkpoints_site.wsgi import application
server = waitress.create_server(application, host="127.0.0.1", port=0)
print(f"Checkpoints is at http://127.0.0.1:{server.effective_port}/", flush=True)
server.run()
"""


def assert_accessible(page):
    page.wait_for_load_state()  # what is hidden, and each colour, is the stylesheet's to say
    found = Axe().run(page).response["violations"]
    serious = [each for each in found if each["impact"] in ("serious", "critical")]
    assert [(page.url, each["id"], each["nodes"][0]["html"]) for each in serious] == []


@pytest.mark.thorough
def test_from_an_alerts_link_through_sign_in_a_failed_night_is_resumed_in_one_click(
    processes, browser, settings, tmp_path
):
    (marker := tmp_path / "outage").touch()
    run = finish(start("needs-a-service", input={"outage": str(marker)}))
    marker.unlink()
    server, name, password = serve(processes, settings, "--workers", 0)
    page = browser.new_page(viewport={"width": 375, "height": 667})
    page.goto(printed(server, r"is at (\S+)/") + run.get_absolute_url())
    page.get_by_label("Username").fill(name)
    page.get_by_label("Password").fill(password)
    page.get_by_label("Password").press("Enter")

    expect(page.get_by_text("Keeps 1,000 records. Goes on at shard 3.")).to_be_in_viewport()
    expect(page.get_by_text("Traceback")).to_be_hidden()
    assert_accessible(page)
    page.get_by_role("button", name="Resume", exact=True).click()
    expect(page.get_by_text("No worker is running for the batch queue")).to_be_visible()
    page.get_by_label("Add a note").fill("Half typed")
    processes.work("batch")

    expect(page.get_by_role("heading", level=1)).to_contain_text("Succeeded")
    expect(page.locator("#timeline")).to_contain_text("1,000 records")
    expect(page.get_by_label("Add a note")).to_have_value("Half typed")


def test_a_payment_in_doubt_is_reviewed_amended_and_finished(
    processes, browser, provider, settings
):
    settings.CHECKPOINTS_PROVIDERS["payment"]["dedupes_for"] = 0
    provider.fail("payment", DROP)
    finish(order())
    page = signed_in(browser, *serve(processes, settings))

    expect(page.get_by_text("The customer may have been charged $84.20.")).to_be_visible()
    page.get_by_role("searchbox").fill("1042")
    page.get_by_role("searchbox").press("Enter")
    expect(page.get_by_role("button", name="Resume")).to_be_disabled()
    assert_accessible(page)
    page.get_by_role("link", name="Review payment").click()
    page.get_by_role("link", name="It happened").click()
    page.get_by_label("Confirmation ID", exact=True).fill(provider.ids()["payment"])
    page.get_by_label("Reason").fill("It is on the statement.")
    page.get_by_role("button", name="Save amendment").click()
    page.get_by_role("button", name="Resume").click()

    expect(page.get_by_role("heading", level=1)).to_have_text("Order 1042 Succeeded")
    assert provider.done() == STAGES


@pytest.mark.thorough
def test_400_orders_are_recovered_after_an_outage_with_the_tab_closed(
    processes, browser, provider, settings
):
    provider.fail("payment", *[429] * 400)
    order_action("payment").retries = 0
    for number in range(400):
        assert finish(order(order_id=str(number))).state == "failed"
    page = signed_in(browser, *serve(processes, settings))

    expect(page.locator("#needs-a-person li")).to_have_count(1)
    page.get_by_role("link", name="400 orders stopped at payment").click()
    page.get_by_role("button", name="Try five").click()
    expect(page.get_by_text("Resumed 5 of 5: 5 succeeded.")).to_be_visible()
    expect(page.get_by_role("button", name="Resume all 395 safe")).to_be_visible()
    assert_accessible(page)
    page.get_by_label("Runs per minute").fill("2400")
    page.get_by_role("button", name="Resume all 395 safe").click()
    expect(page.get_by_role("button", name="Stop resuming")).to_be_visible()
    page.close()

    unfinished = BulkResume.objects.exclude(state="done")
    until(lambda: not unfinished.exists(), "the bulk resume", 180, every=0.2)
    done = [(effect["action"], effect["subject"]) for effect in provider.effects]
    assert len(done) == len(set(done)) == 1200


@pytest.mark.thorough
def test_a_night_that_never_started_is_seen_and_run_by_hand(processes, browser, settings, tmp_path):
    (tmp_path / "in.csv").write_text("country\nFR\n")
    due = clock.now().replace(second=0, microsecond=0) - timedelta(hours=1)
    Schedule.objects.create(
        name="Customers",
        agent="enrichment",
        queue="batch",
        file=tmp_path / "in.csv",
        cron=f"{due.minute} {due.hour} * * *",
        time_zone="UTC",
        next_at=due,
    )
    page = signed_in(browser, processes.spawn("shell", "-c", PAGES_ALONE), *an_admin(settings))

    expect(page.get_by_text("No workers are running")).to_be_visible()
    page.get_by_role("link", name="Nights", exact=True).click()
    row = page.get_by_role("row").filter(has_text="Never started")
    expect(row).to_be_visible()
    assert_accessible(page)
    row.get_by_role("button", name="Run now").click()
    processes.work("batch")

    expect(page.get_by_role("heading", level=1)).to_contain_text("Succeeded")
    assert Run.objects.count() == 1


@pytest.mark.parametrize("scheme", ["light", pytest.param("dark", marks=pytest.mark.thorough)])
@pytest.mark.thorough
def test_no_page_has_a_serious_fault_or_a_blocked_script(
    processes, browser, provider, settings, scheme
):
    provider.fail("reservation", 402)
    schedule = Schedule.objects.create(
        name="Off", agent="enrichment", cron="0 2 * * *", time_zone="UTC"
    )
    run = finish(order())
    asked = run.questions.create(
        step=run.steps.first(), name="approve", text="Ship it?", asked_at=run.created_at
    )
    address = addresses(run, schedule_id=schedule.pk, question_id=asked.pk)
    page, errors = signed_in(browser, *serve(processes, settings), color_scheme=scheme), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda said: "script-src" in said.text and errors.append(said.text))

    for route in HTML_PAGES:
        assert page.goto(address(route)).ok
        assert_accessible(page)
    assert errors == []
