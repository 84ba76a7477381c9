"""What becomes of a durable agent's run when a model, a tool or a tool server fails."""

from dataclasses import dataclass
from datetime import timedelta
from types import SimpleNamespace

import anyio
import pytest
from pydantic_ai import AbstractToolset, Agent, BinaryContent, RunContext
from pydantic_ai.capabilities import FileUnderstanding, ModelFallback
from pydantic_ai.exceptions import RunCancelled
from pydantic_ai.messages import ModelResponse, TextPart
from pydantic_ai.models.fallback import FallbackModel

from ledger.base import clock, values
from runs.engine import Fatal, RetryLater
from runs.engine.errors import OverBudget
from runs.llm import budget, durable
from runs.models import Checkpoint
from tests.runs.llm.comparing import World, call, with_durable
from tests.runs.llm.features import (
    Declined,
    busy,
    end_the_run,
    hooked,
    http,
    raising,
    say_what_failed,
    tell_the_model,
    using,
)
from tests.support.inline import finish, ran, resumed
from tests.support.time import skip

pytestmark = pytest.mark.usefixtures("database")


def talking(agent):
    return lambda run: durable(run, agent).run_sync("Go.").output


def stored_as(run, name, value):
    Checkpoint.objects.filter(step__run=run, step__name=name).update(
        value_json=values.encode(value)
    )


@pytest.mark.parametrize("parts", [[], [TextPart("Half an")]], ids=["empty", "partial"])
@pytest.mark.parametrize(
    ("finish_reason", "said"), [("length", "limit"), ("content_filter", "refus|filter")]
)
def test_an_unfinished_answer_fails_the_run_and_resume_asks_again(parts, finish_reason, said):
    agent = World().agent(ModelResponse(parts, finish_reason=finish_reason))
    run = ran(talking(agent))
    assert (run.state, run.step_name) == ("failed", "turn 1, its answer")
    assert any(word in run.error for word in said.split("|"))

    assert resumed(run).result == "Done."


def test_what_the_release_saved_is_replayed_though_it_was_cut_off_and_lacks_a_field():
    world, broken = World(), [True]

    def work():
        if broken:
            raise Fatal("it broke")

    agent = world.agent("Whole.")
    run = ran(lambda run: [talking(agent)(run), run.step("next", work)][0])
    native = {"tool_name": "web_search", "tool_call_id": "n"}
    parts = [
        {**native, "part_kind": "builtin-tool-call"},
        {**native, "part_kind": "builtin-tool-return"},
        {"content": "Half an", "part_kind": "text"},
    ]
    stored_as(run, "turn 1", [{"parts": parts, "kind": "response", "finish_reason": "length"}])
    broken.clear()

    assert (resumed(run).result, len(world.asked)) == ("Half an", 1)


@pytest.mark.parametrize("status", [503, 529])
def test_an_overloaded_model_is_waited_out(status):
    assert ran(talking(World().agent(*[http(status)] * 8))).result == "Done."


@pytest.mark.parametrize(
    "chain",
    [
        lambda first, second: Agent(FallbackModel(first, second)),
        lambda first, second: Agent(first, capabilities=[ModelFallback(second)]),
    ],
    ids=["FallbackModel", "ModelFallback"],
)
def test_when_every_model_is_busy_the_run_waits_and_then_begins_with_the_first(chain):
    world, soon, late = World(), busy(), busy()
    soon.retry_after, late.retry_after = 120, 900
    run = ran(talking(chain(world.model(late, "First."), world.model(soon, name="second"))))
    assert (run.state, run.step_name) == ("waiting", "turn 1")
    assert timedelta(seconds=110) < run.due_at - clock.now() <= timedelta(seconds=121)

    skip(seconds=121)
    assert finish(run).result == "First."


def test_when_every_model_refuses_the_run_fails_with_each_reason():
    world = World()
    second = ModelFallback(world.model(http(404), name="second"))
    run = ran(talking(world.agent(http(401), capabilities=[second])))

    assert (run.state, len(world.asked)) == ("failed", 2)
    assert "answered 401: not now; the model answered 404" in run.error


