"""Finding entries, reading them and taking them away."""

import csv
import io
import re
from datetime import UTC, datetime

import pytest
from django.core.management import call_command

from ledger import amendments
from ledger.base.wording import Description
from ledger.models import Entry
from ledger.pages import paging
from ledger.pages.formats import exact
from runs.engine import ledger_runs
from tests.support.inline import STAGES, drain, finish, order
from tests.support.ledger_pages import entry_of, markup, words

pytestmark = pytest.mark.usefixtures("database")


def enter(action, subject, confirmation_id, **changes):
    entry = amendments.enter(action, subject, confirmation_id, by="ada", reason="By phone")
    Entry.objects.filter(pk=entry.pk).update(**changes)
    return entry.pk


def listed(page):
    return [int(pk) for pk in re.findall(r'scope="row"><a href="/ledger/(\d+)/"', markup(page))]


def exported(client, query=""):
    content = client.get(f"/ledger/export.csv?{query}").getvalue().decode()
    return list(csv.DictReader(io.StringIO(content, newline="")))


def test_the_list_and_its_export_find_the_same_entries(operator):
    june = datetime(2020, 6, 1, 23, 59, tzinfo=UTC)
    a = enter("payment", "1042", "ch_Abc", created_at=june)
    b = enter("reservation", "1042", "res_1", state="reversed")
    c = enter("payment", "10420", "ch_100%")
    searches = {
        "": [a, b, c],
        "q=1042": [a, b],
        "q=%231042": [a, b],
        "q=042": [a, b, c],
        "q=res_1": [b],
        "q=CH_abc": [a],
        "q=%25": [c],
        "action=payment": [a, c],
        "state=reversed": [b],
        "q=1042&action=payment&state=confirmed": [a],
        "since=2020-06-01&until=2020-06-01": [a],
        "since=2020-06-02": [b, c],
        "since=0001-01-01&until=9999-12-31": [a, b, c],
        "q=nothing": [],
    }
    for query, found in searches.items():
        assert listed(operator.get(f"/ledger/?{query}")) == found[::-1], query
        assert [int(row["id"]) for row in exported(operator, query)] == found, query


@pytest.mark.parametrize("query", ["since=June", "state=lost", "q=%00"])
def test_a_bad_filter_says_so_rather_than_showing_everything(operator, query):
    enter("payment", "1042", "ch_1")
    for path in ("/ledger/", "/ledger/export.csv"):
        page = operator.get(f"{path}?{query}", follow=True)
        assert ("errorlist" in page.text, listed(page)) == (True, [])


def test_the_next_page_keeps_the_filter(operator, monkeypatch):
    monkeypatch.setattr(paging, "PAGE_SIZE", 1)
    first, _, last = (enter(STAGES[number % 2], str(number), "id") for number in range(3))
    page = operator.get("/ledger/?action=payment")
    onward = re.search(r'href="([^"]*after=[^"]*)">Next', page.text)[1].replace("&amp;", "&")
    assert listed(page) + listed(operator.get(f"/ledger/{onward}")) == [last, first]


def test_no_exported_cell_can_become_a_formula(operator):
    formulas = ["=1+1", "+A1", "-1+1", "@SUM(A1)", "\t=1", "\r=1", "＝1"]
    for formula in formulas:
        enter("payment", formula, 'a",=1 =2', detail=formula)

    cells = [(row["subject"], row["detail"], row["confirmation_id"]) for row in exported(operator)]

    inert = ["'" + each.replace("\t", "\t'").replace("\r", "\r'") for each in formulas]
    assert cells == [(each, each, 'a",=1 =2') for each in inert]


@pytest.mark.parametrize(
    ("currency", "shown", "cell"),
    [("usd", "$84.20", "84.20"), ("jpy", "¥8,420", "8420"), ("kwd", "KWD 8.420", "8.420")],
)
def test_a_payment_and_its_refund_are_in_their_currency(
    operator, provider, settings, currency, shown, cell
):
    settings.CHECKPOINTS_PROVIDERS["payment"]["undo"] = True
    finish(order(currency=currency))
    ledger_runs.start_undo(entry_of().pk, entry_of().version, "ada", "Returned")
    drain()

    assert words(operator.get("/ledger/")).count(shown) == 2
    rows = [(row["amount"], row["currency"]) for row in exported(operator, "action=payment")]
    assert rows == [(cell, currency.upper()), (f"-{cell}", currency.upper())]


@pytest.mark.parametrize("request_", [{}, {"amount": "1"}, {"amount": 1, "currency": "xyz"}])
def test_a_request_that_is_not_money_has_no_amount(request_):
    assert Description().money(request_) is None


def test_an_orders_page_reads_as_its_story(operator, provider):
    provider.fail("notification", (402, {}))
    run = finish(order())
    paid, reserved = entry_of("payment"), entry_of("reservation")

    story = words(operator.get(run.get_absolute_url())).partition("The order ")[2]

    assert re.match(
        rf"Paid .*?\$84\.20 id-1 {exact(paid.confirmed_at)} "
        rf"Reserved .*?2 × LAMP-1 id-2 {exact(reserved.confirmed_at)} "
        r"Notification \W*Refused customer@example\.com",
        story,
    )


def test_a_providers_token_is_sent_and_never_stored_or_logged(provider, settings, capsys, caplog):
    token = "plain-looking-words"
    settings.CHECKPOINTS_PROVIDERS["payment"].update(token=token, lookup=True)
    provider.fail("payment", *[(status, {"error": f"bad {token}"}) for status in (401, 500)])
    provider.fail("payment?", (402, {"refused": f"bad {token}"}))
    caplog.set_level("INFO")

    assert "was refused: bad [redacted]" in finish(order()).error

    assert [headers["Authorization"] for _, headers in provider.requests] == [f"Bearer {token}"] * 3
    call_command("dumpdata", "ledger", "runs")
    assert token not in "".join(capsys.readouterr()) + caplog.text
