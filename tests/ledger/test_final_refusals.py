"""A request that was refused for good is never sent again, judged by what the provider got."""

import pytest

from ledger import amendments
from ledger.actions import Refused, RefusedForGood, action
from runs.agents.fulfillment.actions import order_action
from runs.engine.errors import NotPossible
from runs.models import Risk, Token
from runs.operations import bulk_resume, control
from runs.status.groups import Group
from tests.support.commands import checkpoints
from tests.support.inline import finish, order, ran, resumed
from tests.support.ledger_pages import entry_of, words
from tests.support.provider import DROP
from tests.support.waiting import fresh

pytestmark = [pytest.mark.usefixtures("database"), pytest.mark.both_databases]

STOLEN = (402, {"refused": "the card was stolen", "final": True})
OFF = "Resume is off: the payment was refused for good"


@pytest.fixture
def refused(provider):
    provider.fail("payment", STOLEN)
    return finish(order())


def again(run, **changes):
    control.cancel(run.pk, "operator")
    return finish(order(**changes))


def test_every_way_to_resume_is_off_and_says_why(refused, provider, operator, client):
    page = operator.get(refused.get_absolute_url())
    assert OFF in words(page)
    assert "<button disabled" in page.text
    assert "never sent again" in words(operator.get(entry_of().get_absolute_url()))
    command = checkpoints("resume", refused.pk)
    assert (bool(command.returncode), OFF in command.stderr) == (True, True)
    bearer = "Bearer " + Token.issue("shop", ["resume"], [], "admin")
    answer = client.post(f"/api/runs/{refused.pk}/resume", headers={"Authorization": bearer})
    assert (answer.status_code, OFF in answer.text) == (409, True)
    group = Group(refused.agent, refused.stage)
    assert not any(bulk_resume.resumable(group, risk) for risk in Risk)

    assert (finish(refused).reason, provider.asked()["payment"]) == ("refused_for_good", 1)


def test_only_a_changed_request_is_sent_and_the_first_stays_barred(refused, provider):
    same = again(refused)
    assert (same.reason, provider.asked()["payment"]) == ("refused_for_good", 1)

    provider.fail("payment", *[401] * 4)
    first_again = again(again(same, payment_method="pm_2"))
    assert first_again.error.endswith("was refused: the card was stolen")
    assert (first_again.risk, provider.asked()["payment"]) == (Risk.DECLINED, 5)

    assert again(first_again, payment_method="pm_2").state == "succeeded"
    assert provider.keys("payment")[-1] != provider.keys("payment")[0]


def test_it_stops_a_run_that_had_met_an_ordinary_refusal(provider):
    provider.fail("payment", 402, STOLEN)
    first, second = finish(order()), finish(order())
    assert resumed(second).reason == "refused_for_good"
    with pytest.raises(NotPossible, match=OFF):
        resumed(first)


def test_a_payment_made_another_way_lets_the_run_go_on(refused):
    entry = entry_of()
    said = {"by": "admin", "reason": "Paid by transfer", "confirmation_id": "bank-1"}
    amendments.amend(entry.pk, entry.version, "happened", **said)
    assert resumed(refused).result["payment"] == "bank-1"


def test_it_clears_no_doubt(provider):
    provider.fail("payment", DROP, STOLEN)
    assert (finish(order()).reason, entry_of().state) == ("resend_refused", "unknown")


def test_it_does_not_bind_another_provider(refused, settings):
    settings.CHECKPOINTS_PROVIDERS["payment"]["identity"] = "another"
    order_action.cache_clear()
    assert again(refused).state == "succeeded"


def test_try_effect_returns_it_with_no_call_and_spoils_no_other_request(provider):
    def paying(card):
        return ran(lambda run: run.try_effect(order_action("payment"), "1042", card=card).refused)

    provider.fail("payment", STOLEN, *[401] * 4)
    assert paying("a").result == paying("a").result == "the card was stolen"
    unsent = paying("b")
    assert (paying("a").result, provider.asked()["payment"]) == ("the card was stolen", 5)

    resumed(unsent)
    assert (fresh(unsent).state, entry_of().contradicted) == ("succeeded", False)


def test_any_action_can_say_it_even_in_a_group():
    @action("wire")
    def wire(call):
        raise ExceptionGroup("", [Refused("no"), RefusedForGood("the account is closed")])

    assert ran(lambda run: run.effect(wire, "1")).reason == "refused_for_good"
