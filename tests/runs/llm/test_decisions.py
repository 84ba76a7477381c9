"""`ask_approval` and `tell_refusals`."""

from types import SimpleNamespace

import pytest
from pydantic_ai import ApprovalRequired, DeferredToolRequests, RunContext
from pydantic_ai.capabilities import HandleDeferredToolCalls
from pydantic_ai.messages import ModelResponse

from ledger.actions import Refused, action
from ledger.base import values
from runs.llm import durable, effect_tool
from runs.models import Question
from runs.operations.answers import answer
from tests.runs.llm.comparing import World, call, stop_after_every_step
from tests.runs.llm.features import end_the_run, hooked, tell_the_model
from tests.support.inline import finish, ran, resumed
from tests.support.ledger_pages import markup
from tests.support.time import skip

pytestmark = pytest.mark.usefixtures("database")

FIRST = "turn 1, approval 1: refund"


@pytest.fixture(params=[False, True], ids=["straight", "replayed"])
def shop(request, monkeypatch):
    if request.param:
        stop_after_every_step(monkeypatch)
    shop = SimpleNamespace(world=World(), sent=[], error=None, options={}, order="1042")

    @action("refund")
    def refund(call, *, cents: int, note: str = "sorry"):
        shop.sent.append((call.subject, cents))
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

    shop.start = start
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
