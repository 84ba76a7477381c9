from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from ledger.base import clock
from ledger.models import Entry
from runs.engine import Fatal, Reject, leases, start
from runs.models import Alert, AttemptRecord, Run, Worker
from runs.operations import control
from runs.schedules import scheduler
from runs.status.run import run_status
from tests.runs.engine.batches.test_shards import batch
from tests.support.inline import claim, finish, order, ran
from tests.support.ledger_pages import words
from tests.support.provider import DROP
from tests.support.routes import HTML_PAGES, addresses, as_a

pytestmark = pytest.mark.usefixtures("database")

MARKUP = "\"'><img src=x>"


@pytest.mark.parametrize(
    ("stage", "faults", "said"),
    [
        ("reservation", [429] * 4, "Skips payment (captured as id-1). Tries reservation again."),
        ("payment", [402], "Tries payment of $84.20 again, as a new request."),
        ("payment", [500] * 4, "Sends payment of $84.20 again under the same key, so it can't"),
        ("payment", [DROP, 402], "Resume is off: the payment may have happened, and only an admin"),
    ],
)
def test_beside_resume_stands_what_it_will_do(operator, provider, stage, faults, said):
    provider.fail(stage, *faults)
    page = operator.get(finish(order()).get_absolute_url())
    assert said in words(page)
    assert ("<button disabled" in page.text) == ("/resume/" not in page.text) == ("off" in said)


def test_resume_is_off_once_the_key_has_expired_or_the_payment_is_undone(provider):
    provider.fail("payment", *[500] * 4)
    provider.fail("reservation", 402)
    doubtful, paid = finish(order()), finish(order(order_id="1043"))
    Entry.objects.update(key_expires_at=clock.now())
    Entry.objects.filter(state="confirmed").update(state="reversed")

    assert run_status(doubtful).preview.obstacle.subject == "1042"
    assert run_status(paid).preview.sentence == "Resume is off: the payment is undone."


def test_a_batch_says_what_it_keeps():
    run = ran(batch(range(2000), lambda n: {"n": 1 // (n - 1240)}), retries=0)
    assert run_status(run).preview.sentence == "Keeps 1,000 records. Goes on at shard 3."


def test_the_timeline_has_each_attempt_and_what_was_not_repeated(operator):
    broken = [True]

    def agent(run):
        for number in range(10):
            run.step(f"step {number}", lambda n: 1 // (n < 9 or not broken), number)

    run = ran(agent, retries=0)
    Run.objects.update(work_seconds=18 * 60)
    control.resume(run.pk, "ada")
    leases.release_dead_worker(leases.Death(claim().worker, "was killed"))
    broken.clear()

    page = operator.get(finish(run).get_absolute_url())

    timeline = words(page).partition("Timeline")[2]
    assert "9 steps, 18 min, not repeated" in timeline
    moments = ["Attempt 1 Failed", "Resumed by ada", "Attempt 2 Crashed", "Attempt 3 Succeeded"]
    assert sorted(moments, key=timeline.index) == moments
    assert page.text.count("<line ") == 10
    assert 0 < AttemptRecord.objects.get(number=1).work_seconds < 5


def test_one_box_finds_an_order_a_key_or_a_confirmation_id(operator, provider):
    done, waiting = finish(order(key="shop-77")), order(order_id="1043")
    for text in ("1042", "#1042", "shop-77", " id-2 ", done.pk):
        assert operator.get("/search/", {"q": text}).url == done.get_absolute_url()
    assert operator.get("/search/", {"q": "1043"}).url == waiting.get_absolute_url()
    assert "No order, run key" in words(operator.get("/search/", {"q": "104\0"}))


def test_the_list_filters_by_agent_state_and_date(operator):
    control.pause(order().pk, "operator"), order(order_id="1043")
    today = timezone.localdate()

    def listed(**query):
        return operator.get("/runs/", query).text.count(">Order 10")

    assert (listed(agent="fulfillment"), listed(agent="research"), listed(state="paused")) == (
        2,
        0,
        1,
    )
    assert listed(since=today - timedelta(days=1), until=today) == 2
    assert listed(since=today + timedelta(days=1)) == listed(until=today - timedelta(days=2)) == 0


def test_a_note_that_is_sent_twice_is_added_once_among_the_events(operator):
    run = control.pause(order().pk, "ada")
    for _ in range(2):
        operator.post(f"/runs/{run.pk}/note/", {"text": "Over to you.", "mark": "a"})
    thread = words(operator.get(run.get_absolute_url())).partition("Thread")[2]
    assert thread.index("Paused by ada") < thread.index("Note by operator: Over to you.")
    assert thread.count("Over to you.") == 1


def test_the_home_page_shows_who_is_on_what_and_a_run_that_waits_says_so(operator):
    order()
    Worker.objects.create(
        id=claim().worker, host="alpha", pid=7, queue="default", seen_at=clock.now()
    )
    waiting = order(order_id="1043")
    home = words(operator.get("/"))
    assert all(
        text in home
        for text in ("default 1 waiting", "alpha 7 default Order 1042", "Payment 2 open")
    )

    Run.objects.update(changed_at=F("changed_at") - timedelta(seconds=11))
    assert "No worker has taken it yet" in operator.get(waiting.get_absolute_url()).text


def test_markup_is_text_on_every_page(provider, scheduled):
    def work(record):
        raise (Reject if record["n"] else Fatal)(MARKUP)

    def agent(run):
        run.note(MARKUP)
        run.step(MARKUP, lambda: {MARKUP: MARKUP})
        run.shards(f"{MARKUP}!", [{"n": 1, MARKUP: MARKUP}, {"n": 0, MARKUP: MARKUP}], work, size=1)

    provider.fail("payment", *[(402, {"refused": MARKUP})] * 3)
    runs = [finish(order(order_id=f"{MARKUP}{n}", key=f"{MARKUP}{n}")) for n in "abc"][:1]
    finish(order(order_id=f"{MARKUP}d"))
    runs += [
        ran(agent),
        finish(start("research", input={"question": MARKUP, "sources": [provider.page("a")]})),
    ]
    schedule, now = scheduled(name=MARKUP, file=MARKUP), clock.now()
    finish(scheduler.run_by_hand(schedule.pk, schedule.next_at, MARKUP))
    control.add_note(runs[0].pk, MARKUP, MARKUP)
    Alert.objects.create(key="a", sentence=MARKUP, error=MARKUP, created_at=now, last_seen_at=now)
    admin, showing = as_a("admin"), set()

    for run in runs:
        for route in HTML_PAGES:
            query = (
                {"agent": "fulfillment", "stage": "payment"}
                if route == "stopped/"
                else {"q": MARKUP}
            )
            page = admin.get(addresses(run, schedule_id=schedule.pk)(route), query).text
            assert "<img src=x" not in page, route
            showing |= {route} if "&lt;img src=x&gt;" in page else set()
    assert len(showing) >= 19, sorted(set(HTML_PAGES) - showing)
