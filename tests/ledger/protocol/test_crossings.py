"""An admin or a lost host crosses a worker, which a real thread holds at the worst moment."""

from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
from django.db import connection

from ledger import amendments
from ledger.amendments import NotAmended
from ledger.base import clock
from ledger.models import Entry
from runs.engine import ledger_runs
from runs.models import Token
from runs.operations import control
from runs.status.attention import Attention
from runs.status.loose_ends import loose_end_ids, loose_ends
from tests.ledger.gateway import Reply
from tests.ledger.protocol.test_guards import do_it_again, someone_waits_for_a_lock
from tests.ledger.world import TIMEOUT, World
from tests.support.waiting import fresh, until

pytestmark = pytest.mark.usefixtures("database")


@pytest.fixture
def world(database):
    with World("neither") as made:
        yield made


def charged_and_cancelled(world):
    world.attempt(run := world.start(), ships=False)
    control.cancel(run.pk, "operator")


def refund(entry):
    """Its run, or None if it is refused."""
    try:
        return ledger_runs.start_undo(entry.pk, entry.version, "ada", "The order was cancelled")
    except NotAmended:
        return None


def say(entry, kind, **given):
    amendments.amend(
        entry.pk, entry.version, kind, by="ada", reason="Asked", override=True, **given
    )


def test_of_a_refund_and_a_new_run_that_cross_one_is_refused():
    ends = set()
    for point in ("query", "transaction"):
        for nth in count(1):
            with World("neither") as world:
                charged_and_cancelled(world)
                worker = world.attempt(run := world.start(), freezes=point, nth=nth)
                if worker not in world.frozen:
                    break
                refunding = refund(world.payment())
                world.thaw(worker)
                if refunding:
                    world.attempt(refunding)
                ends.add((fresh(run).state, len(world.gateway.standing())))
    assert ends == {("blocked", 0), ("succeeded", 1)}


def test_a_refund_that_waits_while_a_new_run_takes_the_charge_is_refused(world):
    def press(seen):
        try:
            return refund(seen)
        finally:
            connection.close()

    charged_and_cancelled(world)
    seen = world.payment()
    taking = world.attempt(run := world.start(), freezes="write")
    assert taking in world.frozen
    with ThreadPoolExecutor(1) as pool:
        pressed = pool.submit(press, seen)
        waits = pressed.running if connection.vendor == "sqlite" else someone_waits_for_a_lock
        until(lambda: pressed.done() or waits(), "the refund to wait")
        world.thaw(taking)

    assert (pressed.result(), fresh(run).state) == (None, "succeeded")
    assert world.payment().state == "confirmed"


def test_a_send_that_was_cancelled_and_whose_host_was_lost_is_counted(world, client):
    def counted():
        text = client.get("/metrics", headers={"Authorization": f"Bearer {token}"}).text
        return float(text.partition("\ncheckpoints_entries_in_doubt ")[2].split()[0])

    token = Token.issue("monitor", ["metrics"], [], "ada")
    world.attempt(run := world.start(), freezes="answer")
    control.cancel(run.pk, "operator")
    assert counted() == 0

    world.pass_time(TIMEOUT * 2)
    world.expire_leases()
    assert (counted(), len(loose_ends(9))) == (1, 1)

    do_it_again(world.payment())
    assert (counted(), len(loose_ends(9))) == (1, 1)
    world.attempt(world.start(), Reply.DROP, ships=False)
    assert counted() == 1


@pytest.mark.parametrize("said", ["happened", "reversed"])
@pytest.mark.parametrize("then_again", [False, True])
def test_a_late_confirmation_of_what_an_admin_has_said_is_no_contradiction(world, said, then_again):
    late = world.attempt(world.start(), freezes="answer")
    world.expire_leases()
    (charge,) = world.gateway.charges()
    say(world.payment(), said, confirmation_id=charge)
    if then_again:
        do_it_again(world.payment())

    world.thaw(late)

    movements = world.payment().movements
    assert sum(each.sign for each in movements.all()) == (said == "happened")
    assert movements.filter(confirmation_id=charge).exists()
    assert not world.payment().contradicted


def test_a_late_confirmation_under_an_old_key_does_not_void_the_answer_to_the_new(world):
    late = world.attempt(run := world.start(), freezes="answer")
    world.expire_leases()
    do_it_again(world.payment())
    refused = world.attempt(run, Reply.REFUSE, freezes="answer")

    world.thaw(late)
    world.thaw(refused)

    assert (world.payment().state, world.payment().contradicted) == ("refused", True)


def test_doubt_and_loose_ends_are_read_from_indexes():
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":  # it would rather scan a table as small as this
            cursor.execute("SET enable_seqscan = off")
        try:
            plans = [Attention(clock.now()).entries_in_doubt.explain(), loose_end_ids().explain()]
        finally:
            connection.close()
    for plan in plans:
        assert "entry_doubt_left" in plan
        scans = [line for line in plan.splitlines() if "SCAN" in line and "INDEX" not in line]
        assert not [line for line in scans if Entry._meta.db_table in line]
