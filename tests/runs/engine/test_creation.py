from datetime import date
from decimal import Decimal

import pytest

from ledger.base import clock
from runs.engine import InvalidInput, agent, start
from runs.models import Run, Snapshot
from runs.models.run import new_id
from runs.operations import control
from tests.support.inline import ORDER, finish, order
from tests.support.threads import at_once

pytestmark = pytest.mark.usefixtures("database")


def test_a_key_gives_one_run_whatever_the_order_of_the_fields():
    first = order(key="1042")
    assert start("fulfillment", key="1042", input=dict(reversed(ORDER.items()))) == first
    assert order() != order()


def test_a_new_run_is_made_and_due_now_by_the_databases_clock():
    before, run, after = clock.now(), order(), clock.now()

    assert before <= run.created_at <= after
    assert set(Run.objects.values_list("created_at", "changed_at", "due_at").get()) == {run.due_at}


def test_racing_starts_under_one_key_give_one_run():
    assert len({run.pk for run in at_once(6, lambda: order(key="1042"))}) == 1


def test_another_input_under_a_key_is_refused_until_its_run_is_cancelled():
    first = order(key="1042")
    with pytest.raises(InvalidInput, match=f"belongs to run {first.pk}"):
        order(key="1042", amount=1)
    control.cancel(first.pk, "operator")
    assert order(key="1042", amount=1) != first


def test_a_file_counts_as_input_by_its_content(tmp_path):
    (tmp_path / "a.csv").write_text("country\nUK\n")
    (tmp_path / "b.csv").write_text("country\r\nUK\r\n")
    (tmp_path / "c.csv").write_text("country\nFR\n")
    first = start("enrichment", key="night", file=tmp_path / "a.csv")

    assert start("enrichment", key="night", file=tmp_path / "b.csv") == first
    with pytest.raises(InvalidInput, match="different input"):
        start("enrichment", key="night", file=tmp_path / "c.csv")
    assert Snapshot.objects.count() == 1


def test_a_file_that_breaks_part_way_leaves_nothing_behind(tmp_path):
    (tmp_path / "in.csv").write_text("id,country\n" + "1,UK\n" * 2000 + '2,"never closed\n3,FR\n')
    with pytest.raises(InvalidInput, match=r"line 2,?002"):
        start("enrichment", file=tmp_path / "in.csv")
    assert (Run.objects.count(), Snapshot.objects.count()) == (0, 0)


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"amount": 0}, "amount: input should be greater than 0"),
        ({"amount": -5}, "amount: input should be greater than 0"),
        ({"amount": 84.2}, "amount: input should be a valid integer"),
        ({"amount": "8420"}, "amount: input should be a valid integer"),
        ({"amount": True}, "amount: input should be a valid integer"),
        ({"currency": "dollars"}, "currency: 'dollars' is not an ISO 4217"),
        ({"currency": "XAU"}, "currency: 'XAU' is not an ISO 4217"),
        ({"items": []}, "items: list should have at least 1 item"),
        ({"items": [{"sku": "A"}]}, "items[0].quantity: field required"),
        ({"email": "nobody"}, "email: an email address must have an @-sign"),
        ({"email": "a@example.com\r\nBcc: b@example.com"}, "email: "),
        ({"order_id": "1042 "}, "order_id: must have no space around it"),
        ({"amonut": 1}, "'amonut' is not one of its fields"),
        ({"amount": {1}}, "value['amount'] is of type set"),
    ],
)
def test_a_bad_order_is_refused_before_a_run_exists(changes, problem):
    with pytest.raises(InvalidInput) as refusal:
        order(**changes)
    assert problem in str(refusal.value)
    assert not Run.objects.exists()


@pytest.mark.parametrize("day", [date(2030, 1, 2), "2030-01-02"])
def test_the_agent_gets_the_types_that_it_annotated(day):
    @agent("typed")
    def typed(run, day: date, price: Decimal, anything, times: int = 2):
        return [day, price * times, anything]

    run = finish(start("typed", input={"day": day, "price": "1.10", "anything": b"\xff"}))
    assert run.result == [date(2030, 1, 2), Decimal("2.20"), b"\xff"]


def test_the_ledgers_own_agents_cannot_be_started_by_name():
    with pytest.raises(InvalidInput, match="no agent named"):
        start("ledger.check", input={"entry_id": 1, "by": "me"})


def test_two_agents_cannot_share_a_name():
    with pytest.raises(ValueError, match="Two agents are named 'research'"):
        agent("research")(lambda run: None)


def test_runs_made_within_a_millisecond_keep_their_order(monkeypatch):
    moments = iter(range(10**18, 10**18 + 10**6, 10**4))
    with monkeypatch.context() as patch:
        patch.setattr("time.time_ns", lambda: next(moments))
        ids = [new_id() for _ in range(100)]
    assert ids == sorted(ids)
    assert {each.version for each in ids} == {7}
