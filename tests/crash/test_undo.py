"""kill -9 in the middle of a refund, judged by what the provider undid."""

import pytest

from ledger.models import Entry
from runs.engine import ledger_runs
from tests.support.inline import finish, order
from tests.support.processes import kill_worker
from tests.support.waiting import reaches


def test_a_refund_killed_before_and_again_after_it_is_done_happens_once(
    processes, provider, settings
):
    settings.CHECKPOINTS_PROVIDERS["payment"]["undo"] = True
    finish(order())
    payment = Entry.objects.get(action="payment")
    gates = [provider.gate("payment/undo"), provider.gate("payment/undo", after=True)]
    run = ledger_runs.start_undo(payment.pk, payment.version, "ada", "Returned")
    processes.work(CHECKPOINTS_PAYMENT_UNDO="1")

    for gate in gates:
        gate.wait()
        kill_worker(run)
        gate.open()

    assert reaches(run, "succeeded").result == {"undo": provider.ids()["payment/undo"]}
    assert (provider.asked()["payment/undo"], provider.undone()) == (3, [payment.confirmation_id])
    assert Entry.objects.get(pk=payment.pk).state == "reversed"


@pytest.mark.parametrize(("lookup", "state"), [("1", "succeeded"), ("0", "blocked")])
def test_with_no_key_a_killed_refund_is_looked_up_or_waits_for_a_person(
    processes, provider, settings, lookup, state
):
    provider.dedupes, settings.CHECKPOINTS_PROVIDERS["payment"]["undo"] = False, True
    finish(order())
    payment = Entry.objects.get(action="payment")
    refunded = provider.gate("payment/undo", after=True)
    run = ledger_runs.start_undo(payment.pk, payment.version, "ada", "Returned")
    processes.work(
        CHECKPOINTS_PAYMENT_UNDO="1",
        CHECKPOINTS_PAYMENT_DEDUPES_SECONDS="0",
        CHECKPOINTS_PAYMENT_LOOKUP=lookup,
    )
    refunded.wait()

    kill_worker(run)

    reaches(run, state)
    assert provider.undone() == [payment.confirmation_id]
