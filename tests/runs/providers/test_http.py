"""What an HTTP provider's answers and address mean, judged by the requests that it got."""

from base64 import b64encode
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from django.core.management import call_command

from ledger.base import clock
from ledger.models import Entry
from runs.alerts import delivery
from runs.engine import start
from runs.models import Worker
from runs.providers.waits import retry_after
from tests.support.inline import STAGES, finish, order
from tests.support.time import skip

NOON = "Sun, 06 Nov 1994 12:00:00 GMT"


@pytest.fixture
def payment(database, provider, settings):
    return settings.CHECKPOINTS_PROVIDERS["payment"]


def due_in(run):
    return (run.due_at - clock.now()).total_seconds()


@pytest.mark.parametrize(
    ("asked", "seconds"),
    {
        " 60 ": 60,
        "1.5": 1.5,
        "0": 0,
        "9" * 5000: 10**10,
        "Sun, 06 Nov 1994 12:02:00 GMT": 120,
        "Sunday, 06-Nov-94 12:02:00 GMT": 120,
        "Sun Nov  6 12:02:00 1994": 120,
        "Sun, 06 Nov 1994 11:00:00 GMT": 0,
        **dict.fromkeys(["", "soon", "-5", "nan", "inf", "1e9", "²", "Sun, 99 Nov 1994 12:00 GMT"]),
        f"Sun, 06 Nov {'9' * 30} 12:00:00 GMT": None,
    }.items(),
    ids=lambda value: str(value)[:30],
)
def test_retry_after_is_read_by_the_providers_clock(asked, seconds):
    assert retry_after({"Retry-After": asked, "Date": NOON}) == seconds


@pytest.mark.parametrize(("status", "state"), [(429, "unsent"), (503, "unknown"), (409, "unknown")])
def test_it_waits_as_asked_more_often_than_it_has_tries(payment, provider, status, state):
    provider.fail("payment", *[(status, {}, {"Retry-After": "60"})] * 5)
    run = order()
    for sends in range(1, 6):
        run = finish(run)
        assert (run.reason, Entry.objects.get().state) == ("provider", state)
        assert (provider.asked()["payment"], 55 < due_in(run) <= 60) == (sends, True)
        skip(seconds=60)
    assert (finish(run).state, provider.done()) == ("succeeded", STAGES)
    assert len(set(provider.keys("payment"))) == 1


def test_it_waits_until_a_date(payment, provider):
    until = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)
    provider.fail("payment", (429, {}, {"Retry-After": until}))
    assert 3590 < due_in(finish(order())) <= 3601


@pytest.mark.parametrize(("asked", "sends"), [("soon", 4), ("99999999999999", 1)])
def test_a_senseless_wait_leaves_no_doubt_and_is_not_waited(payment, provider, asked, sends):
    provider.fail("payment", *[(429, {}, {"Retry-After": asked})] * 9)
    assert (finish(order()).reason, provider.asked()["payment"]) == ("not_sent", sends)


def test_a_503_with_no_key_is_never_sent_again(payment, provider):
    payment["dedupes_for"] = 0
    provider.fail("payment", (503, {}, {"Retry-After": "1"}))
    assert (finish(order()).reason, provider.asked()["payment"]) == ("in_doubt", 1)


@pytest.mark.parametrize("dedupes_for", [0, 86_400])
def test_a_lookup_waits_as_asked_and_nothing_is_sent_meanwhile(payment, provider, dedupes_for):
    payment.update(dedupes_for=dedupes_for, lookup=True)
    provider.fail("payment", 500)
    provider.fail("payment?", (429, {}, {"Retry-After": "60"}))
    run = finish(order())
    assert (run.reason, 55 < due_in(run) <= 60) == ("provider", True)
    assert provider.asked()["payment"] == 1


def test_a_web_page_is_fetched_again_when_its_site_asks(database, provider):
    provider.fail("busy", (429, {}, {"Retry-After": "60"}))
    run = finish(start("research", input={"question": "Why?", "sources": [provider.page("busy")]}))
    assert (run.state, 55 < due_in(run) <= 61) == ("waiting", True)
    skip(seconds=61)
    assert "Read 1 of 1." in finish(run).result["report"]


def test_research_goes_on_without_a_site_that_is_always_busy_or_needs_a_login(database, provider):
    provider.fail("busy", *[(429, {}, {"Retry-After": "60"})] * 20)
    sources = [provider.page("a"), provider.page("busy"), provider.page("b")]
    sources[2] = sources[2].replace("://", "://ann:sesame@")
    run = start("research", input={"question": "Why?", "sources": sources})
    for _ in range(13):
        run = finish(run)
        skip(seconds=61)

    assert "Read 1 of 3." in run.result["report"]
    assert "sesame" not in str([run.result, *run.steps.values()])


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ({"detail": "No such SKU", "title": "Invalid"}, "No such SKU"),
        ({"error": {"message": "No such SKU", "code": 7}}, "No such SKU"),
        ({"error": "Bad Request", "message": ["a is odd", "b is odd"]}, "a is odd; b is odd"),
        ({"errors": [{"title": "Invalid", "detail": "No such SKU"}]}, "No such SKU"),
        (
            {"detail": [{"loc": ["body", 0], "msg": "Required", "input": "4242"}]},
            "body.0: Required",
        ),
        ({"amount": ["Too large."], "card": "4242"}, "amount: Too large."),
        ("No such\nSKU", "No such SKU"),
    ],
)
def test_the_providers_reason_is_shown_and_decides_nothing(payment, provider, body, said):
    provider.fail("payment", *[(422, body)] * 4)
    assert finish(order()).error.endswith(f"may have happened: the provider answered 422: {said}")


def test_a_402_gives_its_reason_in_any_shape(payment, provider):
    provider.fail("payment", (402, {"error": {"message": "No funds"}}))
    assert finish(order()).error.endswith("was refused: No funds")


@pytest.mark.parametrize(
    ("login", "sent", "secret"), [("shop:p%40%C3%9Fw", "shop:p@ßw", "p@ßw"), ("k3y", "k3y:", "k3y")]
)
def test_a_login_in_the_address_is_sent_and_never_kept(
    payment, provider, capsys, caplog, login, sent, secret
):
    payment["url"] = payment["url"].replace("://", f"://{login}@")
    encoded = b64encode(sent.encode()).decode()
    provider.fail("payment", *[(401, {"detail": f"{secret} ({encoded}) is wrong"})] * 4)
    run = finish(order())

    assert provider.requests[0][1]["Authorization"] == f"Basic {encoded}"
    assert run.error.endswith("401: [redacted] ([redacted]) is wrong")
    call_command("dumpdata", "ledger", "runs")
    kept = capsys.readouterr().out + caplog.text
    assert [each for each in (login, secret, encoded) if each in kept] == []


def test_a_token_outranks_a_login(payment, provider):
    payment.update(url=payment["url"].replace("://", "://shop:pw@"), token="t0ken")
    finish(order())
    assert provider.requests[0][1]["Authorization"] == "Bearer t0ken"


def test_the_monitor_gets_its_login_too(database, provider, settings):
    settings.CHECKPOINTS_MONITOR_URL = provider.page("ping").replace("://", "://shop:pw@")
    Worker.objects.create(id="w", pid=1, queue="default", seen_at=clock.now())
    delivery.ping_monitor()
    assert [headers["Authorization"] for _, headers in provider.requests] == ["Basic c2hvcDpwdw=="]
