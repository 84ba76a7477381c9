import json

import pytest

from runs.engine import find_run, start
from tests.docs.examples import commands, how_to, shell
from tests.support.inline import finish
from tests.support.model import calls, turn_of


def test_the_durable_pydantic_ai_agent(database, model):
    answers = [calls("order_status", order="7"), calls("send_voucher", cents=500), "Sorry."]
    model.script = lambda request: answers[turn_of(request) - 1]
    how_to("pydantic-ai")

    run = finish(start("support", input={"order": "7", "message": "Where is it?"}))

    assert run.result == "Sorry."
    assert run.steps.get(name="voucher:7").entry.confirmation_id == "voucher-7"


@pytest.mark.thorough
def test_a_night_stops_at_its_budget_and_goes_on_with_a_larger_one(processes, model):
    model.script = lambda request: json.dumps({"language": "French", "certainty": "high"})
    (processes.folder / "customers.csv").write_text("name,town\n" + "Anne,Lyon\n" * 30)
    begin, go_on = commands("budget")

    shell(processes, begin.replace("2000000", "200"))
    run = finish(find_run("enrichment", key="languages"))
    assert run.reason == "over_budget"

    shell(processes, go_on)
    assert finish(run).result == {"done": 30, "rejected": 0}
