"""Steps, fallbacks, actions, lookups, undos and `work` that are `async def`."""

import asyncio
import sys
import threading

import pytest
from asgiref.sync import sync_to_async
from django.contrib.auth.models import Group

from ledger.actions import action
from ledger.models import Entry
from ledger.protocol import calls
from runs.engine import Fatal, Reject, agent
from runs.llm import ask
from runs.testing import crash_test
from tests.runs.engine.test_threads import together, where
from tests.support.inline import ran

pytestmark = pytest.mark.usefixtures("database")


async def double(number):
    await asyncio.sleep(0)
    return number * 2


def test_steps_fallbacks_and_work_are_awaited():
    async def fail():
        async def inner():
            raise Fatal("no")

        async with asyncio.TaskGroup() as group:
            group.create_task(inner())

    async def instead(error):
        return str(error)

    async def work(number):
        if number == 2:
            raise Reject("it is even")
        return {"n": await double(number)}

    run = ran(
        lambda run: [
            run.step("def", double, 1),
            run.step("lambda", lambda: double(2)),
            run.step("fallback", fail, fallback=instead),
            run.shards("batch", [1, 2, 3], work, concurrency=2).done,
        ]
    )

    assert (run.result, run.attempt) == ([2, 4, "no", 2], 1)


def test_an_action_its_lookup_and_its_undo_are_awaited():
    @action("async-order")
    async def order(call):
        call.remember("draft-1")
        raise TimeoutError

    @order.lookup
    async def find(call):
        return call.reference

    @order.undo
    async def withdraw(call, confirmation_id):
        return f"not {confirmation_id}"

    assert ran(lambda run: run.effect(order, "1").confirmation_id).result == "draft-1"
    undo = order.reversal("async-order:undo")
    entry = Entry(request_json='{"request": {}, "confirmation_id": "draft-1"}')
    assert calls.send(undo, calls.prepare(undo, entry)).detail == "not draft-1"


def test_many_runs_wait_together_on_what_is_bound_to_one_loop():
    all_inside, all_on_threads = asyncio.Barrier(count := 64), threading.Barrier(count, timeout=20)

    async def step():
        await asyncio.wait_for(all_inside.wait(), 20)
        await asyncio.to_thread(all_on_threads.wait)
        return where()["run"]

    runs = together(lambda run: run.step("a", step, retries=0), count)

    assert [run.result for run in runs] == [str(run.id) for run in runs]


def test_the_async_orm_runs_on_the_runs_own_thread():
    async def step(run):
        await Group.objects.acreate(name="made")
        run.note("Made")
        return [await Group.objects.acount(), await sync_to_async(threading.get_ident)()]

    run = ran(lambda run: run.step("a", step, run))

    assert run.result == [1, threading.get_ident()]
    assert run.events.get(kind="note").detail == "Made"


def test_the_loop_outlives_a_task_that_exits_or_is_cancelled():
    async def exits():
        async def inner():
            sys.exit(3)

        await asyncio.create_task(inner())

    async def cancelled():
        asyncio.current_task().cancel()
        await asyncio.sleep(1)

    assert ran(lambda run: run.step("a", exits), retries=0).error == "SystemExit: 3"
    assert ran(lambda run: run.step("a", cancelled), retries=0).error == "CancelledError"
    assert ran(lambda run: run.step("a", double, 1)).result == 2


def test_asking_a_model_from_async_code_does_not_hang_the_loop(model):
    model.script = lambda request: "Yes."

    async def directly(run):
        return ask(run, "Answer.", "Well?")

    assert "asyncio.to_thread" in ran(lambda run: run.step("a", directly, run)).error
    run = ran(lambda run: run.step("a", asyncio.to_thread, ask, run, "Answer.", "Well?"))
    assert run.result == "Yes."


def test_crash_test_awaits_a_real_action():
    made = {}

    @action("async-charge", dedupes_for=3600)
    async def charge(call, amount):
        return made.setdefault(call.key, f"ch_{len(made)}")

    @agent("async-checkout")
    def checkout(run):
        return run.effect(charge, "1", amount=run.step("price", double, 2)).confirmation_id

    assert crash_test("async-checkout", effects=lambda: ["charge"] * len(made)) == "ch_0"
