"""`workers=`: a batch in ranges is still one run."""

from collections import Counter
from datetime import timedelta

import pytest
from django.contrib.auth.models import Group
from django.urls import reverse

from ledger.actions import action
from ledger.base import clock
from runs.engine import Fatal, Reject, Upload, agent, leases
from runs.engine.batches.outputs import Export
from runs.engine.creation import start_for
from runs.engine.executor import execute
from runs.engine.waits import followers
from runs.engine.watch import Watch
from runs.models import Range, Run, ShardOutput, Token
from runs.operations import control
from runs.operations.follow_ups import follow_up_stopped
from runs.operations.retention import pruning
from runs.status.attention import Attention
from runs.status.batch import BatchProgress
from runs.status.run import run_status
from runs.status.search import runs_found
from runs.testing import crash_test
from tests.support.inline import claim, finish, ran, resumed, started
from tests.support.waiting import fresh

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.both_databases]


def plain(number):
    return {"n": number}


def night(work=plain, count=20, **options):
    def function(run):
        totals = run.shards("all", range(count), work, **{"size": 2, "workers": 3} | options)
        return [totals.done, totals.rejected]

    return function


def spread(function, **options):
    run = started(function, **options)
    execute(claim(), Watch())
    return fresh(run)


def numbers(run):
    return [row["n"] for row in Export(fresh(run)).rows()]


def rejected(run):
    return [row["record_number"] for row in Export(fresh(run), rejected=True).rows()]


def test_ranges_end_in_any_order_and_are_one_run_off_the_orders_queue():
    ends = []
    agent("after-ranges")(lambda run, state: ends.append(state))
    run = spread(night(), on_end="after-ranges")
    assert (run.state, run.records_total, claim()) == ("running", 20, None)
    assert list(Run.objects.listed()) == list(runs_found("agent")) == [run]
    assert "No worker is running for the batch queue" in run_status(run).sentence
    last, *others = [claim("batch") for _ in range(3)][::-1]

    execute(last, Watch())
    assert (fresh(run).records_done, run_status(fresh(run)).sentence) == (8, "Working.")
    for each in others:
        execute(each, Watch())

    assert (finish(run).result, numbers(run), ends) == ([20, 0], list(range(20)), ["succeeded"])


def test_a_failure_stops_the_others_at_their_shard_and_set_aside_goes_on_with_all():
    calls = Counter()

    def work(number):
        calls[number] += 1
        if number == 9:
            raise Fatal("no such town")
        return plain(number)

    run = spread(night(work))
    first, second = claim("batch"), claim("batch")
    execute(second, Watch())
    assert fresh(run).state == "running"
    assert claim("batch") is None
    assert "One range has stopped" in run_status(fresh(run)).sentence
    execute(first, Watch())

    run = fresh(run)
    assert (run.state, run.record, run.error) == ("failed", 10, "no such town")
    assert "in work" in run.traceback
    assert numbers(run) == [0, 1, 6, 7]
    assert list(Attention(clock.now()).stopped_runs) == [run]
    assert list(Run.objects.filter(alert_due=True)) == [run]
    assert finish(control.set_aside(run.pk, 10, "ana")).result == [19, 1]
    assert rejected(run) == [10]
    assert [n for n in calls if calls[n] > 1] == [8]


def test_pause_is_reached_at_each_checkpoint_and_can_be_taken_back():
    run = spread(night())
    first = claim("batch")
    control.pause(run.pk, "ana")
    assert claim("batch") is None
    control.resume(run.pk, "ana")
    second = claim("batch")
    control.pause(run.pk, "ana")
    for each in (first, second):
        assert fresh(run).state == "running"
        execute(each, Watch())

    assert (fresh(run).state, fresh(run).records_done) == ("paused", 4)
    assert resumed(run).result == [20, 0]


def test_a_parents_pause_reaches_its_childs_ranges():
    agent("ranged-child")(night())
    parent = spread(lambda run: run.children("c", "ranged-child", [{}])[0].result)
    execute(claim(), Watch())
    control.pause(parent.pk, "ana")

    assert set(Run.objects.values_list("state", flat=True)) == {"paused"}
    assert resumed(parent).result == [20, 0]


