import json
from functools import partial

import pytest
from django.db.models import Sum
from django.db.models.functions import Length
from pydantic import BaseModel
from pydantic_ai import Agent, BinaryContent, ModelRetry, Tool

from ledger.actions import action
from runs.engine import Fatal
from runs.llm import ask, durable, effect_tool, record_loop
from runs.models import Step
from runs.operations import answers
from runs.operations.mend import mend
from runs.status.run import run_status
from tests.runs.llm.test_durable import echo, in_turn, talking
from tests.support.forms import Tab
from tests.support.inline import finish, ran, resumed
from tests.support.model import calls, prompt_of

pytestmark = pytest.mark.usefixtures("database")


@pytest.fixture
def read(operator):
    return lambda run, query="": Tab(operator, f"/runs/{run.pk}/conversation/{query}")


def said(tab):
    """Each heading with its text, in order."""
    return [
        (" ".join(each.find("p").text_content().split()), each.findtext(".//pre"))
        for each in tab.html.xpath("//section/div")
    ]


def test_a_loop_reads_in_order_with_each_thing_once_and_as_text(model, read, operator):
    def picky(text: str) -> str:
        if text == "no":
            raise ModelRetry("Not that.")
        return text

    model.script = in_turn(calls("picky", text="no"), calls("picky", text="<i>"), "<b>Done.</b>")
    run = ran(talking(Agent(instructions="Be brief.", tools=[picky])))
    tab = read(run)

    assert [(label, text.splitlines()[0]) for label, text in said(tab)] == [
        ("Instructions", "Be brief."),
        ("Prompt", "Go."),
        ("The model calls picky", '{"text": "no"}'),
        ("Asked to try again picky", "Not that."),
        ("The model calls picky", '{"text": "<i>"}'),
        ("Result of picky", "<i>"),
        ("The model answers", "<b>Done.</b>"),
    ]
    assert tab.says.count("100 tokens in, 10 out.") == 3
    assert "Tokens in 300" in tab.says
    links = tab.html.xpath("//section//a/@href")
    assert links == [f"/runs/{run.pk}/steps/{step.pk}/" for step in run.steps.order_by("pk")]
    assert tab.path in operator.get(run.get_absolute_url()).text


def test_transcripts_grow_with_the_turns_and_are_paged(model, read):
    def stored(turns):
        model.script = in_turn(*[calls("echo", text="word " * 200)] * turns, "Done.")
        run = ran(talking(Agent(instructions="Be brief. " * 100, tools=[echo])))
        return run, run.steps.aggregate(n=Sum(Length("transcript_json")))["n"]

    (_, few), (run, many) = stored(3), stored(12)
    first = read(run)
    second = read(run, *first.html.xpath("//a[.='Next page']/@href"))

    assert many < 4 * few
    labels = [label for label, _ in said(first) + said(second)]
    assert labels[2:] == ["The model calls echo", "Result of echo"] * 12 + ["The model answers"]


def test_a_tools_step_shows_until_a_later_turn_has_its_result(model, read):
    broken = [True]

    @action("transcribed_voucher")
    def voucher(call) -> str:
        return "voucher-9"

    def check() -> str:
        if broken:
            raise Fatal("it broke")
        return "sound"

    each = [calls("echo", text="lost"), calls("voucher"), calls("check")]
    at_once = [{**one["tool_calls"][0], "id": f"call{at}"} for at, one in enumerate(each)]
    model.script = in_turn({"tool_calls": at_once}, "Done.")
    run = ran(talking(Agent(tools=[echo, effect_tool(voucher, lambda _: "7"), check])))
    tab = read(run)
    assert said(tab)[-1] == ("It saved", "lost")
    assert "transcribed_voucher:7" in tab.says
    assert "It broke" in tab.says

    broken.clear()
    results = [text for label, text in said(read(resumed(run))) if "calls" not in label]
    assert results[:2] == ["Go.", "lost"]
    assert "voucher-9" in results[2]
    assert results[3:] == ["sound", "Done."]


