import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from ledger.models import Entry
from runs.engine import Fatal
from tests.support.inline import STAGES, finish, order, ran
from tests.support.ledger_pages import markup
from tests.support.provider import DROP
from tests.support.waiting import fresh

pytestmark = pytest.mark.usefixtures("database")

MARKUP = "<script>alert(1)</script>"


def pages_of(run):
    entries = [f"/ledger/{entry.pk}/" for entry in Entry.objects.all()]
    return ["/", "/runs/", f"/runs/{run.pk}/", f"/runs/{run.pk}/cancel/", "/ledger/", *entries]


@pytest.fixture
def refused(provider):
    provider.fail("reservation", *[(402, {"refused": f"out of stock {MARKUP}"})] * 2)
    return finish(order(order_id=MARKUP, key=MARKUP))


def test_every_page_and_button_is_behind_sign_in(client, refused):
    for path in pages_of(refused):
        assert client.get(path).url == f"/sign-in/?next={path}"
    client.post(f"/runs/{refused.pk}/resume/")
    assert fresh(refused).state == "failed"
    assert client.get("/", headers={"HX-Request": "true"})["HX-Refresh"] == "true"


def test_resume_needs_a_post_with_its_token(operator, refused):
    strict = Client(enforce_csrf_checks=True)
    strict.cookies = operator.cookies
    assert operator.get(f"/runs/{refused.pk}/resume/").status_code == 405
    assert strict.post(f"/runs/{refused.pk}/resume/").status_code == 403
    assert fresh(refused).state == "failed"


def test_a_second_press_sends_nothing_even_after_the_run_has_failed_again(
    operator, provider, refused
):
    def press():
        return operator.post(f"/runs/{refused.pk}/resume/", {"attempt": 1}, follow=True).text

    press()
    assert "already resumed by operator, and is queued" in press()
    finish(refused)
    assert "has stopped again since" in press()
    assert (finish(refused).state, provider.asked()["reservation"]) == ("failed", 2)


def test_a_payment_in_doubt_comes_first_and_leads_to_its_entry(operator, provider, settings):
    settings.CHECKPOINTS_PROVIDERS["payment"]["dedupes_for"] = 0
    provider.fail("payment", DROP)
    finish(order())
    finish(order(order_id="1043"))

    page = markup(operator.get("/"))

    assert page.index("The customer may have been charged $84.20") < page.index("Order 1043")
    assert f'href="/ledger/{Entry.objects.first().pk}/">Review payment' in page


def test_an_orders_page_shows_each_confirmation_id(operator, provider):
    page = operator.get(finish(order()).get_absolute_url()).text
    assert all(f"<code>{provider.ids()[stage]}</code>" in page for stage in STAGES)


def test_a_long_runs_page_is_small_and_shows_the_failure_first(operator):
    def long(steps):
        def agent(run):
            for number in range(steps):
                run.step(f"source {number}", lambda: "text " * 4000)
            run.step("last", lambda: (_ for _ in ()).throw(Fatal("it broke")))

        run = ran(agent)
        with CaptureQueriesContext(connection) as queries:
            return operator.get(run.get_absolute_url()).text, len(queries)

    (_, few_queries), (page, queries) = long(2), long(500)

    assert page.index("Stopped at last: it broke.") < page.index("source 499")
    assert "Next page" in page
    assert (len(page) < 50_000, queries) == (True, few_queries)


@pytest.mark.parametrize("path", ["/runs/?after=x", "/ledger/?after=x", "/ledger/99/", "/runs/1/"])
def test_a_mistyped_address_is_not_found(operator, path):
    assert operator.get(path).status_code == 404
