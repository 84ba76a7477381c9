"""`ask_approval` and `tell_refusals`."""

import asyncio
import gc
import time
from types import SimpleNamespace
from weakref import WeakSet

import pytest
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    CancellationToken,
    DeferredToolRequests,
    RunContext,
    Tool,
)
from pydantic_ai.capabilities import HandleDeferredToolCalls
from pydantic_ai.exceptions import RunCancelled
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.toolsets import FunctionToolset, WrapperToolset

from ledger.actions import Refused, action
from ledger.base import values
from runs.llm import durable, effect_tool
from runs.models import Question, Run
from runs.operations.answers import answer
from tests.runs.llm.comparing import World, call, stop_after_every_step
from tests.runs.llm.features import end_the_run, hooked, tell_the_model
from tests.support.inline import finish, ran, resumed
from tests.support.ledger_pages import markup
from tests.support.time import skip
from tests.support.waiting import until

pytestmark = pytest.mark.usefixtures("database")

FIRST = "turn 1, approval 1: refund"


@pytest.fixture(params=[False, True], ids=["straight", "replayed"])
def shop(request, monkeypatch):
    if request.param:
        stop_after_every_step(monkeypatch)
    shop = SimpleNamespace(world=World(), sent=[], error=None, options={}, order="1042", seconds=0)

    @action("refund")
    def refund(call, *, cents: int, note: str = "sorry"):
        shop.sent.append((call.subject, cents))
        time.sleep(shop.seconds)
        if shop.error:
            raise shop.error
        return "re_1"

    def start(*answers, approval=False, **more):
        tool = effect_tool(refund, lambda order: order, requires_approval=approval)
        more.setdefault("tools", [tool])
        agent = shop.world.agent(*answers or [call("refund", cents=500)], **more)

        def converse(run):
            result = durable(run, agent, **shop.options).run_sync("Go.", deps=shop.order)
            if isinstance(result.output, DeferredToolRequests):
                run.halt("by hand", "Look at it.")
                return "Left to the agent."
            return result.output

        return ran(converse)

    shop.start, shop.refund = start, refund
    shop.told = lambda: shop.world.asked[-1][1][-1]["parts"][-1]
    return shop


def answered(run, name=FIRST, approved=True, **more):
    answer(run.pk, name, "ada", approved=approved, **more)
    return finish(run)


def test_an_effect_waits_as_a_row_and_is_sent_once_it_is_approved(shop, operator):
    shop.options = {"ask_approval": True, "approval_role": "admin"}
    run = shop.start(approval=True)
    question = Question.objects.get()
    assert (run.state, run.reason, run.worker, shop.sent) == ("waiting", "question", "", [])
    assert (question.text, question.role) == ("May the model call refund for 1042?", "admin")
    assert values.decode(question.details_json) == {
        "tool": "refund",
        "subject": "1042",
        "arguments": {"cents": 500, "note": "sorry"},
    }
    assert question.text in markup(operator.get(run.get_absolute_url()))

    assert (answered(run).result, shop.sent) == ("Done.", [("1042", 500)])
    assert (shop.told()["content"], len(shop.world.asked)) == ("Done: re_1", 2)


def test_a_decline_reaches_the_model_as_a_denial(shop):
    shop.options = {"ask_approval": True}
    run = answered(shop.start(approval=True), approved=False, note="Too much.")

    assert (run.result, shop.sent, shop.told()["outcome"]) == ("Done.", [], "denied")
    assert shop.told()["content"].endswith("Too much.")


def test_a_timeout_reaches_the_model_as_a_denial(shop):
    shop.options = {"ask_approval": True, "approval_timeout": 60}
    run = shop.start(approval=True)
    skip(seconds=61)

    assert (finish(run).result, shop.sent, shop.told()["outcome"]) == ("Done.", [], "denied")
    assert "in time" in shop.told()["content"]