def test_an_approval_shows_as_it_waits_and_then_as_the_model_heard_it(model, read):
    model.script = in_turn(calls("echo", text="a"), "Sorry.")
    run = ran(talking(Agent(tools=[Tool(echo, requires_approval=True)]), ask_approval=True))
    assert run.step_name in read(run).says

    name = run.questions.get().name
    answers.answer(run.pk, name, "operator", approved=False, note="Too much.", roles=["operator"])
    *_, (label, text), last = said(read(finish(run)))
    assert (label, "Too much." in text) == ("Not approved: echo", True)
    assert last == ("The model answers", "Sorry.")


def test_each_ask_stays_with_its_own_step(model):
    model.script = lambda request: prompt_of(request).upper()

    def function(run):
        run.step("two", lambda: [ask(run, "Shout.", word) for word in "ab"])
        run.parallel({word: partial(ask, run, "Shout.", word) for word in "cd"} | {"none": int})
        run.step("plain", int)

    texts = {
        step.name: [
            part["text"]
            for turn in json.loads(step.transcript_json)["turns"]
            for part in turn["sent"][1:] + turn["answer"]
        ]
        for step in ran(function).steps.exclude(transcript_json=None)
    }
    assert texts == {"two": ["a", "A", "b", "B"], "c": ["c", "C"], "d": ["d", "D"]}


def test_a_transcript_is_redacted_and_capped_and_says_so(model, read):
    prompt = "password=hunter2hunter2 \0 \ud800 " + "long " * 4000
    run = ran(lambda run: run.step("many", lambda: [ask(run, "Read.", prompt) for _ in range(15)]))
    kept, tab = run.steps.get().transcript_json, read(run)

    assert "hunter2" not in kept
    assert len(kept) < 110_000
    assert "The middle was cut. It had 20,0" in tab.says
    assert "This step had 2 more turns" in tab.says
    assert "Tokens in 1,500" in tab.says


def test_a_file_is_named_and_not_copied(model, read):
    prompt = ["Look.", BinaryContent(b"x" * 5000, media_type="image/png")]
    run = ran(lambda run: durable(run, Agent()).run_sync(prompt).output)
    assert said(read(run))[0] == ("Prompt", "Look.\n[a file of 5,000 bytes, image/png]")


def test_turns_without_a_transcript_show_their_answers_and_say_what_is_missing(model, read):
    model.script = in_turn(calls("echo", text="lost"), "Sorry.")
    run = ran(talking(Agent(tools=[echo])))
    Step.objects.update(transcript_json=None)
    tab = read(run)

    assert said(tab) == [
        ("The model calls echo", '{"text": "lost"}'),
        ("It saved", "lost"),
        ("The model answers", "Sorry."),
    ]
    assert "an earlier release, which kept no prompts" in tab.says


def test_a_batchs_requests_are_counted_and_not_transcribed(model, operator):
    class Fields(BaseModel):
        n: int

    model.script = lambda request: calls("final_result", n=1)

    def function(run):
        loop = record_loop(run, "Count.", Fields)
        run.shards("all", [{}, {}], lambda record: loop(record) | {"a": ask(run, "A.", "b")})

    run = ran(function)
    says = Tab(operator, run.get_absolute_url()).says

    assert (run.turns, run.steps.get().transcript_json) == (4, None)
    assert "counted, but not transcribed" in says
    assert "Read the conversation" not in says


def test_turns_that_were_set_aside_are_counted_and_not_shown(model, read):
    model.script = lambda request: f"Answer {len(model.requests)}."
    run = ran(lambda run: [talking(Agent())(run), run.halt("check", "look at it")])
    tab = read(finish(mend(run.pk, "admin", from_step="turn 1")))

    assert said(tab) == [("Prompt", "Go."), ("The model answers", "Answer 2.")]
    assert "Tokens in 200" in tab.says
    assert "a mending set aside" in tab.says


def test_resume_is_said_to_ask_again_for_an_answer_that_ended_the_run(model):
    model.script = lambda request: {"content": None, "refusal": "No."}
    run = ran(talking(Agent()))
    for each in (run_status(run), run_status(resumed(run))):
        assert each.preview.sentence == "Asks the model again for its last answer."
    assert len(model.requests) == 2
