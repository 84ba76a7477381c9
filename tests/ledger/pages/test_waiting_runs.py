import pytest

from ledger.actions import Unavailable, action
from ledger.amendments import Kind
from ledger.models import Entry
from ledger.pages.consequences import consequence
from runs.operations import control
from tests.support.inline import ran

pytestmark = pytest.mark.usefixtures("database")


@pytest.mark.parametrize("kind", [Kind.AGAIN, Kind.DID_NOT_HAPPEN])
def test_an_admin_is_told_that_a_waiting_run_will_send_with_no_resume(kind):
    deposit = action("deposit")(lambda call: "dep_1")
    run = ran(lambda run: [run.effect(deposit, "1").confirmation_id, run.wait("shipped")])
    assert f"{run} has not stopped, so it needs no Resume" in consequence(Entry.objects.get(), kind)
    control.pause(run.pk, "operator")
    assert consequence(Entry.objects.get(), kind).startswith("On the next resume")


@pytest.mark.parametrize(("asked", "reason"), [(600, "provider"), (7200, "in_doubt")])
def test_a_wait_that_would_outlast_the_key_goes_to_a_person_at_once(asked, reason):
    @action("deposit", dedupes_for=3600)
    def deposit(call):
        raise Unavailable("down", retry_after=asked)

    assert ran(lambda run: run.effect(deposit, "1")).reason == reason
