import pytest
from playwright.sync_api import expect

from runs.engine import Upload
from runs.models import Run
from tests.browser.test_demo import serve
from tests.runs.files.test_workbook import saved, workbook
from tests.support.browsing import signed_in

CLIENTS = [["Liste", None, "Lundi"], ["Nom", "Adr.", "Ligne"], ["Ana", "a@example.com", "0612"]]


@pytest.mark.thorough
def test_a_workbook_is_asked_about_on_a_phone_with_scripts_off(
    processes, browser, settings, tmp_path
):
    (tmp_path / "in.xlsx").write_bytes(saved(workbook(Clients=CLIENTS, Info=[["Date", "Lundi"]])))
    phone = {"java_script_enabled": False, "viewport": {"width": 375, "height": 667}}
    page = signed_in(browser, *serve(processes, settings), **phone)
    page.goto("/start/enrichment/")
    page.get_by_label("File", exact=True).set_input_files(tmp_path / "in.xlsx")
    page.get_by_role("button", name="Preview").click()

    page.get_by_role("radio", name="Clients").check()
    page.get_by_role("button", name="Use this sheet").click()
    expect(page.get_by_role("radio", name="Row 2 Nom")).to_be_checked()
    page.get_by_role("button", name="Use this header").click()
    page.get_by_label("What Adr. holds").select_option("email")
    page.get_by_role("button", name="Use these meanings").click()
    expect(page.locator("#columns")).to_contain_text("Read as email")
    page.get_by_role("button", name="Start").click()

    expect(page.get_by_text("Started Enrichment of in.xlsx")).to_be_visible()
    file = Upload(Run.objects.get().snapshot)
    assert (file.sheet, file.header_row, file.meanings) == ("Clients", 2, {"Adr.": "email"})
