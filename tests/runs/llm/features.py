"""Each feature of pydantic-ai, under the library's name for it, with an agent that uses it."""

import json
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import pydantic_ai as ai
from pydantic import BaseModel
from pydantic_ai import Agent, RunContext, Tool, exceptions, messages, output, toolsets
from pydantic_ai import capabilities as caps
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, UserPromptPart
from pydantic_ai.models.fallback import FallbackModel
from pydantic_graph import End

from tests.runs.llm.comparing import call

SAME, REFUSED = {}, {}


def same(*names):
    """The first name is the case's. The others are features that it also uses."""
    return lambda case: SAME.setdefault(names, case)


def refused(*names, saying):
    return lambda case: REFUSED.setdefault(names, (case, saying))


class Place(BaseModel):
    name: str


def http(status, category=None):
    return exceptions.ModelHTTPError.for_category(
        category, status_code=status, model_name="scripted", body={"message": "not now"}
    )


def busy():
    return http(429, exceptions.ModelRateLimitError)


def always(value):
    return lambda *_, **__: value


def history():
    return [ModelRequest([UserPromptPart("Before.")]), ModelResponse([TextPart("Yes.")])]


def guarded(w, **options):
    return w.agent(tools=[Tool(w.echo, requires_approval=True)], **options)


def bundle(w, **options):
    return caps.Capability(instructions="Be brief.", tools=[w.echo], **options)


def using(w, tool, *answers, **options):
    """An agent whose model calls `tool`, which gets the context."""

    async def act(ctx: RunContext):
        w.asked.append(["act"])
        return await tool(ctx)

    return w.agent(call("act"), *answers, tools=[act, w.echo], **options)


# Capabilities that only shape the request.

for name, make in {
    "Caching": caps.Caching,
    "Citations": caps.Citations,
    "Thinking": caps.Thinking,
    "Instrumentation": caps.Instrumentation,
    "IncludeToolReturnSchemas": caps.IncludeToolReturnSchemas,
    "RaiseContentFilterError": caps.RaiseContentFilterError,
    "NativeTool": lambda: caps.NativeTool(ai.WebSearchTool()),
    "WebSearch": lambda: caps.WebSearch(local=False),
    "WebFetch": lambda: caps.WebFetch(local=False),
    "XSearch": lambda: caps.XSearch(local=False),
    "ImageGeneration": lambda: caps.ImageGeneration(local=False),
    "MCP": lambda: caps.MCP("http://127.0.0.1/never-called", native=True, local=False),
    "ModelInstructions": lambda: caps.ModelInstructions(lambda ctx: "Be brief."),
    "PrepareTools": lambda: caps.PrepareTools(lambda ctx, tools: tools[: 2 - ctx.run_step]),
    "ProcessHistory": lambda: caps.ProcessHistory(lambda said: [*history(), *said]),
    "SetToolMetadata": lambda: caps.SetToolMetadata(metadata={"team": "a"}),
    "UseThreadExecutor": lambda: caps.UseThreadExecutor(ThreadPoolExecutor(1)),
}.items():
    same(name)(lambda w, make=make: w.having(make()))

# Capabilities that bring tools or other capabilities.

for names, make in {
    ("Capability", "get_toolset", "get_instructions"): bundle,
    ("Toolset",): lambda w: caps.Toolset(ai.FunctionToolset([w.echo])),
    ("WrapperCapability",): lambda w: caps.WrapperCapability(bundle(w)),
    ("CombinedCapability",): lambda w: caps.CombinedCapability([bundle(w), caps.Thinking()]),
    ("DynamicCapability", "for_run"): lambda w: caps.DynamicCapability(lambda ctx: bundle(w)),
}.items():
    same(*names)(lambda w, make=make: w.having(make(w), tools=[]))

