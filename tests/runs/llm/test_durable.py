from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.db.models import Sum
from django.db.models.functions import Length
from pydantic import BaseModel
from pydantic_ai import Agent, BinaryContent, ModelRetry, RunContext, ToolReturn

from ledger.actions import action
from ledger.base import clock
from runs.engine import Fatal
from runs.llm import durable, effect_tool
from runs.llm.event_loop import submit
from runs.llm.requests import configured_model
from runs.models import Checkpoint
from tests.support.inline import ran, resumed
from tests.support.ledger_pages import markup
from tests.support.model import calls, turn_of

pytestmark = pytest.mark.usefixtures("database")


def talking(assistant, **limits):
    return lambda run: durable(run, assistant, **limits).run_sync("Go.").output


def in_turn(*answers):
    return lambda request: answers[min(turn_of(request), len(answers)) - 1]


def one_by_one(*answers):
    rest = list(answers)
    return lambda request: rest.pop(0)


def echo(text: str) -> str:
    return text


def test_storage_grows_with_the_turns_and_not_with_their_square(model):
    def stored(turns):
        model.script = in_turn(*[calls("echo", text="word " * 200)] * turns, "Done.")
        run = ran(talking(Agent(tools=[echo])))
        return Checkpoint.objects.filter(step__run=run).aggregate(n=Sum(Length("value_json")))["n"]

    assert stored(20) < 4.1 * stored(5)


def test_the_page_shows_turns_calls_and_tokens_as_text(model, operator):
    model.script = in_turn(calls("echo", text="<i>"), "<b>Done.</b>")
    page = markup(operator.get(ran(talking(Agent(tools=[echo]))).get_absolute_url()))

    assert "110 tokens. Calls echo." in page
    assert "turn 1, call 1: echo" in page
    assert "<dt>Tokens in</dt><dd>200</dd>" in page
    assert "<b>" not in page


@pytest.mark.parametrize(
    ("limit", "said"), [({"max_turns": 3}, "3 turns"), ({"max_tokens": 300}, "330 tokens")]
)
def test_a_limit_stops_the_run_and_raising_it_lets_it_go_on(model, limit, said):
    model.script = in_turn(*[calls("echo", text="a")] * 4, "Done.")
    run = ran(lambda run: talking(Agent(tools=[echo]), **limit)(run))
    assert (said in run.error, len(model.requests)) == (True, 3)
    assert (resumed(run).state, len(model.requests)) == ("failed", 3)

    limit.clear()
    assert (resumed(run).result, len(model.requests)) == ("Done.", 5)


def test_retry_after_is_waited_out_with_no_worker(model):
    model.script = one_by_one((429, {"Retry-After": "120"}))
    run = ran(talking(Agent()))

    assert (run.state, run.worker, len(model.requests)) == ("waiting", "", 1)
    assert timedelta(seconds=110) < run.due_at - clock.now() <= timedelta(seconds=121)


@pytest.mark.parametrize(("status", "requests"), [(401, 1), (500, 4), (429, 13)])
def test_each_kind_of_failure_gets_its_own_number_of_tries(model, status, requests):
    model.script = lambda request: (status, {})
    run = ran(talking(Agent()))
    assert (run.error, len(model.requests)) == (f"the model answered {status}: not now", requests)


def test_a_failed_tool_is_tried_again_without_asking_the_model_again(model):
    broken = [True]

    def count_users() -> int:
        if broken:
            raise Fatal("it broke")
        return User.objects.count()

    model.script = in_turn(calls("count_users"), "Done.")
    run = ran(talking(Agent(tools=[count_users])))
    assert (run.step_name, run.error) == ("turn 1, call 1: count_users", "it broke")
    broken.clear()

    assert (resumed(run).result, len(model.requests)) == ("Done.", 2)


class Place(BaseModel):
    name: str


