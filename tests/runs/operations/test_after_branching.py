"""What operators are told of a run that has branched, and what they can do with it."""

import pytest

from ledger import amendments
from ledger.actions import RefusedForGood
from ledger.amendments import Kind
from ledger.base import clock
from ledger.models import AuditEvent, Entry
from runs.engine import Fatal
from runs.models import Run
from runs.operations import bulk_resume, control
from runs.status.attention import Attention
from runs.status.groups import Group as StoppedGroup
from runs.status.run import run_status
from tests.ledger.test_branching import SIGNED, nap, said, say, shop  # noqa: F401
from tests.runs.engine.test_transactions import rows, skipping, write
from tests.runs.operations.test_retention import in_days  # noqa: F401
from tests.support.forms import form_in
from tests.support.inline import ran, resumed
from tests.support.ledger_pages import entry_of, words
from tests.support.routes import as_a
from tests.support.waiting import fresh

# ruff: noqa: F811
pytestmark = pytest.mark.usefixtures("database")


def fail(run):
    raise Fatal("the mail server is down")


def paid_for_by_another(shop):
    say(Kind.AGAIN)
    ran(lambda run: run.effect(shop.pay, "1042", amount=8420, currency="usd").confirmation_id)


def test_a_run_that_refunded_and_then_failed_can_be_resumed_in_bulk(shop):
    shop.at["undone"] = lambda run: run.step("mail", fail, run)
    run = shop.order()
    amendments.amend(entry_of("reservation").pk, entry_of("reservation").version, "keep", **SIGNED)
    bulk_resume.reclassify_amended()

    assert list(bulk_resume.resumable(StoppedGroup(run.agent, run.stage), "safe")) == [run]
    status = run_status(fresh(run))
    assert (status.preview.obstacle, "again, as amended" in status.preview.sentence) == (
        None,
        False,
    )
    assert "has been refunded $84.20" in status.sentence


def test_a_later_runs_charge_does_not_pass_for_that_of_one_that_refunded(shop):
    shop.at["undone"] = nap
    run = control.pause(shop.order().pk, "operator")
    paid_for_by_another(shop)

    assert "has been charged" not in run_status(run).sentence
    assert not Attention(clock.now()).paused_runs
    page = words(as_a("operator").get(run.get_absolute_url()))
    assert ("Undo asked for" in page, shop.bank.charges()[1] in page) == (True, False)


def test_a_refund_that_is_refused_for_good_and_done_by_hand_lets_its_run_go_on(shop):
    @shop.pay.undo
    def refund(call, charge):
        raise RefusedForGood("too late")

    run = shop.order()
    assert run_status(run).preview.obstacle
    say(Kind.REVERSED)
    preview = run_status(run).preview
    assert (preview.obstacle, "sends nothing" in preview.sentence) == (None, True)
    assert resumed(run).state == "succeeded"


def test_pruning_does_not_take_a_refusal_or_a_refund_for_reliance(shop, in_days):
    shop.order()
    assert (sum(in_days(91)), Run.objects.count()) == (1, 0)
    assert not Entry.objects.filter(undoes=None, relied_on_at__isnull=False)

    say(Kind.HAPPENED)
    assert ["asked for it to be undone" in each for each in said()] == [True]


@pytest.mark.parametrize(
    "skipped",
    [lambda run: run.transaction("old", int), lambda run: run.children("old", "child", [{}])],
)
def test_an_admin_releases_a_step_that_the_agent_dropped(skipped):
    run, _ = skipping(skipped, lambda run: run.transaction("new", write))
    address = f"{run.get_absolute_url()}release/"
    assert address not in as_a("operator").get(run.get_absolute_url()).text
    ada = as_a("admin", "ada")
    assert address in ada.get(run.get_absolute_url()).text

    form = form_in(ada.get(address), "Release the step")
    assert form.fill(reason=" ").press().status_code == 409
    form.fill(reason="It was renamed").press()

    assert AuditEvent.objects.filter(by="ada", what__contains="It was renamed").count() == 1
    assert (resumed(run).state, len(rows())) == ("succeeded", 1)
    assert "is not blocked at a step" in words(ada.get(address, follow=True))