same("PrefixTools", "prefix_tools")(
    lambda w: w.agent(call("x_echo"), tools=[], capabilities=[bundle(w).prefix_tools("x")])
)
same("NativeOrLocalTool", "get_native_tools")(
    lambda w: Agent(
        w.model(call("echo"), profile={"supported_native_tools": frozenset()}),
        capabilities=[caps.NativeOrLocalTool(native=ai.WebSearchTool(), local=Tool(w.echo))],
    )
)
same("ReinjectSystemPrompt", "message_history")(
    lambda w: (
        w.having(caps.ReinjectSystemPrompt(), system_prompt="Be brief."),
        {"message_history": history()},
    )
)
same("PrepareOutputTools")(
    lambda w: w.agent(
        call("final_result", name="Oslo"),
        output_type=Place,
        capabilities=[caps.PrepareOutputTools(lambda ctx, tools: tools)],
    )
)
same("ToolSearch", "DeferredLoadingToolset")(
    lambda w: w.agent(
        call("search_tools", queries=["echo"]),
        call("echo"),
        tools=[],
        toolsets=[ai.FunctionToolset([w.echo]).defer_loading()],
        capabilities=[caps.ToolSearch(strategy="keywords")],
    )
)
same("defer_loading", "get_description")(
    lambda w: w.agent(
        call("load_capability", id="more"),
        call("echo"),
        tools=[],
        capabilities=[bundle(w, id="more", description="More.", defer_loading=True)],
    )
)


@same("LocalWorkspace", "get_workspace")
def _(w):
    async def look(ctx):
        return ctx.workspace.attached

    return using(w, look, capabilities=[caps.LocalWorkspace(tempfile.gettempdir(), read_only=True)])


# The choice of model, and its failures.

same("SelectModel", "get_model")(
    lambda w: Agent(capabilities=[caps.SelectModel(always(w.model()))])
)
same("ResolveModelId", "resolve_model_id")(
    lambda w: Agent(
        "ours",
        defer_model_check=True,
        capabilities=[caps.ResolveModelId(always(w.model()))],
    )
)
same("ModelFallback", "for_agent", "get_ordering")(
    lambda w: w.agent(
        busy(), http(401), capabilities=[caps.ModelFallback(w.model(call("echo"), name="second"))]
    )
)
same("ModelFallback, sticky")(
    lambda w: w.agent(
        busy(), capabilities=[caps.ModelFallback(w.model(call("echo"), name="second"), sticky=True)]
    )
)
same("ModelFallback, after an answer that was cut off")(
    lambda w: w.agent(
        ModelResponse([TextPart("Do")], finish_reason="length"),
        capabilities=[caps.ModelFallback(w.model(name="second"))],
    )
)
same("ModelFromCredentials")(
    lambda w: Agent(
        capabilities=[caps.ModelFromCredentials(w.model(busy()), w.model(name="second"))]
    )
)
same("RetryOnModelErrors")(
    lambda w: w.agent(busy(), busy(), capabilities=[caps.RetryOnModelErrors(initial_delay=0)])
)
same("FallbackModel")(lambda w: Agent(FallbackModel(w.model(busy()), w.model(name="second"))))
same("ModelFallback, behind a FallbackModel")(
    lambda w: Agent(
        FallbackModel(w.model(busy()), w.model(busy(), name="second")),
        capabilities=[
            caps.ModelFallback(w.model(name="third"), fallback_on=exceptions.FallbackExceptionGroup)
        ],
    )
)
same("a provider's own tool that returns nothing")(
    lambda w: w.agent(
        [
            messages.NativeToolCallPart("web_search", {}, "n1"),
            messages.NativeToolReturnPart("web_search", None, "n1"),
            "Done.",
        ]
    )
)
same("a response that is continued")(
    lambda w: w.agent(ModelResponse([TextPart("Half, ")], state="suspended"), "and the rest.")
)


# Compaction.


@dataclass
class Summarise(caps.AbstractCapability):
    world: object
    error: Exception | None = None

    async def compact_history(self, ctx, request):
        self.world.asked.append(["compact", request.reason, request.focus])
        if self.error:
            raise self.error
        part = messages.CompactionPart(content="In short.")
        kept = [ModelResponse([part]), *request.messages[-1:]]
        if any(isinstance(each, messages.ToolReturnPart) for each in kept[-1].parts):
            kept.insert(1, request.messages[-2])
        usage = ai.RequestUsage(input_tokens=7)
        return caps.CompactionResult(messages=kept, part=part, handler="test", usage=usage)


