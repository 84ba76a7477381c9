import json
import threading
from collections import Counter

import pytest
from django.db import connections
from pydantic import BaseModel
from pydantic_ai import Agent

from ledger.models import AuditEvent
from runs.engine import InvalidInput, Limit, Reject, agent, gates, start
from runs.engine.batches.outputs import Export
from runs.engine.errors import NotPossible
from runs.engine.executor import execute
from runs.engine.watch import Watch
from runs.llm import ask, record_loop
from runs.models import Run, Schedule
from runs.operations import bulk_resume, control
from runs.operations.budgets import raise_budget
from runs.status.groups import groups, in_trouble
from tests.runs.api.test_api import program
from tests.runs.llm.test_durable import echo, in_turn, talking
from tests.support.commands import checkpoints
from tests.support.forms import Button, Tab, signed_in
from tests.support.inline import claim, drain, finish, ran, started
from tests.support.model import calls, prompt_of, turn_of
from tests.support.waiting import fresh

pytestmark = [pytest.mark.usefixtures("database"), pytest.mark.both_databases]


class Fields(BaseModel):
    n: int


def budgeted(function, tokens):
    run = started(function)
    Run.objects.filter(pk=run.pk).update(token_budget=tokens)
    return run


@pytest.fixture
def spent(model):
    """Five turns of 110 tokens, stopped after the second."""
    model.script = in_turn(*[calls("echo", text="a")] * 4, "Done.")
    return finish(budgeted(talking(Agent(tools=[echo])), 200))


@pytest.fixture
def two_turns(model):
    def script(request):
        number = json.loads(prompt_of(request))["n"]
        return calls("echo", text="a") if turn_of(request) == 1 else calls("final_result", n=number)

    model.script = script
    return model


def night(count=12, around=lambda loop: loop, **options):
    def function(run):
        work = around(record_loop(run, "Copy.", Fields, [echo]))
        return run.shards("all", [{"n": n} for n in range(count)], work, **options).done

    return function


def numbers(run):
    return [row["n"] for row in Export(fresh(run)).rows()]


@pytest.mark.thorough
def test_the_page_offers_only_a_raise_which_is_logged_and_acts_once(spent, model):
    client = signed_in("operator")
    button, stale = (Button(client, spent.get_absolute_url(), "Raise it and resume") for _ in "ab")
    assert (spent.reason, len(model.requests)) == ("over_budget", 2)
    assert not button.tab.html.xpath("//button[.='Resume']")
    assert "would only stop again" in stale.press(token_budget=None)

    for bad, why in [("220", "has used 220 tokens"), ("lots", "must be a whole number")]:
        assert why in button.press(token_budget=bad)
    assert fresh(spent).token_budget == 200

    assert "Raised its budget to 400" in button.press(token_budget="400")
    drain()
    assert "has been tried again since" in stale.press(token_budget="9000")
    assert (fresh(spent).token_budget, len(model.requests)) == (400, 4)
    (logged,) = AuditEvent.objects.filter(what__contains="budget was set to 400. It was 200")
    assert logged.by == "operator"


def test_its_group_is_over_budget_and_no_bulk_resume_takes_it(spent, operator):
    (group,) = groups(in_trouble())
    assert group.split == "1 over budget"
    assert str(spent) in Tab(operator, f"{group.path}&risk=over_budget").says
    for risk in ("safe", "doubt", spent.risk):
        with pytest.raises(NotPossible):
            bulk_resume.begin(group, risk, "operator", per_minute=60)


def test_show_gives_what_was_used_and_the_way_on(spent):
    shown = " ".join(checkpoints("show", spent.pk).stdout.split())
    assert "Model turns 2 Tokens 220 (200 in, 20 out) Token budget 200" in shown
    assert f"resume {spent.pk} --token-budget N" in shown
    assert "Token" not in checkpoints("show", ran(lambda run: None).pk).stdout


def test_the_conversation_says_that_its_run_has_stopped(spent, operator):
    page = Tab(operator, f"/runs/{spent.pk}/conversation/")
    assert "Stopped at turn 3: it has spent its budget of 200 tokens." in page.says


def test_the_command_raises_it(spent, model):
    assert "--token-budget" in checkpoints("resume", spent.pk).stderr
    assert fresh(spent).state == "failed"
    assert [checkpoints("resume", spent.pk, "--token-budget", 600).returncode for _ in "ab"] == [
        0,
        0,
    ]
    with pytest.raises(NotPossible, match="is not stopped"):
        raise_budget(spent.pk, 700, "operator")
    assert (finish(spent).result, len(model.requests)) == ("Done.", 5)


def test_the_api_sets_reads_and_raises_it(spent):
    client = program("budgeter", ["start", "read", "resume"])
    path = f"runs/{spent.pk}/resume"
    queries = ["", "?token_budget=0", "?token_budget=900&attempt=7", "?token_budget=900&attempt=1"]
    assert [client.send(path + each).status_code for each in queries] == [409, 422, 409, 200]
    usage = client.get(f"/api/runs/{spent.pk}").json()["usage"]
    assert (usage["tokens_in"], usage["token_budget"]) == (200, 900)
    new = client.send("runs", {"agent": spent.agent, "token_budget": 5})
    assert new.json()["usage"]["token_budget"] == 5


def test_every_way_to_start_takes_one(operator):
    agent("budgeted-start")(lambda run: None)
    start("budgeted-start", token_budget=1)
    checkpoints("start", "budgeted-start", "--token-budget", 2)
    Tab(operator, "/start/budgeted-start/").press("Start", {"token_budget": "3"})
    cron = ("--agent", "budgeted-start", "--cron", "0 2 * * *")
    checkpoints("schedule", "add", "Nightly", *cron, "--token-budget", 4)
    checkpoints("schedule", "run", "Nightly")
    assert [run.token_budget for run in Run.objects.order_by("pk")] == [1, 2, 3, 4]

    checkpoints("schedule", "edit", "Nightly", "--token-budget", "")
    assert Schedule.objects.get().token_budget is Run.objects.latest("pk").token_budget is None


