"""What the pages and a run's sentence say of each kind of wait."""

from datetime import timedelta

import pytest
from django.db import connection
from django.db.models import F
from django.test.utils import CaptureQueriesContext

from ledger import holds
from ledger.actions import NotSent
from ledger.base import clock
from ledger.base.rates import Limit
from runs.engine import Fatal, RetryLater, agent, send_signal, start
from runs.models import AttemptRecord, Run, Worker
from runs.operations import answers, control, waking
from runs.pages.lists import RunFilter
from runs.pages.timeline import timeline
from runs.status import stages
from runs.status.motion import anything_moves_soon
from runs.status.phrases import exact
from runs.status.queues import waiting_queues
from runs.status.run import run_status
from tests.support.forms import Tab
from tests.support.inline import drain, finish, order, ran, resumed
from tests.support.time import skip
from tests.support.waiting import fresh

pytestmark = pytest.mark.usefixtures("database")

WEEK = timedelta(days=7)
NO_WORKER = "No worker is running for the default queue, so it can't go on."


def sentence(run):
    return run_status(fresh(run)).sentence


def preview(run):
    return run_status(fresh(run)).preview.sentence


def is_quick(client, path):
    return "every 1s" in client.get(path).text


def sleeper():
    return ran(lambda run: run.sleep("cool off", WEEK))


def test_a_sleeper_says_since_and_until_when_and_misses_no_worker(operator):
    run = sleeper()
    wait = run.steps.get().wait
    assert sentence(run) == (
        f"Asleep at “cool off”. It went to sleep at {exact(wait.since)}, "
        f"and wakes at {exact(wait.until)}."
    )
    skip(hours=60)
    for path in (run.get_absolute_url(), "/runs/"):
        says = Tab(operator, path).says
        assert "It went to sleep 2 d ago , and wakes in 4 d" in says
        assert "try again" not in says
        assert "No worker" not in says


def test_a_wait_whose_time_has_passed_says_what_it_lacks():
    run = sleeper()
    skip(days=8)
    ended = f"Its sleep “cool off” ended at {exact(run.steps.get().wait.until)}."
    assert sentence(run) == f"{ended} {NO_WORKER}"
    Worker.objects.create(id="w", host="h", pid=1, queue="default", seen_at=clock.now())
    assert sentence(run).startswith(f"{ended} No worker has taken it yet")


def test_a_later_start_says_so_also_while_it_is_paused():
    agent("later")(lambda run: None)
    at = clock.now() + WEEK
    run = start("later", at=at)
    assert sentence(run).startswith("Set to begin later.")
    assert sentence(run).endswith(f"and begins at {exact(at)}.")
    control.pause(run.pk, "olga")
    assert preview(run) == f"It begins at {exact(at)}, as it was set to."


def test_a_paused_sleeper_says_what_resume_will_do():
    run = ran(lambda run: [run.step("first", int), run.sleep("cool off", WEEK)])
    control.pause(run.pk, "olga")
    assert f"It sleeps on until {exact(run.due_at)}" in preview(run)
    assert preview(run).startswith("Skips 1 saved step.")
    assert "Tries" not in preview(run)
    skip(days=8)
    assert preview(run).endswith("so it wakes at once.")


def test_a_wait_for_a_signal_never_shows_the_date_that_stands_for_never(operator):
    run = ran(lambda run: run.wait("parcel", topic="shipped"))
    assert sentence(run).startswith("Waiting for the signal “shipped”. The wait began at ")
    assert sentence(run).endswith("and has no time limit.")
    page = run.get_absolute_url()
    for path in ("/", "/runs/", page, f"{page}pause/", f"{page}steps/{run.steps.get().pk}/"):
        assert "9000-" not in operator.get(path).text
    control.pause(run.pk, "olga")
    assert preview(run) == "It goes on waiting for the signal “shipped”."
    send_signal(run, "shipped")
    assert preview(run) == "It reads the signal “shipped”, which has come."


def test_a_wait_that_times_out_says_so_before_and_after():
    run = ran(lambda run: run.wait("shipped", timeout=WEEK))
    assert sentence(run).endswith(f"and times out at {exact(run.due_at)}.")
    skip(days=8)
    assert sentence(run).startswith("Its time to wait for the signal “shipped” ran out at ")
    assert preview(finish(run)).startswith("It waits for the signal anew")