same("compact_history")(
    lambda w: (
        w.agent(http(400, exceptions.ModelContextWindowExceededError), capabilities=[Summarise(w)]),
        {"message_history": history()},
    )
)
same("CompactionThreshold")(lambda w: w.having(caps.CompactionThreshold(tokens=50), Summarise(w)))
same("a compaction that fails")(
    lambda w: w.having(
        caps.CompactionThreshold(tokens=50),
        Summarise(w, busy()),
        hooked(on_model_request_error=say_what_failed),
    )
)
same("compact")(lambda w: (w.having(Summarise(w)), {"message_history": history(), "compact": True}))


@same("NativeCompaction")
def _(w):
    async def compact_messages(context, instructions=None):
        w.asked.append(["compact"])
        return ModelResponse([messages.CompactionPart(content="In short.")])

    model = w.model(profile={"supports_compaction_on_demand": True})
    model.compact_messages = compact_messages
    agent = Agent(model, capabilities=[caps.NativeCompaction()])
    return agent, {"message_history": history(), "compact": True}


# Calls that wait for a decision.


def approving(w):
    def approve(ctx, requests):
        w.asked.append(["approve"])
        return requests.build_results(approve_all=True)

    return approve


same("HandleDeferredToolCalls", "handle_deferred_tool_calls")(
    lambda w: guarded(w, capabilities=[caps.HandleDeferredToolCalls(approving(w))])
)


@same("RequestInput")
def _(w):
    with warnings.catch_warnings(action="ignore"):
        asking = caps.RequestInput(lambda ctx, requests, token: approving(w)(ctx, requests))
    return guarded(w, capabilities=[asking])


@same("a handler that answers some calls", "ExternalToolset")
def _(w):
    def handle(ctx, requests):
        w.asked.append(["handle"])
        given = [{"kind": "model-retry"}, ai.ModelRetry("Again."), exceptions.ToolFailed("No.")]
        return requests.build_results(
            calls={each.tool_call_id: it for each, it in zip(requests.calls, given, strict=False)}
        )

    return w.agent(
        [call("outside") for _ in range(4)],
        toolsets=[ai.ExternalToolset([ai.ToolDefinition(name="outside")])],
        output_type=[str, ai.DeferredToolRequests],
        capabilities=[caps.HandleDeferredToolCalls(handle)],
    )


same("DeferredToolRequests")(lambda w: guarded(w, output_type=[str, ai.DeferredToolRequests]))
same("deferred_tool_results")(
    lambda w: (
        w.agent("Done.", tools=[Tool(w.echo, requires_approval=True)]),
        {
            "user_prompt": None,
            "message_history": [history()[0], ModelResponse([ai.ToolCallPart("echo", {}, "c")])],
            "deferred_tool_results": ai.DeferredToolResults(approvals={"c": True}),
        },
    )
)

# Hooks. Each notes that it was called, and the notes end up in the output.

PASSING = {
    "before_run": None,
    "after_run": "result",
    "before_node_run": "node",
    "after_node_run": "result",
    "process_history": 0,
    "before_model_request": 0,
    "prepare_model_request": 0,
    "after_model_request": "response",
    "prepare_tools": 0,
    "prepare_output_tools": 0,
    "before_tool_validate": "args",
    "after_tool_validate": "args",
    "before_tool_execute": "args",
    "after_tool_execute": "result",
    "before_output_validate": "output",
    "after_output_validate": "output",
    "before_output_process": "output",
    "after_output_process": "output",
}
WRAPPING = {
    "wrap_run": None,
    "wrap_node_run": "node",
    "wrap_model_request": "request_context",
    "wrap_tool_validate": "args",
    "wrap_tool_execute": "args",
    "wrap_output_validate": "output",
    "wrap_output_process": "output",
}


def hooked(**hooks):
    return type("Hooked", (caps.AbstractCapability,), hooks)()


@same("every hook that passes on", "AbstractCapability", *PASSING, *WRAPPING)
def _(w):
    notes = []

    def hook(name):
        async def noted(self, ctx, *given, **named):
            if name == "wrap_run":
                notes.clear()
            notes.append(name)
            if name in WRAPPING:
                return await named["handler"](*([named[WRAPPING[name]]] if WRAPPING[name] else []))
            if name == "after_run":
                assert set(notes) == {*PASSING, *WRAPPING}
                return replace(named["result"], output=notes)
            return given[0] if PASSING[name] == 0 else named.get(PASSING[name])

        return noted

    return w.agent(
        call("echo"),
        call("final_result", name="Oslo"),
        output_type=Place,
        capabilities=[hooked(**{name: hook(name) for name in [*PASSING, *WRAPPING]})],
    )


