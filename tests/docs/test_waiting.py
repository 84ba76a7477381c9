import pytest

from ledger.actions import action
from runs.engine import agent, send_signal, start
from runs.operations import control
from tests.docs.examples import how_to
from tests.support.inline import drain, finish, resumed
from tests.support.time import skip

pytestmark = pytest.mark.usefixtures("database")


def recorded(name, sent):
    @action(name)
    def send(call, **request):
        sent.append(f"{name} {call.subject}")
        return f"id-{call.subject}"

    return send


def test_sleep():
    run = how_to("sleep", count_logins=len).begin_next_week("c-17")
    for days, step in ((0, ""), (7, "trial period")):
        skip(days=days)
        assert (finish(run).reason, finish(run).step_name) == ("sleep", step)
    skip(days=30)
    assert finish(run).result == 4


def test_webhook():
    carrier_said = how_to("webhook").carrier_said
    heard, lost = (finish(start("parcel", key=key)) for key in "12")
    event = {"order": "1", "tracking": "1Z99", "id": "evt_7"}
    assert carrier_said(event)
    skip(days=3)
    assert (finish(heard).result, finish(lost).result) == ("1Z99", "lost")
    assert [carrier_said(event | {"order": order}) for order in "123"] == [True, False, False]


def test_children():
    sent = []
    how_to("children", charge=recorded("bill", sent), list_customers=lambda: ["a", "b"])
    for _ in range(2):
        run = finish(start("bill-all", input={"month": "june"}))
        assert run.result == {"a-june": "id-a-june", "b-june": "id-b-june"}
    assert sorted(sent) == ["bill a-june", "bill b-june"]  # they are due at one time


def test_turns():
    plans = {"a": "free"}
    how_to("turns", read_plan=plans.get, save_plan=plans.__setitem__)
    runs = [start("change-plan", input={"customer": "a", "plan": plan}) for plan in ("pro", "max")]
    for run in reversed(runs):
        send_signal(finish(run), "accepted")
    assert [finish(run).result for run in runs] == ["free", "pro"]


def test_on_end():
    told = []
    how_to("on-end", tell_the_shop=lambda *end: told.append(end))
    control.cancel(finish(start("export", key="june")).pk, "operator")
    drain()
    halted = "Look the figures over, then resume"
    assert told == [("june", 1, "failed", halted), ("june", 2, "cancelled", None)]


def test_deploy():
    sent = []
    ship, insure = recorded("ship", sent), recorded("insure", sent)
    agent("before")(lambda run, order_id: [run.effect(ship, order_id), run.wait("delivered")])
    old = control.pause(finish(start("before", input={"order_id": "1"})).pk, "operator")
    how_to("deploy", ship=ship, insure=insure)
    old.agent = "order"
    old.save(update_fields=["agent"])
    send_signal(old, "delivered")
    assert resumed(old).state == "succeeded"
    finish(start("order", input={"order_id": "2"}))
    assert sent == ["ship 1", "insure 2", "ship 2"]