def test_a_run_in_line_links_the_one_that_has_the_turn_and_says_if_it_is_paused(operator):
    agent("top-up", one_at_a_time="{customer}")(lambda run, customer: run.sleep("rest", WEEK))
    first, second = (start("top-up", key=key, input={"customer": "ana"}) for key in "ab")
    drain()
    assert sentence(second).startswith("Waiting for the turn of “ana”. The wait began at ")
    assert sentence(second).endswith(f"The turn is with {first}, which is asleep.")
    links = Tab(operator, second.get_absolute_url()).html.xpath("//p[@class='sentence']/a/@href")
    assert links == [first.get_absolute_url()]
    assert "every run behind it waits" in Tab(operator, f"/runs/{first.pk}/pause/").says
    control.pause(first.pk, "olga")
    assert "which is paused, and keeps it" in sentence(second)
    assert sentence(first).endswith("It keeps the turn of “ana”.")


def test_a_hold_has_no_end_time_until_it_is_released(provider, operator):
    holds.hold("payment", "olga")
    run = finish(order())
    assert sentence(run).startswith("Waiting for the hold on payment to be released. The wait")
    assert "Until" not in Tab(operator, run.get_absolute_url()).says
    holds.release("payment", "olga")
    waking.wake_released()
    assert sentence(run).endswith(NO_WORKER)


def test_a_question_is_in_the_sentence_and_its_answer_in_the_steps(operator):
    run = ran(lambda run: run.ask("approve", "Ship <b>it</b>?", role="admin").approved)
    assert sentence(run).startswith("Waiting for an admin to answer: Ship <b>it</b>? The wait")
    assert "<b>" not in operator.get(run.get_absolute_url()).text
    control.pause(run.pk, "olga")
    assert preview(run) == "It goes on waiting for an answer, which Resume is not."
    answers.answer(run.pk, "approve", "ada", approved=True)
    assert preview(run) == "It takes the answer that its question was given."
    assert "“Ship <b>it</b>?” Approved by ada." in Tab(operator, f"/runs/{resumed(run).pk}/").says


def test_a_limit_is_named_with_when_its_call_is_expected():
    hourly = Limit("crm", 1, per=3600)
    run = ran(lambda run: [run.step(name, int, limit=hourly) for name in "ab"])
    assert sentence(run).startswith("It is in line for the limit 'crm'")
    assert sentence(run).endswith(f"its call is expected at {exact(run.due_at)}.")


def test_a_provider_that_asked_for_time_is_not_a_retry():
    def busy():
        raise NotSent("the bank is busy", retry_after=600)

    run = ran(lambda run: run.step("call", busy))
    assert sentence(run).startswith("Waiting on the provider: ")
    assert sentence(run).endswith(f"goes on at {exact(run.due_at)}.")


def test_the_stages_say_so_when_they_have_not_counted_every_waiting_run(
    provider, operator, monkeypatch
):
    holds.hold("reservation", "olga")
    monkeypatch.setattr(stages, "WAITING_COUNTED", 2)
    for number, counted in enumerate(["1", "2", "2+"]):
        finish(order(order_id=str(number)))
        assert f"Reservation {counted} open" in Tab(operator, "/").says


def test_a_retry_says_why_and_when():
    def busy():
        raise RetryLater("the service is busy", 3600)

    run = ran(lambda run: run.step("call", busy))
    assert sentence(run).startswith("Will try again: the service is busy. It was put off at")
    assert sentence(run).endswith(f"the next try is at {exact(run.due_at)}.")


def test_pages_refresh_quickly_only_when_something_is_about_to_move(operator):
    run = sleeper()
    page = run.get_absolute_url()
    paths = ["/runs/", page, f"{page}signals/", f"{page}steps/{run.steps.get().pk}/"]
    assert not any([anything_moves_soon(clock.now()), *(is_quick(operator, p) for p in paths)])
    skip(days=7, seconds=-10)
    assert all([anything_moves_soon(clock.now()), *(is_quick(operator, p) for p in paths)])


@pytest.mark.both_databases
@pytest.mark.parametrize("put_first", [False, True])
def test_a_queues_oldest_run_has_waited_only_since_its_sleep_ended(put_first):
    run = sleeper()
    skip(days=7, seconds=60)
    Run.objects.update(created_at=F("created_at") - WEEK * 2, changed_at=F("changed_at") - WEEK)
    if put_first:
        Run.objects.update(due_at=F("created_at"))
    assert waiting_queues(clock.now())[0].oldest == run.steps.get().wait.until