class Declined(Exception):
    def __init__(self, code):
        super().__init__(f"declined with {code}")
        self.code = code


def raising(error):
    async def tool(ctx):
        raise error

    return tool


async def say_what_failed(self, ctx, *, error, **_):
    return ModelResponse([TextPart(f"{type(error).__name__} {error.status_code}: {error}")])


async def tell_the_model(self, ctx, *, error, **_):
    attributes = [getattr(error, name, None) for name in ("code", "errno", "filename")]
    return f"{type(error).__name__} {attributes}: {str(error).splitlines()[0]}"


async def end_the_node(self, ctx, *, node, error):
    return End(ai.result.FinalResult(f"Gave up: {error}"))


async def end_the_run(self, ctx, *, error):
    return ai.AgentRunResult(f"Gave up: {error}")


async def try_twice(self, ctx, *, args, handler, **_):
    try:
        return await handler(args)
    except Declined:
        return await handler(args)


async def skip_the_model(self, ctx, request_context):
    raise exceptions.SkipModelRequest(ModelResponse([TextPart("Known.")]))


async def other_arguments(self, ctx, **_):
    return {"text": "mended"}


async def other_output(self, ctx, **_):
    return Place(name="mended")


def invalid():
    try:
        Place.model_validate({})
    except ValueError as error:
        return error


same("on_model_request_error")(
    lambda w: w.agent(http(500), capabilities=[hooked(on_model_request_error=say_what_failed)])
)
for kind, error in {
    "on_tool_execute_error": lambda: Declined(7),
    "on_tool_execute_error, an OSError": lambda: FileNotFoundError(2, "No such file", "a.txt"),
    "on_tool_execute_error, a KeyError": lambda: KeyError("a"),
    "on_tool_execute_error, a ValidationError": invalid,
    "on_tool_execute_error, a group": lambda: ExceptionGroup("both", [Declined(7), KeyError()]),
}.items():
    same(kind)(
        lambda w, error=error: using(
            w, raising(error()), capabilities=[hooked(on_tool_execute_error=tell_the_model)]
        )
    )
same("on_node_run_error")(
    lambda w: using(w, raising(Declined(7)), capabilities=[hooked(on_node_run_error=end_the_node)])
)
same("on_run_error")(lambda w: w.agent(busy(), capabilities=[hooked(on_run_error=end_the_run)]))
same("SkipModelRequest")(lambda w: w.having(hooked(before_model_request=skip_the_model)))
same("on_tool_validate_error")(
    lambda w: w.agent(
        call("echo", text=[]), capabilities=[hooked(on_tool_validate_error=other_arguments)]
    )
)
same("on_output_validate_error")(
    lambda w: w.agent(
        call("final_result"),
        output_type=Place,
        capabilities=[hooked(on_output_validate_error=other_output)],
    )
)


@same("on_output_process_error")
def _(w):
    def place(name: str):
        raise Declined(7)

    mend = hooked(on_output_process_error=other_output)
    return w.agent(call("final_result", name="Oslo"), output_type=place, capabilities=[mend])


@same("a hook that calls a tool again")
def _(w):
    async def flaky(ctx):
        if w.asked.count(["act"]) == 1:
            raise Declined(7)
        return "fine"

    return using(w, flaky, capabilities=[hooked(wrap_tool_execute=try_twice)])


same("Hooks")(
    lambda w: w.agent(
        http(500),
        capabilities=[caps.Hooks(model_request_error=say_what_failed.__get__(object()))],
    )
)
same("get_wrapper_model", "get_wrapper_toolset", "get_model_settings")(
    lambda w: w.agent(
        call("x_echo"),
        capabilities=[
            hooked(
                get_wrapper_model=lambda self, model: ai.models.wrapper.WrapperModel(model),
                get_wrapper_toolset=lambda self, toolset: toolset.prefixed("x"),
                get_model_settings=lambda self: {"temperature": 0},
            )
        ],
    )
)


# What a tool can do through its context, and what it can return.


@same("enqueue")
def _(w):
    async def tool(ctx):
        ctx.enqueue("And this.")
        ctx.enqueue("At the end.", priority="when_idle")

    return using(w, tool)