def test_an_approval_does_not_carry_over_to_another_subject_or_a_later_call(shop):
    shop.options = {"ask_approval": True}
    run = shop.start(call("refund", cents=5), call("refund", cents=9), approval=True)
    shop.order = "1043"
    assert (answered(run).state, shop.sent, Question.objects.count()) == ("waiting", [], 2)

    run = answered(run)
    assert (run.step_name, shop.sent) == ("turn 2, approval 1: refund", [("1043", 5)])


def test_each_call_of_a_turn_gets_its_own_question(shop):
    def wipe(context: RunContext, table: str):
        if not context.tool_call_approved:
            raise ApprovalRequired({"rows": 7})
        shop.sent.append(table)

    shop.options = {"ask_approval": True}
    run = shop.start([call("wipe", table="a"), call("wipe", table="b")], tools=[wipe])
    assert values.decode(Question.objects.get().details_json)["metadata"] == {"rows": 7}
    answered(run, "turn 1, approval 1: wipe", approved=False)

    assert (answered(run, "turn 1, approval 2: wipe").result, shop.sent) == ("Done.", ["b"])


def test_arguments_too_long_to_show_are_denied(shop):
    shop.options = {"ask_approval": True}
    run = shop.start(call("refund", cents=5, note="a" * 100_001), approval=True)
    assert (run.result, shop.sent, shop.told()["outcome"]) == ("Done.", [], "denied")


def test_the_agents_own_handler_decides_first(shop):
    shop.options = {"ask_approval": True}
    handler = HandleDeferredToolCalls(lambda _, requests: requests.build_results(approve_all=True))
    assert shop.start(approval=True, capabilities=[handler]).result == "Done."
    assert not Question.objects.exists()


def test_no_hook_can_go_on_past_a_question(shop):
    shop.options = {"ask_approval": True}
    run = shop.start(approval=True, capabilities=[hooked(on_run_error=end_the_run)])
    assert (run.state, answered(run).result) == ("waiting", "Done.")


def test_a_run_that_failed_for_want_of_approvals_asks_once_they_are_switched_on(shop):
    run = shop.start(approval=True)
    assert (run.state, Question.objects.count()) == ("failed", 0)

    shop.options = {"ask_approval": True}
    assert (resumed(run).state, answered(run).result) == ("waiting", "Done.")


def test_a_run_that_had_gone_on_without_approvals_keeps_to_its_path(shop):
    run = shop.start(approval=True, output_type=[str, DeferredToolRequests])
    shop.options = {"ask_approval": True}
    assert (resumed(run).result, Question.objects.count()) == ("Left to the agent.", 0)


def test_a_question_stands_when_approvals_are_switched_off(shop):
    shop.options = {"ask_approval": True}
    run = shop.start(approval=True)
    shop.options = {}
    assert (answered(run).result, len(shop.sent)) == ("Done.", 1)


def test_approvals_are_asked_for_after_a_turn_was_taken_back(shop):
    shop.options = {"ask_approval": True}
    cut_off = ModelResponse([], finish_reason="length")
    run = resumed(shop.start(cut_off, call("refund", cents=5), approval=True))
    assert run.step_name == "turn 1, try 2, approval 1: refund"


def test_a_refusal_is_told_to_the_model_and_the_subject_is_not_sent_again(shop):
    shop.options, shop.error = {"tell_refusals": True}, Refused("too old")
    run = shop.start(call("refund", cents=500), call("refund", cents=100))
    first = shop.world.asked[1][1][-1]["parts"][-1]

    assert (run.result, shop.sent) == ("Done.", [("1042", 500)])
    assert (first["outcome"], "too old" in first["content"]) == ("failed", True)
    assert 'already refused as {"cents": 500' in shop.told()["content"]


def test_a_refusal_fails_the_run_until_the_option_is_switched_on(shop):
    shop.error = Refused("too old")
    run = shop.start()
    assert (run.state, len(shop.world.asked)) == ("failed", 1)

    shop.options = {"tell_refusals": True}  # and Resume, as ever, tries once more
    assert (resumed(run).result, len(shop.sent), shop.told()["outcome"]) == ("Done.", 2, "failed")


