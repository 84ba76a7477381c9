"""Programs that 0.1.0 ran rightly with `durable()`. They use only what it offered.

Each notes what it really asks of its models, tools and provider. It can be broken off at any note.
"""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

import pydantic_ai as ai
from pydantic_ai import Agent, RunContext, Tool, ToolCallPart, capabilities
from pydantic_ai.messages import ModelResponse, TextPart
from pydantic_ai.models.batch import Batch, BatchResult, EncodedBatchRequest
from pydantic_ai.models.function import FunctionModel

from ledger.actions import action
from runs.engine import Fatal, agent
from runs.llm import durable, effect_tool

PROGRAMS = {}


@dataclass
class World:
    notes: list = field(default_factory=list)
    breaks_at: str = ""

    def note(self, what):
        if what == self.breaks_at:
            raise Fatal("it was broken off")
        self.notes.append(what)


world = World()


@dataclass
class Program:
    function: object
    result: object
    before: list  # the notes of the stored run
    after: list


def program(result, before, after):
    def add(function):
        PROGRAMS[function.__name__] = Program(function, result, before, after)

    return add


def declare():
    @agent("stored-conversation")
    def converse(run, name: str):
        result = PROGRAMS[name].function(run)
        run.step("end", world.note, "end")
        return result


def scripted(*answers, **options):
    """After its answers, it says what its tools have told it."""

    def answer(messages, info):
        parts = [part for message in messages for part in message.parts]
        turn = sum(part.part_kind == "tool-call" for part in parts)
        world.note(f"ask {turn + 1}")
        if turn < len(answers):
            return ModelResponse([ToolCallPart(*answers[turn], f"call-{turn}")])
        told = [part.model_response_str() for part in parts if part.part_kind == "tool-return"]
        return ModelResponse([TextPart("; ".join(told) or "Nothing.")])

    return FunctionModel(answer, **options)


def status(order: str) -> str:
    world.note(f"status {order}")
    return "lost"


@action("stored_voucher")
def voucher(call, *, cents: int) -> str:
    world.note(f"voucher {cents}")
    return "v-1"


@program(
    'lost; Done: v-1; lost; This was already done as {"cents": 5}, and was not done again: v-1',
    before=["ask 1", "status 1", "ask 2", "voucher 5", "ask 3"],
    after=["status 2", "ask 4", "ask 5"],
)
def turns_a_call_and_an_effect(run):
    model = scripted(
        ("status", {"order": "1"}),
        ("voucher", {"cents": 5}),
        ("status", {"order": "2"}),
        ("voucher", {"cents": 9}),
    )
    helper = Agent(model, tools=[status, effect_tool(voucher, lambda order: order)])
    return durable(run, helper, name="support").run_sync("Help.", deps=str(run.id)).output


@program("lost", before=["ask 1", "status 1"], after=["ask 2"])
def a_call_that_the_agent_approves(run):
    helper = Agent(
        scripted(("status", {"order": "1"})),
        tools=[Tool(status, requires_approval=True)],
        output_type=[str, ai.DeferredToolRequests],
    )
    first = durable(run, helper).run_sync("Help.")
    results = first.output.build_results(approve_all=True)
    again = durable(run, helper).run_sync(
        message_history=first.all_messages(), deferred_tool_results=results
    )
    return again.output


@program("lost", before=["ask 1", "status 1"], after=["ask 2"])
def a_call_that_a_handler_approves(run):
    handler = capabilities.HandleDeferredToolCalls(
        lambda context, requests: requests.build_results(approve_all=True)
    )
    tools = [Tool(status, requires_approval=True)]
    helper = Agent(scripted(("status", {"order": "1"})), tools=tools, capabilities=[handler])
    return durable(run, helper).run_sync("Help.").output


@program('a page; {"body":"a page"}', before=[], after=["ask 1", "ask 2", "ask 3"])
def tools_that_return_text_as_bytes(run):
    def fetch():
        return b"a page"

    def get():
        return {"body": b"a page"}

    helper = Agent(scripted(("fetch", {}), ("get", {})), tools=[fetch, get])
    return durable(run, helper).run_sync("Help.").output


@program("Yes", before=["ask"], after=[])
def an_answer_of_one_token(run):
    def answer(messages, info):
        world.note("ask")
        return ModelResponse([TextPart("Yes")], finish_reason="length")

    helper = Agent(FunctionModel(answer), model_settings={"max_tokens": 1})
    return durable(run, helper).run_sync("Is it spam?").output


@program("Handed over.", before=[], after=["ask 1"])
def a_tool_that_cancels(run):
    async def hand_over(context: RunContext):
        context.cancel()

    try:
        durable(run, Agent(scripted(("hand_over", {})), tools=[hand_over])).run_sync("Help.")
    except ai.exceptions.RunCancelled:
        return "Handed over."


@program("begun", before=["ask 1", "audit", "ask 2"], after=[])
def a_tool_that_works_in_the_background(run):
    async def audit():
        world.note("audit")

    async def begin(context: RunContext):
        context.in_flight.start(audit, kind="audit", name="audit", id="audit")
        return "begun"

    return durable(run, Agent(scripted(("begin", {})), tools=[begin])).run_sync("Help.").output


@program("Nothing.", before=[], after=["describe", "ask 1"])
def a_file_that_is_described(run):
    def describe(messages, info):
        world.note("describe")
        return ModelResponse([TextPart("A cat.")])

    understanding = capabilities.FileUnderstanding(FunctionModel(describe))
    helper = Agent(scripted(profile={"supports_image_input": False}), capabilities=[understanding])
    picture = ai.BinaryContent(b"\x89PNG", media_type="image/png")
    return durable(run, helper).run_sync(["See.", picture]).output


class Batching(FunctionModel):
    """Its batches end at the second look."""

    batch_max_requests = 1

    async def batch_encode(self, request):
        return EncodedBatchRequest(custom_id=request.custom_id, group="all", body="{}")

    async def batch_create(self, requests):
        world.note("submit")
        return Batch(
            id=requests[0].custom_id,
            model_name=self.model_name,
            provider_name=self.system,
            group="all",
            status="in_progress",
            created_at=datetime.now(UTC),
            request_count=1,
        )

    async def batch_status(self, batch):
        status = "ended" if batch.provider_details else "in_progress"
        return replace(batch, status=status, provider_details={"seen": True})

    async def batch_results(self, batch):
        return [BatchResult(custom_id=batch.id, status="succeeded", body="{}")]

    def batch_decode(self, result, request):
        return self.function(request.messages, None)


@program("lost", before=[], after=["submit", "ask 1", "status 1", "submit", "ask 2"])
def requests_through_a_batch_api(run):
    model = Batching(scripted(("status", {"order": "1"})).function)
    batching = capabilities.BatchModelRequests(poll_interval=timedelta(milliseconds=1))
    helper = Agent(model, tools=[status], capabilities=[batching])
    return durable(run, helper).run_sync("Help.").output


@program(
    ["PendingModelResponse", "PendingModelResponse", "str"], before=[], after=["submit", "ask 1"]
)
def a_batch_that_is_collected_later(run):
    helper = Agent(
        Batching(scripted().function),
        capabilities=[capabilities.BatchModelRequests(poll_interval=timedelta(microseconds=1))],
        output_type=[str, ai.output.PendingModelResponse],
    )
    results = [durable(run, helper).run_sync("Help.")]
    while not isinstance(results[-1].output, str):
        results.append(durable(run, helper).run_sync(message_history=results[-1].all_messages()))
    return [type(each.output).__name__ for each in results]
