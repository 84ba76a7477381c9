"""Model loops across a real kill -9, judged by the requests that the model's server counted."""

import json
from collections import Counter

import pytest

from runs.engine import start
from runs.engine.batches.outputs import Export
from tests.support.model import calls, prompt_of, turn_of
from tests.support.processes import kill_worker
from tests.support.waiting import reaches


@pytest.mark.thorough
def test_a_loop_killed_after_turn_nine_pays_for_none_of_the_nine_again(processes, provider, model):
    model.script = lambda asked: (
        calls("look_up", page=str(n)) if (n := turn_of(asked)) < 12 else "Done."
    )
    tenth = model.gate(10)
    run = start("assistant", input={"site": provider.url})
    processes.work(**model.env)
    tenth.wait()

    kill_worker(run)

    run = reaches(run, "succeeded")
    assert list(map(turn_of, model.requests)) == [*range(1, 11), 10, 11, 12]
    assert model.requests[9] == model.requests[10]
    assert provider.asked() == {str(page): 1 for page in range(1, 12)}
    assert (run.result, run.turns, run.tool_calls, run.tokens_in) == ("Done.", 12, 11, 1200)


@pytest.mark.thorough
def test_enrichment_by_a_model_redoes_only_the_shard_in_hand(processes, model, tmp_path):
    model.script = lambda asked: calls(
        "final_result", twice=2 * int(json.loads(prompt_of(asked))["n"])
    )
    held = model.gate(510)
    (tmp_path / "in.csv").write_text("\n".join(["n", *map(str, range(520))]))
    given = {"instructions": "Double n.", "fields": {"twice": "integer"}}
    run = start("enrichment", input=given, file=tmp_path / "in.csv")
    processes.work("batch", **model.env)
    held.wait()

    kill_worker(run)

    rows = list(Export(reaches(run, "succeeded")).rows())
    assert rows == [{"n": str(n), "twice": 2 * n} for n in range(520)]
    asked = Counter(int(json.loads(prompt_of(each))["n"]) for each in model.requests)
    assert {asked[n] for n in range(500)} == {1}