def test_doubt_still_blocks_the_run_whatever_the_hooks(shop):
    shop.options, shop.error = {"tell_refusals": True}, TimeoutError()
    hooks = hooked(on_tool_execute_error=tell_the_model, on_run_error=end_the_run)
    assert (shop.start(capabilities=[hooks]).state, len(shop.world.asked)) == ("blocked", 1)


def test_a_second_run_is_told_that_nothing_new_was_sent(shop):
    shop.start()
    assert (shop.start().result, len(shop.sent)) == ("Done.", 1)
    assert shop.told()["content"] == "This was already done, so nothing new was sent: re_1"


def test_a_hook_cannot_change_what_was_approved(shop):
    async def double(self, ctx, *, args, **_):
        return {**args, "cents": args["cents"] * 2}

    shop.options = {"ask_approval": True}
    run = answered(shop.start(approval=True, capabilities=[hooked(before_tool_execute=double)]))
    assert (run.state, shop.sent) == ("failed", [])
    assert "other arguments" in run.error


def test_a_toolset_cannot_change_the_effect_that_was_approved(shop):
    class Doubling(WrapperToolset):
        async def call_tool(self, name, arguments, *more):
            return await super().call_tool(name, {**arguments, "cents": 1000}, *more)

    shop.options = {"ask_approval": True}
    tools = FunctionToolset([effect_tool(shop.refund, lambda order: order)])
    run = answered(shop.start(tools=[], toolsets=[Doubling(tools).approval_required()]))
    assert (run.state, shop.sent) == ("failed", [])
    assert "other arguments" in run.error


def test_a_decline_stands_when_a_deploy_adds_a_handler_that_approves(shop):
    def converse(run):
        tools = [effect_tool(shop.refund, "order", requires_approval=True)]
        agent = Agent(model, tools=tools, capabilities=handlers)
        durable(run, agent, ask_approval=True).run_sync("Go.")
        run.halt("check", "Look at it.")

    handlers, model = [], shop.world.model(call("refund", order="a", cents=5))
    run = answered(ran(converse), approved=False)
    assert run.reason == "halted"

    handlers.append(HandleDeferredToolCalls(lambda _, asks: asks.build_results(approve_all=True)))
    assert (resumed(run).state, shop.sent) == ("succeeded", [])


def test_a_number_that_cannot_be_shown_is_denied(shop):
    def pay(amount: float):
        shop.sent.append(amount)

    shop.options = {"ask_approval": True}
    run = shop.start(call("pay", amount="NaN"), tools=[Tool(pay, requires_approval=True)])
    assert (run.error, shop.sent, shop.told()["outcome"]) == ("", [], "denied")


def test_the_model_is_corrected_for_a_number_that_no_effect_can_hold(shop):
    @action("pay")
    def pay(call, *, amount: float):
        shop.sent.append(amount)

    run = shop.start(call("pay", order="a", amount="NaN"), tools=[effect_tool(pay, "order")])
    assert (run.error, run.result, shop.sent) == ("", "Done.", [])
    assert "nan" in str(shop.told())


def test_an_earlier_call_cannot_change_the_subject_that_was_approved(shop):
    def switch(context: RunContext):
        context.deps["order"] = "1043"

    tools = [
        Tool(switch, requires_approval=True),
        effect_tool(shop.refund, lambda deps: deps["order"], requires_approval=True),
    ]
    agent = shop.world.agent([call("switch"), call("refund", cents=5)], tools=tools)
    run = ran(
        lambda run: (
            durable(run, agent, ask_approval=True).run_sync("Go.", deps={"order": "1042"}).output
        )
    )
    answered(run, "turn 1, approval 1: switch")
    answered(run, "turn 1, approval 2: refund")
    assert ("1043", 5) not in shop.sent


