import csv
from datetime import UTC, datetime, timedelta
from urllib.parse import urljoin

import pytest
from playwright.sync_api import expect

from runs.models import Run
from tests.browser.test_demo import serve
from tests.support.browsing import signed_in, width_of
from tests.support.waiting import until


@pytest.mark.parametrize(
    "device", [{}, {"java_script_enabled": False, "viewport": {"width": 375, "height": 667}}]
)
@pytest.mark.thorough
def test_a_night_is_scheduled_fails_on_a_record_and_is_finished_without_it(
    processes, browser, settings, tmp_path, device
):
    def arrives(text):
        """With scripts off, a person reloads."""
        until(lambda: page.get_by_text(text).count() or (device and page.reload() and False), text)

    cells = ["n/a" if number == 777 else str(number) for number in range(1, 1201)]
    (tmp_path / "in.csv").write_text("\n".join(["n", *cells]))
    processes.env["CHECKPOINTS_FILES"] = str(tmp_path)
    page = signed_in(browser, *serve(processes, settings), **device)

    page.get_by_role("link", name="Nights", exact=True).click()
    page.get_by_role("link", name="New schedule").click()
    page.wait_for_url("/nights/new/")  # and for its script, which misses what is typed before it
    page.get_by_label("Name").fill("Numbers")
    page.get_by_label("Agent", exact=True).select_option("fussy")
    page.get_by_label("File").fill("in.csv")
    page.get_by_label("Cron line").fill("15 3 * * *")
    if device:
        page.get_by_role("button", name="Show the firings").click()
    expect(page.locator("#firings li", has_text="03:15 UTC")).to_have_count(5)
    page.get_by_role("button", name="Save").click()
    page.get_by_role("button", name=" now").click()

    arrives("Stopped at record 777 of 1,200")
    page.get_by_role("button", name="Set record 777 aside and resume").click()
    arrives("Finished, with 1 rejected.")
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()

    with open(download.value.path(), encoding="utf-8-sig") as file:
        assert [row["n"] for row in csv.DictReader(file)] == [c for c in cells if c != "n/a"]
    assert width_of(page) == page.viewport_size["width"]


@pytest.mark.thorough
def test_an_upload_is_read_in_another_encoding_with_what_was_typed_kept(
    processes, browser, settings, tmp_path
):
    (file := tmp_path / "in.csv").write_bytes("name,country\nSøren Kjær,DK\n".encode("mac-roman"))
    page = signed_in(browser, *serve(processes, settings), viewport={"width": 375, "height": 667})
    page.goto(urljoin(page.url, "/start/enrichment/"))
    page.get_by_label("File", exact=True).set_input_files(file)
    page.get_by_label("Key (optional)").fill("january")
    page.get_by_role("button", name="Preview").click()

    page.get_by_label("Encoding").fill("mac-roman")
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_text("Nothing has been started yet.")).to_be_visible()
    expect(page.locator("#encoding")).to_contain_text("Søren Kjær")
    page.get_by_role("button", name="Start").click()

    expect(page.get_by_role("status")).to_contain_text("Started")
    assert Run.objects.get(key="january").snapshot.encoding == "mac-roman"


@pytest.mark.thorough
def test_past_nights_are_previewed_run_and_delivered_on_a_phone(
    processes, browser, settings, tmp_path
):
    days = [str(datetime.now(UTC).date() - timedelta(days=back)) for back in (4, 3, 2)]
    for day in days[::2]:
        (tmp_path / f"in-{day}.csv").write_text('n\n1\n"2" x\n')
    processes.env["CHECKPOINTS_FILES"] = str(tmp_path)
    page = signed_in(browser, *serve(processes, settings), viewport={"width": 375, "height": 667})
    page.goto(urljoin(page.url, "/nights/new/"))
    page.get_by_label("Name").fill("Numbers")
    page.get_by_label("Agent", exact=True).select_option("fussy")
    page.get_by_label("File").fill("in-{date}.csv")
    page.get_by_label("Write each result to").fill("out/{date}.csv")
    page.get_by_role("button", name="Save").click()

    page.get_by_role("link", name="Run past nights").click()
    page.get_by_label("First night").fill(days[0])
    page.get_by_label("Last night").fill(days[-1])
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#backfill")).to_contain_text("Its file is missing")
    assert width_of(page) == 375
    page.get_by_role("button", name="Run 2 nights").click()

    until(lambda: Run.objects.filter(state="succeeded").count() == 2, "both nights")
    assert sorted(path.stem for path in tmp_path.glob("out/*")) == days[::2]