def test_no_fallback_or_hook_swallows_a_spent_budget(monkeypatch):
    def spent(*_):
        raise OverBudget("its tokens are spent")

    def case(w):
        hooks = hooked(on_model_request_error=say_what_failed, on_run_error=end_the_run)
        return w.having(ModelFallback(w.model(name="second"), fallback_on=Exception), hooks)

    monkeypatch.setattr(budget, "check_tokens", spent)
    run, asked = with_durable(case)
    assert (run.reason, asked) == ("over_budget", [])


def test_no_hook_swallows_what_a_tool_says_to_the_engine():
    hooks = hooked(on_tool_execute_error=tell_the_model, on_run_error=end_the_run)
    run, _ = with_durable(lambda w: using(w, raising(OverBudget("spent")), capabilities=[hooks]))
    assert (run.reason, run.step_name) == ("over_budget", "turn 1, call 1: act")


def test_a_tools_error_that_no_hook_handles_is_tried_again_and_never_saved():
    world, errors = World(), [Declined(7)] * 4

    def act():
        if errors:
            raise errors.pop()

    run = ran(talking(world.agent([call("act"), call("echo")], tools=[act, world.echo])))
    assert (run.state, run.step_name, errors) == ("failed", "turn 1, call 1: act", [])
    assert "raise errors.pop()" in run.traceback

    assert resumed(run).result == "Done."
    assert world.asked.count(["echo", "a"]) == 1


def test_a_saved_failure_holds_no_secret():
    error = http(500)
    error.headers = {"set-cookie": "session=hunter2hunter2"}
    error.body = {"api_key": "hunter2hunter2", "url": "https://a.example/?token=hunter2hunter2"}
    run, _ = with_durable(lambda w: w.agent(error, capabilities=[ModelFallback(w.model(name="b"))]))

    saved = Checkpoint.objects.get(step__run=run, step__name="turn 1").value_json
    assert ("not now" in saved, "hunter2" in saved) == (True, False)


def test_a_saved_failure_that_nothing_handles_any_more_is_asked_again_on_resume():
    world = World()
    first, fallbacks = world.model(http(401)), [ModelFallback(world.model(name="second"))]

    def converse(run):
        output = talking(Agent(first, capabilities=fallbacks))(run)
        run.halt("check", "Look at it.")
        return output

    run = ran(converse)
    fallbacks.clear()
    assert resumed(run).step_name == "turn 1, its answer"
    assert resumed(run).result == "Done."


def test_a_result_that_cannot_be_stored_is_one_clear_failure():
    @dataclass
    class File:
        content: bytes

    def read():
        return File(b"\xff")

    run = ran(talking(World().agent(call("read"), tools=[read])))
    assert (run.state, run.attempt) == ("failed", 1)
    assert run.error.startswith("its result can't be stored")


def test_the_librarys_ids_are_the_same_on_replay():
    seen = []

    def instruct(context: RunContext):
        seen.append((context.run_id, context.conversation_id))
        return "Be brief."

    agent = World().agent(http(500), instructions=instruct)
    assert ran(talking(agent)).attempt == 2
    assert (len(seen), len(set(seen))) == (2, 1)


class InternalError(Exception):
    """As the MCP client raises for a 503, whose status it leaves out."""

    error = SimpleNamespace(code=-32603)


class Unavailable(Exception):
    response = SimpleNamespace(status_code=503, headers={})


@pytest.mark.parametrize("error", [Unavailable, InternalError, ConnectionRefusedError])
@pytest.mark.parametrize("method", ["__aenter__", "get_tools"])
def test_a_tool_servers_outage_is_waited_out_each_time(method, error):
    world, outages = World(), [*[True] * 6, False, False, True, False]

    class Server(AbstractToolset):
        id = "shop"
        call_tool = None

        async def __aenter__(self):
            self.answer("__aenter__")
            return self

        async def get_tools(self, ctx):
            self.answer("get_tools")
            return {}

        def answer(self, asked):
            if asked == method and outages and outages.pop(0):
                raise ExceptionGroup("in a task", [error()])

    run = ran(talking(world.agent(http(500), http(500), "Done.", toolsets=[Server()])))
    assert (run.result, outages) == ("Done.", [])
    steps = dict(run.steps.values_list("name", "state"))
    assert steps == dict.fromkeys(
        ["tool server, outage 1", "tool server, outage 2", "turn 1"], "done"
    )

    outages += [True] * 20
    run = ran(talking(world.agent(toolsets=[Server()])))
    assert (run.state, len(outages)) == ("failed", 7)
    assert run.error.startswith("Server 'shop' could not be reached")