def test_cancel_voids_every_fence():
    run = spread(night(save=lambda pairs: Group.objects.create(name=str(pairs))))
    in_hand = claim("batch")
    control.cancel(run.pk, "ana")
    execute(in_hand, Watch())

    assert (claim("batch"), numbers(run), Group.objects.count()) == (None, [], 0)


def test_the_reject_limit_counts_across_ranges_and_resume_excuses_those_seen():
    def work(number):
        if number % 100 < 60:
            raise Reject("no")
        return plain(number)

    run = ran(night(work, 300, size=100))

    assert (run.reason, run.records_rejected) == ("too_many_rejects", 120)
    assert resumed(run).result == [120, 180]


def test_a_range_replays_every_kind_of_step_and_writes_none():
    sent, seen = [], set()

    @action("ranged-hold")
    def hold(call):
        sent.append(call.subject)
        return f"id-{call.subject}"

    @hold.undo
    def release(call, *_, **__):
        sent.append("undo")
        return "u1"

    def function(run):
        before = (
            run.step("a", lambda: 1),
            run.parallel({"b": lambda: 2})["b"],
            run.transaction("c", lambda: Group.objects.create(name="c").name),
            run.changed("d"),
            run.sleep("e", 0),
            run.effect(hold, "kept").movement_id,
            run.undo(run.effect(hold, "undone")).confirmation_id,
            run.shards("first", range(4), plain, size=2, workers=2).done,
        )
        seen.add((run.id, run.key, before))

        def work(number):
            run.note("from a range")
            run._attempt.usage.add(turns=1)
            return plain(number)

        return night(work)(run)

    run = ran(function)

    assert (run.result, run.turns, len(seen)) == ([20, 0], 20, 1), run.error
    assert sent == ["kept", "undone", "undo"]
    assert [each.detail for each in run.events.all()] == ["from a range"]


def test_a_step_that_a_deploy_adds_is_done_by_the_run_and_the_ranges_are_kept():
    deployed, calls = [], []

    def function(run):
        if deployed:
            run.step("new", lambda: calls.append(run._attempt.range))
        return night(workers=1 if deployed else 3)(run)

    run = spread(function)
    execute(claim("batch"), Watch())
    deployed.append(True)

    assert (finish(run).result, calls, Range.objects.count()) == ([20, 0], [None], 3)


def test_an_agent_that_never_takes_the_same_path_fails():
    names = iter(range(100))
    run = ran(lambda run: [run.step(f"s{next(names)}", int), night()(run)])

    assert (run.reason, "keeps taking another path" in run.error) == ("agent_error", True)


def test_a_batch_that_began_with_one_cursor_keeps_it():
    options = {"workers": 1}

    def work(number):
        if number == 5 and options["workers"] == 1:
            raise Fatal("down")
        return plain(number)

    run = ran(lambda run: night(work, **options)(run))
    options["workers"] = 4

    assert (resumed(run).result, Range.objects.count()) == ([20, 0], 0)


@pytest.mark.parametrize("count", [0, 1, 2, 3, 7])
def test_any_number_of_records(count):
    assert numbers(ran(night(count=count))) == list(range(count))


def test_rows_that_come_and_go_keep_their_order_in_the_rejects_and_in_a_rerun():
    Group.objects.bulk_create(Group(pk=pk, name=str(pk)) for pk in range(10, 90, 10))
    mended = []

    def work(group):
        if not mended:
            raise Reject("no")
        return plain(group.pk)

    run = spread(lambda run: run.shards("all", Group.objects.all(), work, size=2, workers=2).done)
    Group.objects.bulk_create(Group(pk=pk, name=str(pk)) for pk in (11, 12, 13, 99))
    Group.objects.filter(pk=40).delete()  # a bound

    assert rejected(finish(run)) == list(range(1, 12))
    mended.append(True)
    again = finish(control.retry_rejects(run.pk, "ana"))
    assert numbers(again) == [10, 11, 12, 13, 20, 30, 50, 60, 70, 80, 99]
    assert again.ranges.count() == 2