@same("dequeue", "set_enqueue_priority")
def _(w):
    async def tool(ctx):
        ctx.dequeue(ctx.enqueue("Never."))
        ctx.set_enqueue_priority(ctx.enqueue("Sooner.", priority="when_idle"), "asap")

    return using(w, tool)


for kind, given in {"submit_output": {"name": "Oslo"}, "submit_output, turned down": {}}.items():
    same(kind)(
        lambda w, given=given: using(
            w,
            lambda ctx: ctx.submit_output("final_result", given),
            call("final_result", name="Bergen"),
            output_type=Place,
        )
    )


@same("request_compaction")
def _(w):
    async def tool(ctx):
        ctx.request_compaction(focus="towns")

    return using(w, tool, capabilities=[Summarise(w)])


@same("load_capability")
def _(w):
    async def tool(ctx):
        return ctx.load_capability("more")

    more = caps.Capability(instructions="More.", id="more", description="More.", defer_loading=True)
    return using(w, tool, capabilities=[more])


@dataclass(kw_only=True)
class Progress(messages.CustomEvent):
    pass


@same("emit")
def _(w):
    async def tool(ctx):
        await ctx.emit(Progress())

    return using(w, tool)


@same("in_flight")
def _(w):
    async def tool(ctx):
        async def work():
            ctx.enqueue("And this.")

        ctx.in_flight.start(work, kind="work", name="work", id="work")

    return using(w, tool)


@same("FileUnderstanding")
def _(w):
    describer = caps.FileUnderstanding(w.model("A cat.", name="describer"))
    model = w.model(call("echo"), profile={"supports_image_input": False})
    picture = ai.BinaryContent(b"\xff", media_type="image/png")
    return Agent(model, tools=[w.echo], capabilities=[describer]), {
        "user_prompt": ["See.", picture]
    }


@same("a delegate")
def _(w):
    async def tool(ctx):
        return (await Agent(ctx.model).run("Help.", usage=ctx.usage)).output

    return using(w, tool, "Helped.")


@same("a tool that calls another")
def _(w):
    return using(w, lambda ctx: ctx.tool_manager.handle_call(ai.ToolCallPart("echo", {}, "inner")))


@same("a plain function that enqueues")
def _(w):
    def act(ctx: RunContext):
        ctx.enqueue("And this.")

    return w.agent(call("act"), tools=[act])


for kind, value in {
    "bytes": b"\xff\x00",
    "bytes within a result": {"files": [b"\xff", b"text"]},
    "ToolReturn": ai.ToolReturn("see", content=["more"], metadata={"a": None}),
    "None": None,
}.items():

    async def give(ctx, value=value):
        return value

    same(kind)(lambda w, give=give: using(w, give))

same("ModelRetry")(lambda w: using(w, raising(ai.ModelRetry("Again."))))
same("ToolFailed")(lambda w: using(w, raising(exceptions.ToolFailed("No."))))

# Toolsets.

for names, wrap in {
    ("FunctionToolset", "AbstractToolset"): lambda tools: tools,
    ("CombinedToolset",): lambda tools: ai.CombinedToolset([tools]),
    ("WrapperToolset",): ai.WrapperToolset,
    ("DynamicToolset",): lambda tools: toolsets.DynamicToolset(lambda ctx: tools),
    ("FilteredToolset",): lambda tools: tools.filtered(lambda ctx, tool: ctx.run_step == 1),
    ("PreparedToolset",): lambda tools: tools.prepared(lambda ctx, found: found),
    ("PrefixedToolset", "RenamedToolset"): lambda t: t.prefixed("x").renamed({"echo": "x_echo"}),
    ("SetMetadataToolset",): lambda tools: tools.with_metadata(team="a"),
    ("IncludeReturnSchemasToolset",): toolsets.IncludeReturnSchemasToolset,
}.items():
    same(*names)(
        lambda w, wrap=wrap: w.agent(tools=[], toolsets=[wrap(ai.FunctionToolset([w.echo]))])
    )

same("ApprovalRequiredToolset")(
    lambda w: w.having(
        caps.HandleDeferredToolCalls(approving(w)),
        tools=[],
        toolsets=[ai.FunctionToolset([w.echo]).approval_required()],
    )
)

# Kinds of output.


def shout(text: str) -> str:
    return text.upper()