def test_the_list_filters_by_what_runs_wait_for(operator):
    asleep, listening = sleeper(), ran(lambda run: run.wait("go"))
    says = Tab(operator, "/runs/?reason=signal").says
    assert (listening.title in says, asleep.title in says) == (True, False)
    assert "Only a waiting run" in Tab(operator, "/runs/?reason=sleep&state=failed").says


def test_a_list_of_waiting_runs_takes_a_fixed_number_of_queries(operator):
    agent("line", one_at_a_time="all")(lambda run: run.wait("go"))

    def queries():
        ran(lambda run: run.children("some", "line", [{}] * 3, concurrency=2))
        with CaptureQueriesContext(connection) as made:
            operator.get("/runs/")
        return len(made)

    assert queries() == queries() == queries()


def test_each_kind_of_step_reads_well(operator):
    agent("small")(lambda run: None)

    def everything(run):
        run.changed("gift wrap")
        run.sleep("cool off", WEEK)
        run.wait("parcel", topic="shipped")
        run.wait("review", timeout=0, fallback=lambda error: None)
        run.children("bill", "small", [{}, {}], concurrency=1)
        run.wait("never")

    run = ran(everything)
    send_signal(run, "shipped")
    skip(days=7)
    drain()
    control.cancel(run.pk, "olga")

    page = Tab(operator, run.get_absolute_url()).says
    notes = [
        "This run takes the new path.",
        "Slept for 7 d, until ",
        "Read the signal “shipped”.",
        "No signal “review” came in time, so its fallback was saved.",
        "2 children , 1 at a time.",
        "A wait for the signal “never”.",
    ]
    for step, note in zip(run.steps.order_by("pk"), notes, strict=True):
        assert note in page
        assert note in Tab(operator, f"/runs/{run.pk}/steps/{step.pk}/").says
    assert "never Not finished" in page
    labels = [bar.label for bar in timeline(fresh(run), clock.now())]
    assert labels == ["Went to sleep", "Awaited children", "Awaited a signal"]


def test_a_thousand_sleeps_share_a_bar_and_hide_no_failure():
    errors = [Fatal("it broke")]

    def once():
        if errors:
            raise errors.pop()

    run = resumed(ran(lambda run: [run.step("first", once), run.sleep("rest", WEEK)]))
    slept = run.attempts.values().get(number=2)
    AttemptRecord.objects.bulk_create(
        AttemptRecord(**slept | {"number": n}) for n in range(3, 1002)
    )
    Run.objects.update(attempt=1001)

    bars = timeline(fresh(run), clock.now())

    assert [(bar.label, bar.count) for bar in bars] == [("failed", 1), ("Went to sleep", 1000)]


def test_a_handler_links_to_the_run_that_it_follows(operator):
    agent("tell")(lambda run, state: None)
    first = ran(lambda run: None, on_end="tell")
    page = Run.objects.get(agent="tell").get_absolute_url()
    assert Tab(operator, page).html.xpath("//p[@class='belongs']/a/@href") == [f"/runs/{first.pk}/"]
    first.delete()
    assert "a run that has since been pruned" in Tab(operator, page).says


def test_the_list_of_waiting_runs_reads_none_that_have_finished_since(only_postgres, rf):
    times = {"created_at": (now := clock.now()), "changed_at": now}
    waiting = [Run(state="waiting", due_at=now + WEEK, **times) for _ in range(2000)]
    Run.objects.bulk_create([*waiting, *(Run(state="succeeded", **times) for _ in range(4000))])
    newest = sorted((run.pk for run in waiting), reverse=True)
    request = rf.get("/", {"state": "waiting", "after": newest[9]})

    with connection.cursor() as cursor:
        cursor.execute("ANALYZE runs_run")
        with CaptureQueriesContext(connection) as made:
            page = RunFilter(request.GET).page(request)
        cursor.execute(f"EXPLAIN {made[-1]['sql']}")
        plan = str(cursor.fetchall())

    assert [run.pk for run in page.rows] == newest[10:60]
    assert "Backward using run_by_state" in plan
