"""An answer that was cut off or refused gives its true cause, and never passes for a whole one."""

import pytest
from pydantic import BaseModel

from runs.engine import start
from runs.llm import ask, record_loop
from tests.runs.agents.enrichment.test_enrichment import ASKED
from tests.runs.engine.batches.test_shards import outputs
from tests.support.inline import finish, ran, resumed
from tests.support.model import Handler, prompt_of

pytestmark = pytest.mark.usefixtures("database")

UNFINISHED = pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ({"content": None, "ends": "length"}, "cut off after 10 tokens"),
        ({"content": "It is", "ends": "length"}, "CHECKPOINTS_MODEL_OUTPUT"),
        ({"content": None, "refusal": "I can't help."}, "refused to answer: I can't help."),
        ({"content": "It is", "ends": "content_filter"}, "its content filter"),
    ],
)


@pytest.fixture(autouse=True)
def endings(monkeypatch):
    """Lets a script give the finish reason, as "ends"."""
    reply = Handler.reply

    def ending(self, status, headers, body):
        for choice in body.get("choices", ()):
            choice["finish_reason"] = choice["message"].pop("ends", "stop")
        reply(self, status, headers, body)

    monkeypatch.setattr(Handler, "reply", ending)


def asking(run):
    return run.step("ask", ask, run, "Answer.", "Why?")


def research(provider):
    given = {"question": "What outlives a crash?", "sources": [provider.page("a")]}
    return finish(start("research", input=given))


@UNFINISHED
def test_ask_fails_at_once_and_its_tokens_count(model, answer, cause):
    model.script = lambda request: answer
    run = ran(asking)
    assert (run.state, run.turns, len(model.requests)) == ("failed", 1, 1)
    assert cause in run.error


@UNFINISHED
def test_enrichment_rejects_the_record_for_that_cause(model, answer, cause, tmp_path):
    (tmp_path / "in.csv").write_text("country\nPeru\n")
    model.script = lambda request: answer
    run = finish(start("enrichment", input=ASKED, file=tmp_path / "in.csv"))
    assert cause in outputs(run, rejected=True)[0]["reason"]
    assert len(model.requests) == 1


@pytest.mark.parametrize("part", ["Text", "Notes"])
@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ({"content": None, "ends": "length"}, "cut off"),
        ({"content": None, "refusal": "No."}, "refused to answer"),
        ("", "was empty"),
    ],
)
def test_research_fails_for_that_cause_and_resume_asks_again(model, provider, part, answer, cause):
    model.script = lambda request: answer if prompt_of(request).startswith(part) else "A note."
    run = research(provider)
    assert (run.state, cause in run.error) == ("failed", True)

    model.script = lambda request: "Surely a checkpoint."
    assert "Surely a checkpoint" in resumed(run).result["report"]


def test_research_that_truly_finds_nothing_succeeds(model, provider):
    model.script = lambda request: "NOTHING"
    assert "found nothing" in research(provider).result["report"]


@pytest.mark.parametrize(
    ("context", "output", "asked"), [(2000, 0, 500), (128_000, 0, 4096), (16_000, 9000, 9000)]
)
def test_an_answers_length_has_a_cap_of_its_own(model, settings, context, output, asked):
    settings.CHECKPOINTS_MODEL_CONTEXT, settings.CHECKPOINTS_MODEL_OUTPUT = context, output
    ran(asking)
    (request,) = model.requests
    assert request.get("max_completion_tokens", request.get("max_tokens")) == asked


def test_fields_that_are_whole_are_taken_though_blanks_ran_on_to_the_limit(model):
    class Fields(BaseModel):
        n: int

    model.script = lambda request: {"content": '{"n": 1}\n\n\n', "ends": "length"}
    assert ran(lambda run: record_loop(run, "Count.", Fields)({})).result == {"n": 1}
