import pytest

from runs.engine import Fatal, agent, start
from runs.models import BulkResume, Run
from runs.operations import bulk_resume, control, follow_ups
from runs.status.run import run_status
from tests.support.forms import Tab
from tests.support.inline import drain, finish, ran
from tests.support.waiting import fresh


@pytest.fixture
def broken(database):
    """The customers whose bill fails. One below zero waits for a signal."""
    broken = {1, 2, 7, 8}

    def charge(customer):
        if customer in broken:
            raise Fatal("the bank is down")

    @agent("bill", title="Bill {customer}")
    def bill(run, customer: int):
        run.wait("go") if customer < 0 else run.step("charge", charge, customer)

    return broken


def billing(*customers, **options):
    inputs = [{"customer": each} for each in customers]
    return ran(lambda run: len(run.children("all", "bill", inputs, key="{customer}", **options)))


def child(customer):
    return Run.objects.get(key=str(customer))


def named(tab, list_id):
    return tab.html.xpath(f"//ul[@id='{list_id}']//p[@class='name']/a/text()")


def link(tab, words):
    return tab.html.xpath("//a[normalize-space()=$words]/@href", words=words)[0]


@pytest.mark.both_databases
def test_a_parent_counts_its_children_and_links_to_those_that_hold_it(broken, operator):
    parent = billing(1, 2, 3, -4, -5)
    control.pause(child(-4).pk, "olga")

    tab = Tab(operator, parent.get_absolute_url())

    assert "its 5 children to end. 2 failed and 1 paused children hold it until" in tab.says
    assert "2 Failed 1 Paused 1 Waiting 1 Succeeded" in tab.says
    assert sorted(named(tab, "holders")) == ["Bill -4", "Bill 1", "Bill 2"]
    assert named(Tab(operator, link(tab, "2 Failed")), "children") == ["Bill 1", "Bill 2"]
    assert "every 15s" in tab.page.text
    control.resume(child(1).pk, "olga")
    assert "every 1s" in operator.get(parent.get_absolute_url()).text


def test_a_failed_child_is_not_said_to_hold_a_parent_that_does_not_wait_for_it(broken, operator):
    tab = Tab(operator, billing(1, -2, wait_for_stopped=False).get_absolute_url())
    assert ("hold" in tab.says, named(tab, "holders")) == (False, [])


def test_a_child_links_back_and_says_when_its_parent_keeps_it_waiting(broken, operator):
    parent = billing(-1, 3, concurrency=1)
    other = billing(-1)
    assert f"Waiting for a place: {parent} lets its children go 1 at a time." in (
        run_status(child(3)).sentence
    )
    says = Tab(operator, child(-1).get_absolute_url()).says
    assert f"A child of {parent} . Awaited, but not started, by {other} ." in says
    control.pause(parent.pk, "olga")
    status = run_status(child(3))
    assert status.sentence.startswith("Paused with its parent")
    assert status.preview.sentence == "It waits for a place among its parent's children."


def test_the_list_of_children_is_paged_in_the_order_of_their_inputs(broken, operator):
    listed = f"/runs/{billing(*range(-1, -61, -1), concurrency=1).pk}/children/"
    first = Tab(operator, listed)
    second = Tab(operator, listed + link(first, "Next page"))
    assert named(first, "children") + named(second, "children") == [
        f"Bill {-number}" for number in range(1, 61)
    ]
    for query in ("?state=x", "?step=x", "?step=0", "?after=x"):
        assert operator.get(listed + query).status_code == 404


@pytest.mark.parametrize("verb", ["pause", "cancel"])
def test_pause_and_cancel_say_that_they_reach_its_own_children(broken, operator, verb):
    start("bill", key="-9", input={"customer": -9})
    parent = billing(1, -2, 3, -9)
    says = Tab(operator, f"/runs/{parent.pk}/{verb}/").says
    assert f"This also {verb}s its own 2 unfinished children" in says
    assert f"{parent} waits for this run" in Tab(operator, f"/runs/{child(1).pk}/{verb}/").says


@pytest.mark.both_databases
def test_a_bulk_resume_from_a_parent_takes_its_failed_children_and_no_others(broken, operator):
    other, parent = billing(7, 8), billing(1, 2, 3)
    broken.clear()

    def group_of(run):
        return Tab(operator, link(Tab(operator, run.get_absolute_url()), "Resume in bulk…"))

    others = group_of(other)
    group_of(parent).press("Resume all 2 safe", {"per_minute": 2400})
    refused = others.press("Resume all 2 safe").says
    assert "Another bulk resume is under way" in refused
    assert f"It takes only the children of {parent}" in refused
    while BulkResume.objects.get().state == "running":
        bulk_resume.advance_bulk_resumes()
        drain()
    list(follow_ups.follow_up_stopped())

    assert (finish(parent).state, fresh(other).state) == ("succeeded", "waiting")
    assert [child(each).state for each in (7, 8)] == ["failed", "failed"]
    assert "Resumed 2 of" not in group_of(other).says
    assert operator.get("/stopped/?agent=bill&stage=charge&parent=x").status_code == 404