OSLO = json.dumps({"name": "Oslo"})
for names, (kind, answer) in {
    ("ToolOutput",): (ai.ToolOutput(Place, name="place"), lambda: call("place", name="Oslo")),
    ("NativeOutput",): (ai.NativeOutput(Place), lambda: OSLO),
    ("PromptedOutput",): (ai.PromptedOutput(Place), lambda: OSLO),
    ("TextOutput",): (ai.TextOutput(shout), lambda: "Oslo"),
    ("StructuredDict",): (
        ai.StructuredDict(Place.model_json_schema()),
        lambda: call("final_result", name="Oslo"),
    ),
    ("Choices", "Choice"): (
        output.Choices({"yes": "It is so.", "no": output.Choice("It is not.")}),
        lambda: call("final_result", response="yes"),
    ),
}.items():
    same(*names, "output_type")(
        lambda w, kind=kind, answer=answer: (w.agent(call("echo"), answer()), {"output_type": kind})
    )

# The options of a run.

for name, value in {
    "user_prompt": lambda w: ["See.", ai.BinaryContent(b"\xff", media_type="image/png")],
    "conversation": lambda w: ai.Conversation(messages=history()),
    "conversation_id": lambda w: "ours",
    "run_id": lambda w: "ours",
    "user_id": lambda w: "ada",
    "model": lambda w: w.model(name="second"),
    "instructions": lambda w: "Be brief.",
    "deps": lambda w: 1,
    "model_settings": lambda w: {"temperature": 0},
    "usage_limits": lambda w: ai.UsageLimits(request_limit=2),
    "usage": lambda w: ai.RunUsage(requests=1),
    "timeout": lambda w: 600,
    "cancellation_token": lambda w: ai.CancellationToken(),
    "metadata": lambda w: {"a": 1},
    "retries": lambda w: 2,
    "infer_name": lambda w: False,
    "toolsets": lambda w: [ai.FunctionToolset([w.echo]).prefixed("x")],
    "capabilities": lambda w: None,
    "workspace": lambda w: None,
    "spec": lambda w: {"instructions": "Be brief."},
}.items():
    same(name)(lambda w, name=name, value=value: (w.agent(), {name: value(w)}))


# What is refused.


async def listen(ctx, events):
    async for _ in events:
        pass


async def pass_events_on(self, ctx, *, stream):
    async for event in stream:
        yield event


async def hear(self, ctx, *, event):
    pass


refused("event_stream_handler", saying="event_stream_handler")(
    lambda w: (w.agent(), {"event_stream_handler": listen})
)
refused("ProcessEventStream", saying="ProcessEventStream")(
    lambda w: w.having(caps.ProcessEventStream(listen))
)
refused("wrap_run_event_stream", saying="Hooked")(
    lambda w: w.having(hooked(wrap_run_event_stream=pass_events_on))
)
refused("on_event", "listens_to", saying="Hooked")(
    lambda w: w.having(hooked(on_event=hear, on_run_error=end_the_run))
)

# These have no case here. Most do nothing that a replay could lose or repeat.
NO_CASE = {
    "describes or arranges capabilities, before any run": """
        apply combine description durable_traits durable_unsupported_reason from_spec id
        get_serialization_name has_on_event has_resolve_model_id has_wrap_node_run
        has_wrap_run_event_stream is_bundled_default telemetry_namespace visit_and_replace
        with_authority""",
    "only reads the run's state": """
        active_capability_ids attributed_to available_capability_ids available_tool_names
        capability_loaded context_window_used durability in_durable_context instrumentation
        is_tool_available last_attempt model_id output_tools realtime remaining_time
        tool_name_for_kind tools""",
    "gives a run its IDs and its clock": """
        get_default_conversation_id get_default_run_id get_run_clock get_run_start_time""",
    "has its case in tests/upgrade/conversations.py": "BatchModelRequests cancel",
    "is for Windows, where no worker runs": "WindowsWorkspace",
    "is a type or a helper": """
        AgentToolset ToolsetFunc ToolsetTool BoolCriteria Rubric DEFAULT_OUTPUT_TOOL_NAME
        OutputContext OutputDataT OutputMode OutputObjectDefinition OutputSpec OutputTypeOrFunction
        PendingModelResponse StructuredOutputMode TextOutputFunc is_output_tool_part""",
}
