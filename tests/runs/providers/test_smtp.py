"""An order's notification through a real mail server, judged by the messages that it took."""

import base64
import ssl
from contextlib import ExitStack
from urllib.parse import quote

import pytest
import trustme
from django.core.management import call_command

from ledger.base import clock
from ledger.models import Entry
from runs.agents.fulfillment.actions import order_action
from runs.engine.executor import execute
from runs.engine.watch import Watch
from runs.providers import smtp
from tests.support.inline import ORDER, claim, finish, order, ran, resumed
from tests.support.ledger_pages import words
from tests.support.mail import HANG_UP, SILENCE, MailServer
from tests.support.postgres import free_port
from tests.support.time import skip
from tests.support.waiting import fresh

pytestmark = pytest.mark.usefixtures("database")


@pytest.fixture
def config(provider, settings):
    found = settings.CHECKPOINTS_PROVIDERS["notification"]
    found["from"] = "Shop <shop@example.com>"
    return found


@pytest.fixture
def serve(config):
    def start(url="smtp://{}", **options):
        server = stack.enter_context(MailServer(**options))
        config["url"] = url.format(server.address)
        return server

    with ExitStack() as stack:
        yield start


@pytest.fixture
def certified(tmp_path, monkeypatch):
    """Makes a server's TLS context. Unless told otherwise, it is one that the client trusts."""

    def context(name="127.0.0.1", *, trusted=True):
        made = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        (authority if trusted else trustme.CA()).issue_cert(name).configure_cert(made)
        return made

    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    return context


def notification():
    return Entry.objects.get(action="notification")


def first_try(**changes):
    run = order(**changes)
    execute(claim(), Watch())
    return fresh(run)


def test_the_message_names_the_order_and_its_message_id_is_the_confirmation(serve):
    mail = serve()
    run = finish(order(items=[{"sku": "LAMP-1\n.\nÜ", "quantity": 2}]))

    (message,) = mail.messages
    assert (mail.recipients, message["To"]) == ([ORDER["email"]], ORDER["email"])
    assert message["Subject"] == "Your order 1042 is confirmed"
    assert message["Message-ID"] == run.result["notification"]
    assert message.get_content().splitlines()[-3:] == ["2 × LAMP-1", ".", "Ü"]


def test_the_queue_id_is_kept_beside_the_confirmation_and_finds_the_entry(serve, operator):
    mail = serve()
    finish(order())
    entry = notification()

    assert entry.confirmation_id == mail.messages[0]["Message-ID"]
    page = words(operator.get(entry.get_absolute_url()))
    assert "The provider said 250 Taken, and queued as 4QX1" in page
    assert entry.get_absolute_url() in operator.get("/ledger/", {"q": "4QX1"}).text
    assert entry.get_absolute_url() not in operator.get("/ledger/", {"q": "4QX2"}).text


@pytest.mark.parametrize(("scheme", "option"), [("smtp", "tls_context"), ("smtps", "smtps")])
@pytest.mark.parametrize(
    ("certificate", "delivered"),
    [({}, True), ({"trusted": False}, False), ({"name": "other.test"}, False)],
    ids=["trusted", "untrusted", "another host's"],
)
def test_only_a_trusted_server_gets_the_password_and_the_message(
    serve, certified, config, scheme, option, certificate, delivered
):
    config["token"] = "open sesame"
    mail = serve(
        scheme + "://shop@{}", password="open sesame", **{option: certified(**certificate)}
    )
    run = first_try()

    if delivered:
        assert (run.state, mail.sign_ins, mail.encrypted) == ("succeeded", ["shop"], True)
    else:
        assert (notification().state, mail.sign_ins, mail.messages) == ("unsent", [], [])
        assert "certificate" in run.error


@pytest.mark.parametrize(("query", "delivered"), [("", 0), ("?tls=off", 1)])
def test_another_host_must_offer_tls_unless_it_is_turned_off(serve, monkeypatch, query, delivered):
    monkeypatch.setattr(smtp, "_is_loopback", lambda host: False)
    mail = serve("smtp://{}" + query)
    first_try()
    assert len(mail.messages) == delivered


@pytest.mark.parametrize("password", ["p@ss/w:rd", "pässwörd"])
def test_the_name_and_password_can_be_in_the_address(serve, password):
    mail = serve(f"smtp://shop%40example.com:{quote(password, safe='')}@{{}}", password=password)
    assert (first_try().state, mail.sign_ins) == ("succeeded", ["shop@example.com"])


@pytest.mark.parametrize(("password", "given_in"), [("hunter2", "token"), ("hunter3", "url")])
def test_a_wrong_password_sends_nothing_and_is_never_stored(
    serve, config, capsys, password, given_in
):
    config["token"] = password if given_in == "token" else ""
    mail = serve(f"smtp://shop:{password * (given_in == 'url')}@{{}}", password="another")
    run = finish(order())

    assert (run.state, notification().state, mail.messages) == ("failed", "unsent", [])
    assert "535" in run.error
    call_command("dumpdata", "ledger", "runs")
    stored = capsys.readouterr().out
    assert "535" in stored
    assert password not in stored
    assert base64.b64encode(f"\0shop\0{password}".encode()).decode() not in stored


