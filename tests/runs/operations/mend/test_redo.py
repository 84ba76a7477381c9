"""Redoing a run from a step: what is set aside, and what stands in the way."""

import threading
from datetime import timedelta
from itertools import count

import pytest
from django.contrib.auth.models import User
from django.utils import timezone

from runs.engine import Fatal, Limit, send_signal
from runs.engine.errors import InvalidInput, NotPossible
from runs.models import Checkpoint, Mending, Question, Run, Step
from runs.operations import control
from runs.operations.answers import answer
from runs.operations.mend import mend
from runs.operations.retention import pruning
from tests.runs.operations.mend.support import ON_BOTH, Script, mended, plan, refused, set_aside
from tests.support.inline import claim, drain, finish, ran, resumed
from tests.support.routes import as_a
from tests.support.time import skip
from tests.support.waiting import fresh

pytestmark = ON_BOTH


def broken(*_):
    raise Fatal("it is broken")


def test_a_redo_replaces_the_wrong_answer_and_keeps_it_in_the_history():
    answers = count(10)
    script = Script(lambda run, _: run.step("guess", next, answers), fails=2)
    run = script.run()
    assert plan(run, "guess").kept == ["Saved steps are not done again: 'first'."]
    assert plan(run, "guess").redone[0].endswith("if the agent asks: 'guess', 'last'.")
    assert mend(run.pk, "ada", from_step="guess", why=" It was wrong. ").steps_done == 1
    run = mended(finish(run), "guess")
    assert (run.result, run.steps_done, script.firsts) == (12, 3, 1)
    earlier = Checkpoint.objects.filter(step__mending__run=run).order_by("step")
    assert [each.value for each in earlier] == [10, 11]
    event = run.events.filter(kind="mended").earliest("pk")
    assert event.by == "ada"
    assert event.detail == "Redone from 'guess', with 2 steps set aside. Why: It was wrong."


def test_an_unknown_step_and_a_run_that_is_not_stopped_are_refused():
    script = Script()
    run = script.run()
    assert "no step named 'frist'. Did you mean 'first'?" in refused(run, "frist", InvalidInput)
    assert "Its steps are 'first', 'last'." in refused(run, "\0\ud800" * 999, InvalidInput)
    assert "or name a step" in refused(run, None, InvalidInput)
    control.resume(run.pk, "ada")
    assert "is queued" in refused(run, "first")
    assert "has succeeded" in refused(finish(run), "first")
    run = script.start()
    claim()
    control.pause(run.pk, "ada")
    assert "is running" in refused(run, amount=2)
    assert "was cancelled" in refused(control.cancel(run.pk, "ada"), amount=2)


def test_a_run_that_has_moved_on_since_it_was_seen_is_refused():
    run = Script(fails=2).run()
    mend(run.pk, "ada", from_step="last", attempt=1, mendings=0)
    control.pause(run.pk, "ada")
    with pytest.raises(NotPossible, match="mended since, by ada"):
        mend(run.pk, "bob", from_step="first", attempt=1, mendings=0)
    resumed(run)
    with pytest.raises(NotPossible, match="tried again since"):
        mend(run.pk, "bob", from_step="first", attempt=1)
    assert Mending.objects.count() == 1


def test_one_parallel_call_is_one_position():
    calls, second_began = [], threading.Event()

    def call(name):
        def function():
            calls.append(name)
            second_began.set() if name == "b" else second_began.wait(30)

        return function

    def middle(run, _):
        run.parallel({"early": str})
        run.parallel({name: call(name) for name in "abc"})

    run = Script(middle).run()
    for name in "abc":
        assert {step.name for step in plan(run, name).set_aside} == {*"abc", "last"}
    assert (mended(run, "c").steps_done, sorted(calls)) == (6, sorted("abc" * 2))


@pytest.mark.parametrize("saved_since", [True, False])
def test_a_step_that_a_deploy_put_before_a_failed_one_comes_before_it(saved_since):
    deployed = []

    def middle(run, _):
        if deployed:
            run.step("new", str)
        run.step("old", str if deployed and saved_since else broken)

    run = Script(middle).run()
    deployed.append(True)
    assert {"old", "new"} <= {step.name for step in plan(resumed(run), "new").set_aside}
    assert "first" not in {step.name for step in plan(run, "new").set_aside}


def test_a_transaction_stands_in_the_way_once_it_has_committed():
    commits = []

    def write():
        User.objects.create(username="shopper")
        return commits or broken()

    run = Script(lambda run, _: run.transaction("write", write)).run()
    assert mended(mended(run, "first"), amount=2).step_name == "write"
    commits.append(True)
    run = resumed(run)
    assert "'write' has committed its transaction. Redo from a later" in refused(run, "first")
    assert "'write' has committed its transaction, from the input" in refused(run, amount=3)
    assert mended(run, "last").state == "succeeded"


def test_a_signal_that_was_read_stands_in_the_way_and_an_unread_one_is_kept():
    run = Script(lambda run, _: run.wait("news")).run()
    control.pause(run.pk, "ada")
    send_signal(run, "news", "shipped")
    run = mended(run, "first")
    assert "'news' has read a signal" in refused(run, "first")
    assert mended(run, amount=2).result == "shipped"


