"""The same orders against localstripe, which others wrote and which ignores idempotency keys."""

import asyncio
import threading

import pytest
from aiohttp import web
from localstripe import resources, server

from ledger.models import Entry
from ledger.protocol import calls
from runs.engine.ledger_runs import start_undo
from tests.support.inline import finish, order


@pytest.fixture(scope="module")
def port():
    loop, runner = asyncio.new_event_loop(), web.AppRunner(server.app)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0).start())
    (thread := threading.Thread(target=loop.run_forever, daemon=True)).start()
    yield runner.addresses[0][1]
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.run_until_complete(runner.cleanup())
    for webhook in asyncio.all_tasks(loop):
        webhook.cancel()
    loop.run_until_complete(asyncio.sleep(0))
    loop.close()


@pytest.fixture(autouse=True)
def localstripe(database, provider, settings, port, monkeypatch):
    def accept_a_newer_parameter(self, automatic_payment_methods, **params):
        create(self, **params)

    create = resources.PaymentIntent.__init__
    monkeypatch.setattr(resources.PaymentIntent, "__init__", accept_a_newer_parameter)
    monkeypatch.setattr(resources.Store, "dump_to_disk", lambda self: None)
    resources.store.clear()
    url = f"stripe+http://127.0.0.1:{port}"
    settings.CHECKPOINTS_PROVIDERS["payment"].update(url=url, token="sk_test_localstripe")


def held(kind):
    return [each for each in resources.store.values() if each.object == kind]


def test_a_payment_and_its_refund_happen_once_even_if_both_are_sent_again():
    paid = finish(order(payment_method="pm_card_visa")).result["payment"]
    Entry.objects.filter(action="payment").update(state="unsent", confirmation_id="")
    assert finish(order(payment_method="pm_card_visa")).result["payment"] == paid
    assert [(each.payment_intent, each.amount) for each in held("charge")] == [(paid, 8420)]

    payment = Entry.objects.get(action="payment")
    undone = finish(start_undo(payment.pk, payment.version, "admin", "returned")).result["undo"]
    refund = payment.undos.get()
    action = refund.declared_action()
    assert calls.send(action, calls.prepare(action, refund)).detail == undone
    assert [(each.id, each.amount) for each in held("refund")] == [(undone, 8420)]


def test_a_decline_is_canceled_and_refused():
    assert (
        "refused: Your card was" in finish(order(payment_method="pm_card_chargeCustomerFail")).error
    )
    assert [each.status for each in held("payment_intent")] == ["canceled"]


def test_a_card_that_needs_authentication_is_canceled_and_refused():
    card = {"number": "4000002760003184", "exp_month": 12, "exp_year": 2099, "cvc": "123"}
    method = resources.PaymentMethod(type="card", card=card)
    assert "refused: the customer would have" in finish(order(payment_method=method.id)).error
    assert ([each.status for each in held("payment_intent")], held("charge")) == (["canceled"], [])