@pytest.mark.parametrize(
    ("phase", "fault"),
    [
        *[(phase, HANG_UP) for phase in ("greeting", "EHLO", "STARTTLS", "MAIL", "RCPT", "DATA")],
        *[(phase, "554 Not you") for phase in ("greeting", "STARTTLS", "MAIL")],
        ("DATA", "250 Not what was asked"),
    ],
)
def test_what_surely_was_not_taken_is_sent_again(serve, certified, phase, fault):
    mail = serve(tls_context=certified())
    mail.faults[phase] = fault
    run = first_try()
    assert (run.state, notification().state, mail.messages) == ("waiting", "unsent", [])

    assert (finish(run).state, len(mail.messages)) == ("succeeded", 1)


@pytest.mark.parametrize(
    ("phase", "fault"),
    [
        *[(phase, "451 Later") for phase in ("greeting", "EHLO", "MAIL", "RCPT", "DATA", "dot")],
        *[(phase, "454 Later") for phase in ("STARTTLS", "AUTH")],
        *[(phase, "421 Closing") for phase in ("EHLO", "AUTH", "dot")],
    ],
)
def test_a_4xx_in_any_phase_is_waited_out_and_spends_no_try(
    serve, certified, settings, phase, fault
):
    settings.CHECKPOINTS_RETRY_SECONDS = 1
    mail = serve("smtp://shop:sesame@{}", password="sesame", tls_context=certified())
    mail.faults[phase] = fault
    run = finish(order())

    assert (run.reason, notification().state, mail.messages) == ("provider", "unsent", [])
    assert fault in run.error
    assert 5 < (run.due_at - clock.now()).total_seconds() <= 20
    assert not run.steps.exclude(tries_spent=0)
    skip(seconds=20)
    assert (finish(run).state, len(mail.messages)) == ("succeeded", 1)


def test_a_password_that_a_4xx_repeats_is_not_stored(serve):
    serve("smtp://shop:sesame@{}", password="sesame").faults["AUTH"] = "454 sesame? Later"
    run = first_try()
    assert "454 [redacted]? Later" in run.error
    assert "sesame" not in run.traceback


def test_no_connection_means_that_it_was_not_sent(config):
    config["url"] = f"smtp://127.0.0.1:{free_port()}"
    assert "no connection" in first_try().error
    assert notification().state == "unsent"


@pytest.mark.parametrize("phase", ["RCPT", "DATA", "dot"])
def test_a_5xx_about_the_message_is_a_refusal_that_waits_for_a_person(serve, phase):
    mail = serve()
    mail.faults[phase] = "550 No such mailbox"
    run = finish(order())
    assert (run.state, notification().state, mail.messages) == ("failed", "refused", [])
    assert "550 No such mailbox" in run.error

    assert (resumed(run).state, len(mail.messages)) == ("succeeded", 1)


@pytest.mark.parametrize("fault", [HANG_UP, SILENCE, "gibberish", "250 " + "long " * 2000], ids=len)
def test_no_clear_answer_after_the_final_dot_is_doubt_and_is_never_sent_again(serve, config, fault):
    config["timeout"] = 1 if fault == SILENCE else 30
    mail = serve()
    mail.faults["dot"] = fault

    run = resumed(finish(order()))

    assert (run.state, notification().state, len(mail.messages)) == ("blocked", "unknown", 1)


@pytest.mark.parametrize("fault", [HANG_UP, SILENCE, "421 Going down", "500 What?"])
def test_it_is_delivered_whatever_becomes_of_the_goodbye(serve, fault):
    mail = serve()
    mail.faults["QUIT"] = fault
    assert (first_try().state, len(mail.messages)) == ("succeeded", 1)


@pytest.mark.parametrize(
    ("email", "utf8", "recipients"),
    [
        ("josé@example.com", True, ["josé@example.com"]),
        ("josé@example.com", False, []),
        ("=?utf-8?q?other?=@example.com", True, []),
        ("=?utf-8?q?a=0D=0ABcc=3A_other?=@example.com", True, []),
        ("jose@bücher.example.com", False, ["jose@xn--bcher-kva.example.com"]),
    ],
)
def test_an_unusual_address_is_delivered_or_refused_but_never_mangled(
    serve, email, utf8, recipients
):
    mail = serve(enable_SMTPUTF8=utf8)
    first_try(email=email)
    assert notification().state == ("confirmed" if recipients else "refused")
    assert mail.recipients == [message["To"] for message in mail.messages] == recipients


@pytest.mark.parametrize("number", ["1\r\nBcc: {}", "1\u2028Bcc: {}", "=?utf-8?q?1=0D=0ABcc:_{}?="])
def test_an_order_number_cannot_add_a_header(serve, number):
    mail, notify = serve(), order_action("notification")
    subject = number.format("other@example.com")
    ran(lambda run: vars(run.effect(notify, subject, email=ORDER["email"], items=[])))

    (message,) = mail.messages
    assert (message["Bcc"], mail.recipients) == (None, [ORDER["email"]])
    assert message["Subject"].endswith(" is confirmed")


@pytest.mark.parametrize("sender", ["", "shop", "shop@", "a@example.com, b@example.com"])
def test_a_bad_sender_is_named_before_anyone_is_charged(serve, config, provider, sender):
    serve()
    config["from"] = sender
    assert "CHECKPOINTS_NOTIFICATION_FROM must be" in finish(order()).error
    assert not provider.requests
