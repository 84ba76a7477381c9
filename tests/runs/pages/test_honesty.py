"""No page says more than is so."""

import html
import re

import pytest

from ledger.base import clock
from runs.engine import Fatal, leases, start
from runs.engine.executor import execute
from runs.engine.watch import Watch
from runs.models import Run, Worker
from runs.operations import control
from runs.pages import home
from runs.schedules import scheduler
from runs.status.run import run_status
from tests.support.inline import claim, finish, order, ran, resumed, started
from tests.support.ledger_pages import needs_a_person, words
from tests.support.routes import HTML_PAGES, addresses, as_a

pytestmark = pytest.mark.usefixtures("database")

FORMS = ("pause/", "cancel/", "start/", "{agent}/", "new/", "edit/", "enter/", "{kind}/", "undo/")


def broken():
    raise Fatal("it broke")


def test_every_page_that_can_change_refreshes_and_slowly_when_idle(provider, scheduled):
    admin, run = as_a("admin"), finish(order())
    address = addresses(run, schedule_id=scheduled().pk)
    still = (
        "/release/",
        "/mend/",
        *FORMS,
        "backfill/",
        "release/{run_id}/",
        "password/",
        "{user_id}/",
        "{question_id}/",
    )
    for route in [each for each in HTML_PAGES if not each.endswith(still)]:
        assert 'hx-trigger="every 15s"' in admin.get(address(route)).text, route
    order(order_id="1043")
    assert 'hx-trigger="every 1s"' in admin.get("/").text


def test_whatever_is_wrong_stands_under_needs_a_person(operator):
    assert "No workers are running" in needs_a_person(operator)


def test_each_list_on_home_that_is_cut_counts_the_rest(operator, provider, monkeypatch):
    monkeypatch.setattr(home, "SHOWN", 1)
    monkeypatch.setattr(home, "WORKERS", 1)
    for number in range(3):
        ran(lambda run: run.step("a", broken))
        Worker.objects.create(id=number, host="a", pid=1, queue="default", seen_at=clock.now())
    for number in range(7):
        provider.fail("reservation", 402)
        run = finish(order(order_id=str(number)))
        control.cancel(run.pk, "ada") if number < 4 else control.pause(
            control.resume(run.pk, "ada").pk, "ada"
        )

    page = words(operator.get("/"))

    assert "And 2 more stopped" in page
    assert "And 2 more that moved money or hold up others" in page
    assert "And 3 more in the ledger" in page
    assert "And 2 more. As of" in page


def test_both_search_boxes_find_a_run_by_what_people_call_it(operator, provider, scheduled):
    cancelled, schedule = control.cancel(order(order_id="1001").pk, "ada"), scheduled()
    asked = start("research", input={"question": "Why is the sky blue?", "sources": [provider.url]})
    night = scheduler.run_by_hand(schedule.pk, schedule.next_at, "ada")
    paid = finish(order(order_id="1002"))
    searches = {
        "1001": cancelled,
        "Order 1001": cancelled,
        "order #1001": cancelled,
        "customers": night,
        night.title: night,
        "why is the sky blue": asked,
    }
    for text, run in searches.items():
        assert operator.get("/search/", {"q": text}).url == run.get_absolute_url(), text
        assert run.get_absolute_url() in operator.get("/ledger/", {"q": text}).text, text
    assert operator.get("/search/", {"q": "Order 1002"}).url == paid.get_absolute_url()
    assert "Payment for 1002" in words(operator.get("/ledger/", {"q": "Order 1002"}))


def test_slices_fold_together_and_a_crash_stays(operator, settings):
    class Shared(Watch):
        def others_are_waiting(self):
            return True

    settings.CHECKPOINTS_SLICE_SECONDS = 0
    run = started(lambda run: [run.step(f"step {n}", str) for n in range(60)])

    def take_turns(count):
        for _ in range(count):
            execute(claim(), Shared())

    take_turns(2)
    leases.release_dead_worker(leases.Death(claim().worker, "was killed"))
    take_turns(12)
    timeline = words(operator.get(finish(run).get_absolute_url())).partition("Timeline")[2]

    moments = [
        "not repeated",
        "Attempts 1–2 Gave way",
        "Attempt 3 Crashed",
        "Attempts 4–15 Gave",
        "Attempt 16 Succeeded",
    ]
    assert sorted(moments, key=timeline.index) == moments


def test_research_that_read_nothing_says_what_resume_will_do(operator, provider):
    provider.fail("a", 404, 404), provider.fail("b", 404, 404)
    sources = [provider.page("a"), provider.page("b")]
    run = finish(start("research", input={"question": "Why?", "sources": sources}))

    page = words(operator.get(run.get_absolute_url()))
    assert "Resume fetches each again" in page
    assert ("Skips" in page, page.count("Gave up"), " Done " in page) == (False, 2, False)
    assert run_status(resumed(run)).progress == "5 steps"
    assert (resumed(run).state, provider.asked()["a"]) == ("succeeded", 3)


@pytest.mark.thorough
def test_a_viewer_is_offered_no_link_that_is_refused(provider, tmp_path):
    (tmp_path / "in.csv").write_text("name,email\nAda,ada@example.com\nBob,b@example.com,x,y\n")
    batch = finish(start("enrichment", file=tmp_path / "in.csv"))
    provider.fail("reservation", 402)
    runs, viewer = [batch, finish(order())], as_a("viewer")
    pages = [viewer.get(addresses(run)(route)) for run in runs for route in HTML_PAGES]
    links = {link for page in pages for link in re.findall(r'<a [^>]*href="(/[^"#]*)', page.text)}
    assert Run.objects.get(pk=batch.pk).records_rejected
    assert [link for link in links if viewer.get(html.unescape(link)).status_code == 403] == []