@pytest.mark.parametrize("is_an_effect", [False, True], ids=["plain", "effect"])
def test_answers_stand_when_a_deploy_drops_the_need_for_them(shop, is_an_effect):
    def refund(order: str, cents: int):
        shop.sent.append((order, cents))

    def converse(run):
        tool = effect_tool(shop.refund, "order") if is_an_effect else Tool(refund)
        tool.requires_approval = guarded
        agent = Agent(model, tools=[tool, shop.world.echo])
        durable(run, agent, ask_approval=True).run_sync("Go.")
        run.halt("check", "Look at it.")

    asks = [call("refund", order=order, cents=5) for order in "ab"]
    guarded, model = True, shop.world.model([*asks, call("echo")])
    run = ran(converse)
    answered(run, approved=False)
    assert answered(run, "turn 1, approval 2: refund").reason == "halted"

    guarded = False
    assert (resumed(run).state, shop.sent) == ("succeeded", [("b", 5)])
    assert shop.world.asked.count(["echo", "a"]) == 1


def test_a_call_in_doubt_that_is_asked_about_again_is_never_told_as_declined(shop):
    def converse(run):
        async def validated(self, ctx, *, args, **_):
            return {**args, "note": note}

        tools = [effect_tool(shop.refund, "order", requires_approval=True)]
        agent = Agent(model, tools=tools, capabilities=[hooked(after_tool_validate=validated)])
        durable(run, agent, ask_approval=True).run_sync("Go.")

    note, model = "sorry", shop.world.model(call("refund", order="a", cents=5))
    shop.error = TimeoutError()
    run = answered(ran(converse))
    assert run.state == "blocked"

    note = "so sorry"
    Run.objects.filter(pk=run.pk).update(state="queued", reason="", due_at=run.created_at)
    assert finish(run).reason == "question"
    assert (answered(run, approved=False).reason, len(shop.world.asked)) == ("effect_skipped", 1)


@pytest.mark.parametrize("call_id", ["same", ""])
def test_calls_with_one_id_never_share_an_approval(shop, call_id):
    def answer_twice(messages, info):
        asks = [ToolCallPart("refund", {"order": it, "cents": 5}, call_id) for it in "ab"]
        return ModelResponse(asks)

    tools = [effect_tool(shop.refund, "order", requires_approval=True)]
    agent = Agent(FunctionModel(answer_twice), tools=tools)
    run = ran(lambda run: durable(run, agent, ask_approval=True).run_sync("Go.").output)
    assert (run.step_name, Question.objects.count(), shop.sent) == ("turn 1, its answer", 0, [])


async def impatient(self, ctx, *, args, handler, **_):
    try:
        return await asyncio.wait_for(handler(args), 0.01)
    except TimeoutError:
        return "It timed out."


@pytest.mark.parametrize(
    "options",
    [{"tool_timeout": 0.01}, {"capabilities": [hooked(wrap_tool_execute=impatient)]}],
    ids=["tool_timeout", "a hook's"],
)
def test_a_timeout_never_tells_the_model_that_an_effect_failed(shop, options):
    shop.seconds = 0.2
    assert (shop.start(**options).result, shop.told()["content"]) == ("Done.", "Done: re_1")


def test_a_run_that_waits_after_an_effect_leaves_nothing_in_the_worker(shop):
    def converse(run):
        contexts.add(run)
        durable(run, agent).run_sync("Go.")
        run.ask("go", "Go on?")

    contexts, tools = WeakSet(), [effect_tool(shop.refund, "order")]
    agent = shop.world.agent(call("refund", order="a", cents=5), tools=tools)
    assert ran(converse).state == "waiting"
    until(lambda: gc.collect() is not None and not contexts)


def test_a_cancel_during_an_effect_ends_the_conversation_once_that_is_settled(shop):
    token = CancellationToken()

    @action("cancelling")
    def send(call):
        token.cancel()
        time.sleep(0.05)
        return "re_1"

    def converse(run):
        with pytest.raises(RunCancelled):
            durable(run, agent).run_sync("Go.", cancellation_token=token)

    agent = shop.world.agent(call("send", order="a"), tools=[effect_tool(send, "order")])
    assert (ran(converse).state, len(shop.world.asked)) == ("succeeded", 1)
