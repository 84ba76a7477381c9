"""A newcomer's first minutes, against the real `serve --demo`."""

import sqlite3
from contextlib import closing
from functools import cache

import pytest
from django.contrib.auth.hashers import PBKDF2PasswordHasher, make_password
from django.contrib.auth.models import User
from playwright.sync_api import expect

from checkpoints_site.roles import give_role
from tests.support.browsing import printed, signed_in, width_of
from tests.support.inline import STAGES, finish, order
from tests.support.processes import Processes
from tests.support.waiting import reaches


def test_resume_finishes_the_failed_order_and_night_and_a_killed_worker_is_survived(
    browser, tmp_path
):
    with Processes(tmp_path) as processes:
        real = {"DATABASE_URL": f"sqlite:///{tmp_path}/real.sqlite3"}
        demo = processes.spawn("serve", "--demo", "--port", 0, **real)
        page = signed_in(browser, demo, "admin", printed(demo, r"password (\S+)"))
        heading = page.get_by_role("heading", level=1)

        page.get_by_role("link", name="Research:").first.click()
        page.get_by_role("button", name="Kill its worker").click()
        expect(page.get_by_text("Its worker was killed by SIGKILL.")).to_be_visible()
        page.get_by_text("Show", exact=True).click()
        expect(page.locator(".as-of")).not_to_have_text(page.locator(".as-of").inner_text())
        # Refreshing took neither the open section nor the focus away.
        expect(page.locator("#input")).to_have_attribute("open", "")
        expect(page.get_by_text("Show", exact=True)).to_be_focused()

        page.goto("/")
        urgent = page.locator("#needs-a-person li")
        urgent.filter(has_text="Order 1042").get_by_role("button", name="Resume").click()
        expect(heading).to_have_text("Order 1042 Succeeded")
        expect(page.locator("#charges")).to_contain_text("1 by the sandbox's own count, 1 in the")

        for number, label, right in (
            (1041, "Payment method", "pm_visa"),
            (1043, "Email", "customer1043@example.com"),
        ):
            page.goto("/")
            urgent.get_by_role("link", name=f"Order {number}").click()
            page.get_by_role("link", name="Correct").click()
            page.get_by_label(label).fill(right)
            page.get_by_role("button", name="Show the plan").click()
            page.get_by_label("Why").fill("The customer rang.")
            page.get_by_role("button", name="Mend and resume").click()
            expect(heading).to_have_text(f"Order {number} Succeeded")

        page.goto("/")
        page.get_by_role("link", name="Answer").click()
        expect(page.get_by_text("Accept this $1,200.00 order?")).to_be_visible()
        page.get_by_role("button", name="Approve").click()
        expect(heading).to_have_text("Checkout 7001 Succeeded")

        page.goto("/")
        expect(urgent.filter(has_text="Order 1045")).to_contain_text("Review notification")
        page.get_by_role("link", name="Mailbox").click()
        expect(page.get_by_role("row", name="Your order 1045 is confirmed")).to_have_count(1)

        page.goto("/")
        night = urgent.filter(has_text="Stopped at record 31,240 of 50,000")
        night.get_by_role("button", name="Resume").click()
        expect(heading).to_contain_text("Succeeded")
        expect(page.get_by_text("50,000 of 50,000 records")).to_be_visible()

    with closing(sqlite3.connect(tmp_path / "home/demo/sandbox.sqlite3")) as record:
        done = "SELECT action FROM effects WHERE subject = ? AND id NOT NULL ORDER BY rowid"
        for subject, then in (
            ("1041", "reservation"),
            ("1042", "reservation"),
            ("1043", "reservation"),
            ("7001", "reservation"),
            ("7002", "payment/undo"),
        ):
            assert [action for (action,) in record.execute(done, [subject])] == ["payment", then]
        mail = record.execute("SELECT recipient FROM messages WHERE subject LIKE '% 1042 %'")
        assert mail.fetchall() == [("customer1042@example.com",)]
    assert not (tmp_path / "real.sqlite3").exists()


@cache
def hashed(password):
    """Once for all tests, since the product's hasher is slow on purpose."""
    return make_password(password, hasher=PBKDF2PasswordHasher())


def an_admin(settings):
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.PBKDF2PasswordHasher"]
    give_role(User.objects.create(username="admin", password=hashed("a test's password")), "admin")
    return "admin", "a test's password"


def serve(processes, settings, *arguments):
    credentials = an_admin(settings)
    return processes.spawn("serve", "--port", 0, *arguments), *credentials


@pytest.mark.thorough
def test_resume_works_on_a_phone_with_scripts_off(processes, browser, provider, settings):
    provider.fail("reservation", (402, {"refused": "out of stock"}))
    run = finish(order())
    phone = {"java_script_enabled": False, "viewport": {"width": 375, "height": 667}}
    page = signed_in(browser, *serve(processes, settings), **phone)

    expect(page.get_by_role("button", name="Resume")).to_be_in_viewport()
    page.get_by_role("button", name="Resume").click()
    reaches(run, "succeeded")
    page.get_by_role("link", name="Reload").click()

    expect(page.get_by_role("heading", level=1)).to_have_text("Order 1042 Succeeded")
    assert width_of(page) == 375
    assert provider.done() == STAGES


@pytest.mark.thorough
def test_a_page_that_cannot_refresh_says_so(processes, browser, settings):
    order()
    server, *credentials = serve(processes, settings, "--workers", 0)
    page = signed_in(browser, server, *credentials)
    expect(page.get_by_text("This page can't refresh")).to_be_hidden()

    processes.kill_host(server)

    expect(page.get_by_text("This page can't refresh")).to_be_visible()