@pytest.mark.parametrize(
    "answer",
    [
        Place(name="Oslo"),
        ModelRetry("try Oslo"),
        ToolReturn("see", content=["a map", BinaryContent(b"\x89PNG\xff", media_type="image/png")]),
        BinaryContent(b"\x89PNG\xff", media_type="image/png"),
    ],
)
def test_whatever_a_tool_answers_reaches_the_model_as_it_would_unwrapped(model, answer):
    def find() -> object:
        used.append(1)
        if isinstance(answer, Exception):
            raise answer
        return answer

    used = []
    model.script = one_by_one(calls("find"), (500, {}), "Done.", calls("find"), "Done.")
    assert ran(talking(Agent(tools=[find]))).result == "Done."
    submit(Agent(configured_model(), tools=[find]).run("Go.")).result()

    assert (
        model.requests[1]["messages"]
        == model.requests[2]["messages"]
        == model.requests[4]["messages"]
    )
    assert len(used) == 2


def test_an_answer_that_ended_the_run_is_asked_for_again_on_resume(model):
    wrong = calls("final_result", town="Oslo")
    model.script = one_by_one(wrong, wrong, calls("final_result", name="Oslo"))
    run = ran(lambda run: talking(Agent(output_type=Place))(run).name)
    assert run.state == "failed"

    assert (resumed(run).result, len(model.requests)) == ("Oslo", 3)


def test_a_tool_that_changes_the_world_does_so_once_however_it_is_asked(model):
    refunds = []

    @action("refund")
    def refund(call, *, amount: int):
        """Refunds an order."""
        refunds.append((call.subject, amount))
        return "re_1"

    asks = [calls("refund", order="1042", amount=amount) for amount in (5, 5, 9)]
    model.script = one_by_one(asks[0], (500, {}), *asks[1:], "Done.")
    run = ran(talking(Agent(tools=[effect_tool(refund, "order")])))

    assert (run.result, run.tool_calls, refunds) == ("Done.", 1, [("1042", 5)])
    assert 'already done as {"amount": 5}' in model.requests[-1]["messages"][-1]["content"]


def test_doubt_about_a_tools_effect_blocks_the_run_and_the_model_never_hears_of_it(model):
    @action("refund")
    def refund(call):
        raise TimeoutError

    model.script = in_turn(calls("refund"), "Done.")
    assistant = Agent(tools=[effect_tool(refund, lambda deps: deps)])
    run = ran(lambda run: durable(run, assistant).run_sync("Go.", deps="1042").output)

    assert (run.state, run.step_name, len(model.requests)) == ("blocked", "refund:1042", 1)


def test_two_conversations_in_one_run_keep_apart(model):
    model.script = one_by_one("One.", (500, {}), "Two.")
    assert ran(lambda run: [talking(Agent())(run) for _ in range(2)]).result == ["One.", "Two."]


def test_no_model_is_one_line_that_names_the_setting():
    assert ran(talking(Agent())).error.startswith("CHECKPOINTS_MODEL is not set.")


def test_a_structured_output_can_be_the_runs_result(model):
    model.script = in_turn(calls("final_result", name="Oslo"))
    assert ran(talking(Agent(output_type=Place))).result == {"name": "Oslo"}


def test_requests_for_patience_do_not_use_up_the_tries_for_outages(model):
    model.script = one_by_one(*[(429, {})] * 4, (500, {}), "Done.")
    assert ran(talking(Agent())).result == "Done."


def delegating(inner):
    async def delegate(context: RunContext) -> str:
        return (await inner.run("Go.", model=configured_model(), usage=context.usage)).output

    return talking(Agent(tools=[delegate]))


def test_a_delegates_turns_are_counted(model):
    model.script = one_by_one(calls("delegate"), "Inner.", "Outer.")
    assert ran(delegating(Agent())).turns == 3


def test_a_delegates_effect_is_refused_rather_than_waited_on_for_ever(model):
    @action("refund")
    def refund(call):
        return "re_1"

    model.script = one_by_one(calls("delegate"), calls("refund", order="1"))
    assert (
        "Give it to the durable agent"
        in ran(delegating(Agent(tools=[effect_tool(refund, "order")]))).error
    )
