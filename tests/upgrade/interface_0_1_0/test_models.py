"""`runs.llm`, and the built-in agents with a model."""

import json

import pytest
from pydantic_ai import Agent

from ledger.actions import action
from runs.engine import start
from runs.llm import durable, effect_tool
from tests.support.model import calls, turn_of
from tests.upgrade.interface_0_1_0.using import finished, has, ran

pytestmark = pytest.mark.usefixtures("database")


def status(order: str) -> str:
    """Says where an order is."""
    return "lost"


@pytest.mark.parametrize(
    ("subject", "arguments"), [(lambda deps: deps, {}), ("order", {"order": "1042"})]
)
def test_a_durable_agent_calls_tools_and_makes_effects(subject, arguments, model):
    sent = []

    @action("pinned_voucher")
    def voucher(call, *, cents: int) -> str:
        """Sends the customer a voucher."""
        sent.append((call.subject, cents))
        return "voucher-1"

    turns = [calls("status", order="1"), calls("voucher", cents=5, **arguments), "Sent."]
    model.script = lambda request: turns[turn_of(request) - 1]
    helper = Agent(tools=[status, effect_tool(action=voucher, subject=subject)])
    run = ran(lambda run: durable(run, helper).run_sync("Help.", deps="1042").output)

    assert (run.result, sent) == ("Sent.", [("1042", 5)])
    assert model.requests[0]["model"] == "scripted"


@pytest.mark.parametrize("limit", ["max_turns", "max_tokens", "CHECKPOINTS_MAX_TOKENS"])
def test_a_limit_stops_a_conversation_until_it_is_raised(limit, model, settings, resumed, show):
    options = {"name": "triage", "timeout": 60}

    def allow(turns):
        if limit.isupper():
            setattr(settings, limit, turns * 110)
        else:
            options[limit] = turns if limit == "max_turns" else turns * 110

    model.script = lambda request: calls("status", order="1") if turn_of(request) < 3 else "Lost."
    helper = Agent(tools=[status])
    allow(2)
    run = ran(lambda run: durable(run=run, agent=helper, **options).run_sync("Help.").output)
    assert (run.state, len(model.requests)) == ("failed", 2)
    assert "triage" in show(run.id)["step"]

    allow(3)
    assert (resumed(run).result, len(model.requests)) == ("Lost.", 3)


def test_enrichment_adds_each_kind_of_field(model, file, exported):
    fields = {"a": "text", "b": "integer", "c": "number", "d": "boolean", "e": ["high", "low"]}
    answer = {"a": "fr", "b": 2, "c": 1.5, "d": True, "e": "low"}
    model.script = lambda request: calls(request["tools"][-1]["function"]["name"], **answer)
    given = {"instructions": "Which language?", "fields": fields, "concurrency": 2}

    run = finished(start("enrichment", input=given, file=file))

    has(exported(run.id)[0], id="007", **answer)
    assert "Which language?" in json.dumps(model.requests[0])


def test_research_has_the_models_answer(model, provider):
    model.script = lambda request: "Surely a checkpoint outlives a crash."
    given = {"question": "What outlives a crash?", "sources": [provider.page("a")]}
    assert "Surely a checkpoint" in finished(start("research", input=given)).result["report"]
