"""A group's page the second time round: a second outage, a second try, a form that is stale."""

from urllib.parse import quote

import pytest

from ledger.base import clock
from runs.models import BulkResume, Run, Worker
from runs.operations import bulk_resume, control
from runs.status.groups import Group
from tests.support.forms import Button
from tests.support.inline import drain, finish, order
from tests.support.ledger_pages import words
from tests.support.provider import DROP
from tests.support.waiting import fresh, until

GROUP = Group("fulfillment", "payment")


@pytest.fixture
def fail(database, provider, settings):
    def orders(count, faults=(429,) * 4, stage="payment"):
        runs = []
        for _ in range(count):
            provider.fail(stage, *faults)
            runs.append(finish(order(order_id=str(Run.objects.count()))))
        return runs

    return orders


def see_it_through():
    def ended():
        bulk_resume.advance_bulk_resumes()
        drain()
        return not BulkResume.objects.filter(state="running").exists()

    until(ended, "the end of the bulk resume")


def states(runs):
    return {fresh(run).state for run in runs}


def test_resume_all_takes_only_those_that_were_shown(operator, fail):
    shown = fail(3)
    button = Button(operator, GROUP.path, "Resume all 3 safe")
    later = fail(7)

    assert "Began to resume 3 orders." in button.press(per_minute=2400)
    see_it_through()

    assert (states(shown), states(later)) == ({"succeeded"}, {"failed"})
    assert "acted only once" in button.press(per_minute=2400)
    assert BulkResume.objects.count() == 1


def test_a_run_that_joins_the_set_without_stopping_again_makes_the_form_stale(operator, fail):
    fail(2)
    shown = Button(operator, GROUP.path, "Resume all 2 safe")
    assert "this press did nothing" in shown.press(count=1)
    assert not BulkResume.objects.exists()


def test_a_second_outage_has_no_result_yet(operator, fail):
    fail(2)
    Button(operator, GROUP.path, "Resume all 2 safe").press(per_minute=2400)
    see_it_through()
    assert "All clear at payment Done Resumed 2 of 2: 2 succeeded." in words(
        operator.get(GROUP.path)
    )

    fail(1)

    page = words(operator.get(GROUP.path))
    assert ("1 order stopped at payment" in page, "Resumed" in page) == (True, False)


def test_one_whose_runs_stopped_at_the_next_stage_is_not_green(operator, provider, fail):
    fail(2)
    provider.fail("reservation", 402)
    Button(operator, GROUP.path, "Resume all 2 safe").press(per_minute=2400)
    see_it_through()
    page = words(operator.get(GROUP.path))
    assert "None is stopped at payment now Ended Resumed 2 of 2: 1 succeeded, 1 stopped" in page


def test_one_cause_that_is_cleared_names_the_rest(operator, fail):
    (narrowed,), _ = fail(1, [(429, {"error": "too busy"})] * 4), fail(5)
    address = f"{GROUP.path}&cause={quote(narrowed.cause)}"
    Button(operator, address, "Resume all 1 safe").press(per_minute=2400)
    see_it_through()

    page = words(operator.get(address))

    assert "None is left with this cause 5 more are stopped there for other causes." in page
    assert "All clear" not in page


@pytest.mark.thorough
def test_a_second_try_takes_the_untried_ones_at_the_pace_that_was_set(operator, provider, fail):
    oldest, rest = fail(5), fail(5)
    provider.fail("payment", *[429] * 20)
    Button(operator, GROUP.path, "Try five").press(per_minute=2399)
    see_it_through()
    tried = [run for run in oldest if fresh(run).bulk_resume_id]
    provider.faults.clear()

    Button(operator, GROUP.path, "Try five").press()
    see_it_through()

    assert (len(tried) >= 3, states(tried)) == (True, {"failed"})
    assert [fresh(run).state for run in oldest + rest].count("succeeded") == 5
    assert [each.per_minute for each in BulkResume.objects.all()] == [2399, 2399]


def test_with_no_worker_it_is_not_said_to_be_running(operator, fail):
    fail(2)
    said = Button(operator, GROUP.path, "Resume all 2 safe").press()
    assert "No worker is running for the default queue" in said
    assert "Waiting for a worker Resumed 0 of 2" in said

    Worker.objects.create(id="w", host="alpha", pid=7, queue="default", seen_at=clock.now())
    assert "Running Resumed 0 of 2" in words(operator.get(GROUP.path))


def test_a_stale_stop_spares_a_later_bulk_resume(operator, fail):
    fail(2)
    bulk_resume.begin(GROUP, "safe", "ada", per_minute=1)
    stale = Button(operator, GROUP.path, "Stop resuming")
    bulk_resume.stop(GROUP, "ada")
    later = bulk_resume.begin(GROUP, "safe", "ada", per_minute=1)
    assert "had already ended" in stale.press()
    assert BulkResume.objects.get(pk=later.pk).state == "running"


def test_a_bad_pace_is_refused_at_its_field_and_kept(operator, fail):
    fail(1)
    page = Button(operator, GROUP.path, "Resume all 1 safe").send(per_minute=9000)
    assert ('value="9000"' in page.text, "less than or equal to 2400" in page.text) == (True, True)


def test_a_cause_that_is_cut_says_so(operator, fail, settings):
    settings.CHECKPOINTS_PROVIDERS["payment"]["dedupes_for"] = 0
    fail(1, [DROP])
    assert "… All 1" in words(operator.get(GROUP.path))


def test_neither_a_paused_run_is_called_safe_nor_a_changed_request_a_doubt(operator, fail):
    paused, *_ = fail(4)
    control.pause(paused.pk, "ada")
    finish(order(order_id="paid"))
    changed = finish(order(order_id="paid", amount=1))

    assert "3 safe to resume, 1 to review, 1 paused." in words(operator.get("/"))
    said = words(operator.get(GROUP.path))
    assert ("Safe to resume 3 In doubt 0" in said, "Resume all 3 safe" in said) == (True, True)
    for tab, expected in {"safe": [], "paused": [paused], "review": [changed]}.items():
        listed = operator.get(f"{GROUP.path}&risk={tab}").text
        assert [run for run in (paused, changed) if str(run.pk) in listed] == expected
