"""An operator's and an admin's stories, each twice over, judged by the sandbox's own record."""

import csv
import json
import os
import sqlite3
import threading
from collections import Counter
from contextlib import closing
from decimal import Decimal
from http.server import ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from checkpoints_site.sandbox import server
from checkpoints_site.sandbox.record import Record
from runs.models import BulkResume, Run
from tests.browser.test_demo import serve
from tests.support.browsing import signed_in, width_of
from tests.support.inline import order
from tests.support.waiting import reaches, until

SCREENS = {"desktop": {"width": 1100, "height": 800}, "phone": {"width": 375, "height": 667}}
WAYS = [("phone", False)]
if os.environ.get("TEST_ALL"):
    WAYS += [("phone", True), ("desktop", False), ("desktop", True)]


class Sandbox(server.Handler):
    failing = {}

    def do_POST(self):
        if status := self.failing.get(self.path.strip("/")):
            self.rfile.read(int(self.headers["Content-Length"]))
            return self._json(status, {"error": "not now"})
        return super().do_POST()


@pytest.fixture
def sandbox(processes, tmp_path, monkeypatch):
    monkeypatch.setattr(server, "ANSWER_SECONDS", 0)
    Sandbox.record, Sandbox.failing = Record(tmp_path / "sandbox.sqlite3"), {}
    with ThreadingHTTPServer(("127.0.0.1", 0), Sandbox) as served:
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        for action in ("payment", "reservation"):
            processes.env[f"CHECKPOINTS_{action.upper()}_URL"] = (
                f"http://127.0.0.1:{served.server_port}/{action}"
            )
        processes.env["CHECKPOINTS_PAYMENT_UNDO"] = "1"
        yield Sandbox
        served.shutdown()


def money_moved(sandbox):
    with closing(sqlite3.connect(sandbox.record.path)) as record:
        rows = record.execute(
            "SELECT id, action, request FROM effects WHERE action LIKE 'payment%' AND id NOT NULL"
        ).fetchall()
    return Counter(
        (
            made,
            Decimal(request["amount"]) / (100 if action == "payment" else -100),
            request["currency"].upper(),
        )
        for made, action, request in ((*row[:2], json.loads(row[2])) for row in rows)
    )


@pytest.mark.parametrize(("screen", "scripts"), WAYS)
@pytest.mark.thorough
def test_two_outages_two_refunds_and_three_orders_under_one_number(
    processes, browser, sandbox, settings, screen, scripts
):
    page = signed_in(
        browser, *serve(processes, settings), viewport=SCREENS[screen], java_script_enabled=scripts
    )

    def see(text):
        expect(page.locator("main")).to_contain_text(text, timeout=15_000)
        assert width_of(page) <= SCREENS[screen]["width"]

    def click(name, role="link"):
        page.get_by_role(role, name=name).first.click()

    def amend(link, says, button="Save amendment"):
        click(link)
        see(says)
        page.get_by_label("Reason").fill("The customer asked.")
        click(button, "button")
        see("Recorded")

    def at_rest():
        moving = Run.objects.filter(state__in=["queued", "running", "waiting"])
        until(lambda: not (BulkResume.objects.filter(state="running") or moving.all()), "rest")
        page.reload()

    def check_the_statement(*totals):
        page.goto("/ledger/statement/?action=payment&since=2020-01-01")  # a month may end meanwhile
        for total in totals:
            expect(page.locator("#totals")).to_contain_text(total)
        see("Statement")
        with page.expect_download() as download:
            click("Download as CSV", "button")
        rows = csv.DictReader(download.value.path().read_text().splitlines())
        stated = Counter(
            (row["confirmation_id"], Decimal(row["amount"]), row["currency"]) for row in rows
        )
        assert stated == money_moved(sandbox)

    for outage in "ab":
        sandbox.failing["payment"] = 429
        for run in [order(order_id=f"{outage}{number}", amount=100) for number in range(3)]:
            reaches(run, "failed")
        sandbox.failing.clear()
        page.goto("/")
        click("3 orders stopped at payment")
        see("3 are safe to resume")
        expect(page.locator("#bulk-resume")).to_have_count(0)
        page.get_by_label("Runs per minute").fill("2400")
        click("Resume all 3 safe", "button")
        see("Began to resume 3 orders.")
        at_rest()
        see("Resumed 3 of 3: 3 succeeded.")
    check_the_statement("$6.00")

    sandbox.failing["reservation"] = 402
    run = reaches(order(order_id="7001", amount=10000), "failed")
    for refunded, amount, currency, shown in [
        ("$100.00", 6000, "usd", "$60.00"),
        ("$60.00", 95000, "eur", "€950.00"),
    ]:
        page.goto(run.get_absolute_url())
        click("Cancel…")
        see(refunded)
        click("Cancel this run", "button")
        page.goto("/")
        see(f"Needs a refund: the customer was charged {refunded}")
        click("Review payment")
        amend("Refund it", f"return {refunded} to the customer", "Refund it")
        at_rest()
        check_the_statement("$6.00")

        run = reaches(order(order_id="7001", amount=amount, currency=currency), "blocked")
        page.goto("/")
        click("Review payment")
        amend("Do it again", f"the customer will be charged {shown} again")
        see(f"Sends payment of {shown}.")
        click("Resume", "button")
        see("Resumed.")
        at_rest()
        see(f"The customer has been charged {shown}.")

    sandbox.failing.clear()
    click("Resume", "button")
    see("Resumed.")
    at_rest()
    check_the_statement("$6.00", "€950.00")
    for confirmation_id, _, _ in money_moved(sandbox):
        page.goto(f"/ledger/?q={confirmation_id}")
        expect(page.get_by_role("link", name="Payment for")).to_have_count(1)
    page.goto("/")
    see("Nothing needs a person")