def test_a_stalled_range_shows_as_its_run_and_its_crash_is_on_the_page(admin_client):
    def work(number):
        if number % 7 == 0:
            raise Reject("no")
        return plain(number)

    run = spread(night(work))
    lost = claim("batch")
    execute(claim("batch"), Watch())
    Run.objects.filter(pk=lost.run_id).update(lease_until=clock.now() - timedelta(seconds=1))

    assert list(Attention(clock.now()).stalled_runs) == [run]
    assert run_status(fresh(run)).state == "stalled"
    assert "(range" not in admin_client.get(reverse("checkpoints:home")).text
    leases.reap_expired()
    page = admin_client.get(run.get_absolute_url()).text
    assert "A range crashed" in page
    assert "Range 2: 6 of 6" in page
    progress = BatchProgress.of(fresh(run), clock.now())
    assert (progress.seen, progress.shards, bool(progress.finish_at)) == (6, 10, True)
    assert len(progress.recent) == 3  # a night's lateness is judged from these
    assert admin_client.get(reverse("checkpoints:run", args=[lost.run_id])).status_code == 404
    finish(run)
    assert "A range crashed" in admin_client.get(run.get_absolute_url()).text
    rows = admin_client.get(reverse("checkpoints:rejects", args=[run.pk])).context["page"].rows
    assert [each.number for each in rows] == [1, 8, 15]


def test_a_range_that_waits_for_its_next_try_leaves_the_run_running(settings):
    settings.CHECKPOINTS_RETRY_SECONDS = 600
    run = ran(night(lambda number: plain(1 // number)))

    assert run.state == "running"
    assert "division" in run_status(run).sentence
    control.pause(run.pk, "ana")
    assert "Each range goes on" in run_status(fresh(run)).preview.sentence
    assert resumed(run).ranges.get(state="waiting").steps.get().failures == 1


def test_a_stop_whose_follow_up_was_lost_is_made_up_for(monkeypatch):
    run = spread(night())
    monkeypatch.setattr(followers, "_follow_up_one", lambda run_id: None)
    assert finish(run).state == "running"

    list(follow_up_stopped())

    assert finish(run).result == [20, 0]


def test_to_programs_it_is_one_running_run(client, settings):
    settings.CHECKPOINTS_RETRY_SECONDS = 600
    run = spread(night(lambda number: plain(1 // number)))
    execute(first := claim("batch"), Watch())
    bearer = {"Authorization": f"Bearer {Token.issue('t', ['metrics', 'read'], [], 'ada')}"}

    lines = client.get("/metrics", headers=bearer).text.splitlines()

    assert [each for each in lines if run.agent in each] == [
        f'checkpoints_runs{{agent="{run.agent}",state="running"}} 1.0'
    ]
    assert 'checkpoints_queue_runs{queue="batch"} 1.0' in lines
    assert client.get(f"/api/runs/{run.pk}", headers=bearer).json()["state"] == "running"
    assert client.get(f"/api/runs/{first.run_id}", headers=bearer).status_code == 404


def test_a_files_ranges_share_its_limit_until_that_is_lifted(tmp_path):
    def work(row):
        if int(row["n"]) % 2:
            raise Reject("odd")
        return plain(int(row["n"]))

    @agent("ranged-file")
    def read(run, file: Upload):
        return run.shards("all", file, work, size=2, workers=3).done

    (path := tmp_path / "a.csv").write_text("n,m\n" + "".join(f"{n},x\n" for n in range(12)))
    run = finish(start_for("", "ranged-file", file=path, max_rejected_percent=10))
    assert (run.reason, run.records_done) == ("too_many_rejects", 2)

    assert finish(control.allow_rejects(run.pk, "ana")).result == 6
    assert (numbers(run), rejected(run)) == (list(range(0, 12, 2)), list(range(2, 13, 2)))


def test_pruning_takes_the_ranges_with_their_run():
    ran(night())

    assert sum(pruning(1e-9)) == 1
    assert (Run.objects.count(), ShardOutput.objects.count()) == (0, 0)


@pytest.mark.thorough
def test_crash_test_covers_ranges():
    def save(pairs):
        Group.objects.bulk_create(Group(name=str(record)) for record, _ in pairs)

    agent("ranged-crash")(night(count=4, workers=2, save=save))
    options = {"reset": Group.objects.all().delete, "state": Group.objects.count}
    assert crash_test("ranged-crash", **options) == [4, 0]


def test_workers_has_a_limit():
    assert "workers must be 32 at most" in ran(night(workers=33)).error


def test_ranges_come_due_in_the_sources_order():
    ranges = spread(night()).ranges.order_by("range__number")
    due = list(ranges.values_list("due_at", flat=True))
    assert due[0] < due[1] < due[2]