@pytest.mark.parametrize("asked", ["120", "Mon, 01 Jun 2026 12:02:00 GMT"])
def test_a_tool_server_may_name_its_wait_in_seconds_or_as_a_date(asked):
    class Busy(Exception):
        headers = {"Retry-After": asked, "Date": "Mon, 01 Jun 2026 12:00:00 GMT"}
        response = SimpleNamespace(status_code=503, headers=headers)

    class Server(AbstractToolset):
        id = "shop"
        call_tool = None

        async def get_tools(self, ctx):
            raise Busy

    run = ran(talking(World().agent(toolsets=[Server()])))
    assert run.state == "waiting"
    assert run.due_at - clock.now() > timedelta(seconds=100)


def test_a_delegates_tokens_count_though_its_tool_asks_to_wait():
    async def tool(ctx):
        await Agent(world.model(name="delegate")).run("Help.", usage=ctx.usage)
        raise RetryLater("later", 60)

    world = World()
    run = ran(talking(using(world, tool)))
    assert (run.state, run.turns, run.tokens_in) == ("waiting", 2, 200)


def test_answers_that_were_all_turned_down_count():
    def turned_down(response: ModelResponse):
        return True

    world = World()
    chain = FallbackModel(world.model(), world.model(name="second"), fallback_on=turned_down)
    run = ran(talking(Agent(chain)), retries=0)
    assert (run.state, run.tokens_in) == ("failed", 200)


def test_a_calls_summary_holds_no_start_of_a_secret():
    def read():
        return "a" * 115 + " https://ada:hunter2hunter2hunter2@a.example/"

    run = ran(talking(World().agent(call("read"), tools=[read])))
    assert "hunter" not in run.steps.get(name="turn 1, call 1: read").summary


@pytest.mark.parametrize(
    "result",
    [{"Cookie": "id=hunter22"}, '{"password": "hunter22"}', {"body": '{"token": "hunter22"}'}],
)
def test_no_summary_or_transcript_holds_a_secret_from_a_tools_json(result):
    def read():
        return result

    run = ran(talking(World().agent(call("read"), tools=[read])))
    assert run.result == "Done."
    assert "hunter" not in str(list(run.steps.values_list("summary", "transcript_json")))


def test_an_answer_cut_off_at_the_agents_own_limit_is_noted():
    half = ModelResponse([TextPart("Half an")], finish_reason="length")
    run = ran(talking(World().agent(half, model_settings={"max_tokens": 2})))
    assert run.result == "Half an"
    assert "cut off" in run.events.get(kind="note").detail


@pytest.mark.parametrize("kind", ["waiting", "plain"])
def test_a_tools_cancel_is_saved_and_replayed(kind):
    async def waiting(context: RunContext):
        world.asked.append("cancel")
        context.cancel()
        await anyio.sleep_forever()

    def plain(context: RunContext):
        world.asked.append("cancel")
        context.cancel()

    def converse(run):
        with pytest.raises(RunCancelled):
            talking(agent)(run)
        run.halt("check", "Look at it.")

    world = World()
    agent = world.agent(call(kind), tools=[waiting, plain])
    assert (resumed(ran(converse)).state, world.asked[1:]) == ("succeeded", ["cancel"])


def test_a_failure_of_a_tools_background_work_fails_its_step():
    async def tool(ctx):
        ctx.in_flight.start(lambda: raising(Declined(7))(ctx), kind="a", name="a", id="a")

    run = ran(talking(using(World(), tool)), retries=0)
    assert (run.step_name, run.error) == ("turn 1, call 1: act", "declined with 7")


def test_a_busy_describer_is_waited_out_and_its_tokens_count():
    world = World()
    describer = FileUnderstanding(world.model(*[http(529)] * 8, "A cat."))
    agent = Agent(world.model(profile={"supports_image_input": False}), capabilities=[describer])
    picture = BinaryContent(b"\xff", media_type="image/png")
    run = ran(lambda run: durable(run, agent).run_sync([picture]).output)
    assert (run.result, run.tokens_in) == ("Done.", 200)