def test_a_sleep_and_a_wait_that_timed_out_begin_anew():
    def middle(run, _):
        run.sleep("rest", 60)
        return run.wait("news", timeout=60, fallback=lambda error: "none")

    run = Script(middle).run()
    for _ in range(2):
        skip(seconds=61)
        drain()
    run = mended(run, "rest")
    assert (run.state, run.step_name) == ("waiting", "rest")
    skip(seconds=50)
    control.pause(run.pk, "ada")
    assert mended(run, "rest").due_at > timezone.now() + timedelta(seconds=30)
    skip(seconds=61)
    assert finish(run).step_name == "news"
    send_signal(run, "news", "late")
    assert finish(run).result == "late"


def test_an_open_question_is_withdrawn_and_an_answer_stands_in_the_way():
    run = Script(lambda run, _: run.ask("go", "Go on?").approved).run()
    first = Question.objects.get()
    control.pause(run.pk, "ada")
    mend(run.pk, "ada", from_step="first")
    assert not Question.objects.open()
    assert "set aside by ada" in as_a("admin").get(first.get_absolute_url()).text
    drain()
    with pytest.raises(NotPossible, match="set aside by ada"):
        answer(run.pk, "go", "bob", approved=False, question_id=first.pk)
    answer(run.pk, "go", "bob", approved=True)
    assert "'go' has an answer from bob" in refused(finish(run), "first")


def test_a_question_that_timed_out_is_asked_again():
    run = Script(lambda run, _: run.ask("go", "Go on?", timeout=0).approved).run()
    assert mended(run, "go").state == "succeeded"
    assert [each.outcome for each in run.questions.all()] == ["timed_out"] * 2


def test_a_halt_halts_again_and_a_change_is_decided_again():
    deployed = []

    def middle(run, _):
        is_new = deployed and run.changed("way")
        run.halt("look", "A person must look")
        return is_new

    run = Script(middle, fails=0).run()
    deployed.append(True)
    assert mended(run, "look").reason == "halted"
    run = resumed(run)
    assert (run.result, run.steps_done) == (True, 3)


def test_children_stand_in_the_way_and_are_resumed_with_their_parent():
    child = Script(lambda run, amount: (run.wait("news"), amount)[1], fails=0)
    parent = Script(lambda run, _: run.children("kids", child.name, [{}])[0].result).run()
    kid = Run.objects.get(agent=child.name)
    control.pause(parent.pk, "ada")
    assert "'kids' has started children" in refused(parent, "first")
    assert "'kids' has started children" in refused(parent, amount=2)
    assert mended(kid, amount=5).state == "waiting"
    send_signal(kid, "news")
    assert resumed(parent).step_name == "last"
    assert mended(parent, "last").result == 5


@pytest.mark.parametrize("workers", [1, 2])
def test_a_batch_stands_in_the_way_once_a_shard_is_saved(workers):
    def middle(run, amount):
        def work(record):
            return {"n": record} if record < amount else broken()

        return run.shards("all", list(range(4 + amount)), work, size=2, workers=workers).done

    run = Script(middle).run(amount=0)
    assert (run.state, run.ranges.count()) == ("failed", 2 * (workers > 1))
    for each in run.ranges.all():
        assert "part of another run" in refused(each, amount=2)
    assert mended(run, "first").step_name == "all"
    run = mended(run, amount=2)
    assert set_aside(run) == ["all"]
    assert (run.records_done, run.records_total, run.steps_done) == (2, 6, 1)
    assert run.ranges.count() == 2 * (workers > 1)
    assert "'all' has saved shards" in refused(run, "first")
    assert "'all' has saved shards" in refused(run, amount=9)


def test_a_run_that_was_parked_for_a_limit_still_keeps_to_it():
    calls, limit = [], Limit("mending", 1, 3600)
    script = Script(lambda run, _: run.step("call", calls.append, 1, limit=limit), fails=0)
    script.run()
    run = script.run()
    control.pause(run.pk, "ada")
    assert (mended(run, "first").reason, calls) == ("limit", [1])


@pytest.mark.thorough
def test_a_models_turn_is_asked_again_and_its_tokens_stay_counted(model):
    from pydantic_ai import Agent

    from runs.llm import durable
    from runs.llm.requests import configured_model

    answers = ["Wrong.", "Right."]
    model.script = lambda request: answers.pop(0)
    assistant = Agent(configured_model())
    run = Script(lambda run, _: durable(run, assistant).run_sync("Go.").output).run()
    run = mended(run, run.steps.order_by("pk")[1].name)
    assert (run.result, run.turns) == ("Right.", 2)


def test_what_was_set_aside_is_pruned_with_its_run():
    run = Script(lambda run, _: run.ask("go", "Go on?", timeout=0).approved).run()
    assert mended(run, "first", amount=2).state == "succeeded"
    assert sum(pruning(-1)) == 1
    assert not any(each.objects.exists() for each in (Step, Checkpoint, Mending, Question))


def test_a_mending_lifts_a_pause_and_gives_fresh_tries():
    run = ran(lambda run: run.step("only", broken))
    control.pause(run.pk, "ada")
    assert not mend(run.pk, "ada", from_step="only").is_paused
    assert (finish(run).attempt, fresh(run).steps.get().failures) == (2, 1)