@pytest.mark.parametrize("bad", [0, -1, 1.5, True, "9", 10**16])
def test_a_budget_that_is_no_count_is_refused(bad):
    with pytest.raises(InvalidInput, match="token budget"):
        start(started(lambda run: None).agent, token_budget=bad)
    assert Run.objects.count() == 1


def test_no_fallback_stands_in_for_it(model):
    def function(run):
        return [run.step(name, ask, run, "A.", "b", fallback=str) for name in "ab"]

    run = finish(budgeted(function, 1))
    assert (run.reason, run.step_name, len(model.requests)) == ("over_budget", "b", 1)


def test_children_and_reruns_get_a_budget_of_the_same_size():
    def work(record):
        raise Reject("no")

    agent("budgeted-child")(lambda run: None)
    finish(budgeted(lambda run: len(run.children("all", "budgeted-child", [{}])), 70))
    batch = finish(budgeted(lambda run: run.shards("all", [1], work).done, 80))

    assert Run.objects.get(agent="budgeted-child").token_budget == 70
    assert control.retry_rejects(batch.pk, "operator").token_budget == 80


def rejecting_errors(loop):
    def work(record):
        try:
            return loop(record)
        except Exception as error:
            raise Reject(str(error)) from None

    return work


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({}, 4),
        ({"around": rejecting_errors}, 4),
        ({"per_call": 3, "around": lambda loop: lambda records: [*map(loop, records)]}, 3),
    ],
)
def test_a_batch_blames_no_record_and_keeps_the_start_of_its_shard(two_turns, options, kept):
    run = finish(budgeted(night(6, **options), 9 * 110))
    assert (run.reason, run.record, run.records_rejected) == ("over_budget", None, 0)
    assert (run.records_done, run.turns, len(two_turns.requests)) == (kept, 9, 9)

    run = finish(raise_budget(run.pk, 10_000, "operator"))
    assert numbers(run) == list(range(6))
    assert run.turns == len(two_turns.requests) == 9 + 2 * (6 - kept)


def test_an_outage_keeps_the_start_of_a_budgeted_shard(two_turns):
    script = two_turns.script
    two_turns.script = lambda request: (
        (503, {}) if len(two_turns.requests) == 5 else script(request)
    )
    run = finish(budgeted(night(3), 10_000))
    assert (run.result, run.turns, len(two_turns.requests)) == (3, 6, 7)


def test_a_budgeted_batch_writes_its_count_before_its_shard_ends(two_turns):
    counts = []

    def around(loop):
        return lambda record: counts.append(Run.objects.get().turns) or loop(record)

    assert finish(budgeted(night(3, around), 10_000)).turns == 6
    assert counts == [0, 2, 4]


def test_ranges_pass_it_by_no_more_than_the_requests_in_flight(two_turns):
    def on_a_worker(taken):
        execute(taken, Watch())
        connections.close_all()

    run = budgeted(night(30, size=10, workers=3, concurrency=2), 12 * 110)
    execute(claim(), Watch())
    workers = [threading.Thread(target=on_a_worker, args=[claim("batch")]) for _ in range(3)]
    for each in workers:
        each.start()
    for each in workers:
        each.join()
    run = finish(run)
    assert (run.reason, run.record) == ("over_budget", None)
    assert 12 <= run.turns == len(two_turns.requests) < 12 + 3 * 2

    run = finish(raise_budget(run.pk, 100_000, "operator"))
    assert numbers(run) == list(range(30))
    assert run.turns == len(two_turns.requests)


@pytest.fixture
def places(monkeypatch):
    """For each thread, the slots that it took, less those that it missed and took again."""
    taken, reserve = Counter(), gates.reserve

    def counting(*args, missed=None):
        slot = reserve(*args, missed=missed)
        taken[threading.get_ident()] += bool(slot and not missed)
        return slot

    monkeypatch.setattr(gates, "reserve", counting)
    return taken


@pytest.mark.parametrize("concurrency", [1, 4])
def test_each_request_takes_one_place_on_the_agents_thread(two_turns, places, concurrency):
    run = ran(night(6, concurrency=concurrency, limit=Limit("paced model", 100)))
    assert numbers(run) == list(range(6))
    assert places == {threading.get_ident(): 12}


@pytest.mark.parametrize("concurrency", [1, 3])
def test_a_pause_cuts_short_a_requests_wait_and_rejects_nothing(two_turns, concurrency):
    script = two_turns.script

    def pausing(request):
        control.pause(run.pk, "operator")
        connections.close_all()
        return script(request)

    two_turns.script = pausing
    slow = Limit("slow model", 1, per=3600)
    run = started(night(3, rejecting_errors, concurrency=concurrency, limit=slow))
    run = finish(run)
    assert (run.state, run.records_done, run.turns, len(two_turns.requests)) == ("paused", 0, 1, 1)


def test_enrichment_can_be_given_a_rate(two_turns, places, tmp_path):
    (tmp_path / "in.csv").write_text("n,name\n1,a\n2,b\n")
    two_turns.script = in_turn(calls("check_country", country="Peru"), calls("final_result", m=1))
    given = {"instructions": "Do.", "fields": {"m": "integer"}, "requests_per_minute": 6000}
    run = finish(start("enrichment", input=given, file=tmp_path / "in.csv"))
    assert (run.result["done"], places.total()) == (2, 4)
