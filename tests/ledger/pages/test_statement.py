"""The statement gives the same movements on its page, as CSV, from its command and in the API."""

import csv
import io
from datetime import datetime

import pytest

from ledger import amendments
from ledger.base import clock
from ledger.base.money import Money
from ledger.pages import paging
from runs.models import Token
from tests.support.commands import checkpoints
from tests.support.forms import Button
from tests.support.inline import finish, order
from tests.support.ledger_pages import words
from tests.support.provider import DROP


@pytest.fixture
def paid(database, monkeypatch, settings):
    settings.TIME_ZONE = "Asia/Tokyo"

    def enter(subject, moment, amount, currency="usd"):
        with monkeypatch.context() as patched:
            patched.setattr(clock, "now", lambda: datetime.fromisoformat(moment + "Z"))
            money = Money.of(amount, currency)
            return amendments.enter(
                "payment", subject, f"ch_{subject}", by="ada", reason="By phone", money=money
            )

    return enter


def rows(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


@pytest.mark.both_databases
def test_all_four_give_the_same_rows_for_a_day_in_the_sites_zone(operator, paid):
    paid("before", "2020-05-31 14:59", 100)
    paid("last", "2020-06-01 14:59", 300, "jpy")
    paid("first", "2020-05-31 15:00", 250)
    paid("after", "2020-06-01 15:00", 400)
    day = {"since": "2020-06-01", "until": "2020-06-01"}

    page = words(operator.get("/ledger/statement/", day))
    download = Button(operator, "/ledger/statement/", "Download as CSV").send(**day)
    printed = checkpoints("statement", "--since", day["since"], "--until", day["until"])
    bearer = {"Authorization": f"Bearer {Token.issue('books', ['ledger'], [], 'ada')}"}
    listed = operator.get("/api/movements", day, headers=bearer).json()

    assert "Total in JPY ¥300 1 movement Total in USD $2.50 1 movement" in page
    assert "+$2.50 ch_first 2020-06-01 00:00" in page
    found = rows(download.getvalue().decode())
    assert [
        (row["time"][:10], row["subject"], row["amount"], row["currency"]) for row in found
    ] == [
        ("2020-06-01", "first", "2.50", "USD"),
        ("2020-06-01", "last", "300", "JPY"),
    ]
    assert rows(printed.stdout) == found
    assert printed.stderr == "Total: 300 JPY\nTotal: 2.50 USD\n"
    assert sorted((each["subject"], each["amount"]) for each in listed["items"]) == [
        ("first", "2.50"),
        ("last", "300"),
    ]


def test_the_ledgers_filter_goes_by_the_date_that_it_shows_and_so_does_its_download(operator, paid):
    paid("in", "2020-05-31 15:00", 250), paid("out", "2020-05-31 14:59", 100)
    page = words(operator.get("/ledger/", {"since": "2020-06-01"}))
    assert ("Entered (JST)" in page, "ch_in 2020-06-01 00:00" in page, "ch_out" in page) == (
        True,
        True,
        False,
    )
    download = Button(operator, "/ledger/", "Download as CSV").send(since="2020-06-01")
    assert [row["created_at"] for row in rows(download.getvalue().decode())] == [
        "2020-06-01T00:00:00+09:00"
    ]


def test_the_totals_cover_every_page_and_say_what_they_leave_out(
    operator, provider, paid, monkeypatch, settings
):
    monkeypatch.setattr(paging, "PAGE_SIZE", 2)
    settings.CHECKPOINTS_PROVIDERS["payment"]["dedupes_for"] = 0
    for subject in "abc":
        paid(subject, "2020-06-01 12:00", 100)
    paid("old", "2020-06-01 11:00", None)
    provider.fail("payment", DROP)
    finish(order())

    first = operator.get("/ledger/statement/", {"since": "2020-06-01", "currency": "usd"})
    onward = first.text.partition('">Next page')[0].rpartition('href="')[2].replace("&amp;", "&")
    second = words(operator.get(f"/ledger/statement/{onward}"))

    assert ("ch_c" in first.text, "ch_b" in first.text, "ch_a" in first.text) == (True, True, False)
    assert ("ch_b" in second, "ch_a" in second, "Unknown ch_old" in second) == (False, True, True)
    assert "leave out 1 movement whose amount is unknown." in second
    assert "leave out 1 entry that is in doubt or being sent. Total in USD $3.00" in second


@pytest.mark.both_databases
def test_a_total_past_the_databases_integers_is_exact(operator, paid):
    for subject in range(11):
        paid(str(subject), "2020-06-01 12:00", 10**18 - 1)
    page = words(operator.get("/ledger/statement/", {"since": "2020-06-01"}))
    assert "$109,999,999,999,999,999.89" in page


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("action=paymnet", "There is no action named"),
        ("currency=dollars", "code of three letters"),
        ("since=2020-06-02&until=2020-06-01", "before the first day"),
    ],
)
def test_a_bad_filter_gives_no_statement(operator, query, said):
    for path in ("/ledger/statement/", "/ledger/statement.csv"):
        page = words(operator.get(f"{path}?{query}", follow=True))
        assert (said in page, "No movement" in page) == (True, False)
