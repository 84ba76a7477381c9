import json

import pytest

from runs.engine import InvalidInput, start
from runs.models import Run
from tests.runs.engine.batches.test_shards import outputs
from tests.support.commands import checkpoints
from tests.support.inline import finish
from tests.support.model import calls, prompt_of, turn_of

pytestmark = pytest.mark.usefixtures("database")

ASKED = {"instructions": "Find the code.", "fields": {"ISO code": "text", "size": ["big", "small"]}}


@pytest.fixture
def file(tmp_path):
    (tmp_path / "in.csv").write_text("country\nNamibia\nFrance\nPeru\n")
    return tmp_path / "in.csv"


def answer(code, size="big"):
    return calls("final_result", **{"ISO code": code, "size": size})


def test_the_model_uses_the_lookups_and_an_answer_that_does_not_fit_rejects_its_record(
    model, file, operator
):
    def script(request):
        country = json.loads(prompt_of(request))["country"]
        if country == "France":
            return answer("FR", size="middling")
        if turn_of(request) == 1:
            return calls("check_country", country=country)
        return answer(json.loads(request["messages"][-1]["content"])["iso"])

    model.script = script
    run = finish(start("enrichment", input=ASKED, file=file))

    assert [list(row.values()) for row in outputs(run)] == [
        ["Namibia", "NA", "big"],
        ["Peru", "PE", "big"],
    ]
    assert "size: Input should be 'big' or 'small'" in outputs(run, rejected=True)[0]["reason"]
    assert (run.turns, run.tool_calls) == (6, 2)
    assert "Enriched by the model scripted" in operator.get(run.get_absolute_url()).text


def test_an_outage_retries_the_shard_and_rejects_nothing(model, file):
    model.script = lambda request: (503, {}) if len(model.requests) == 2 else answer("XX")
    run = finish(start("enrichment", input={**ASKED, "concurrency": 1}, file=file))
    assert (run.result, len(model.requests)) == ({"done": 3, "rejected": 0}, 4)


def test_a_steady_rate_limit_loses_no_answer(model, file):
    model.script = lambda request: answer("XX") if len(model.requests) % 2 else (429, {})
    run = finish(start("enrichment", input={**ASKED, "concurrency": 1}, file=file))
    assert [row["country"] for row in outputs(run)] == ["Namibia", "France", "Peru"]
    assert run.turns == 3


def test_with_no_model_the_lookups_run_alone_and_the_page_says_so(file, operator):
    run = finish(start("enrichment", input=ASKED, file=file))
    assert outputs(run)[0]["country_iso"] == "NA"
    assert "lookups alone, since no model is set" in operator.get(run.get_absolute_url()).text


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"instructions": "Do."}, "go together"),
        ({**ASKED, "fields": {"Country": "text"}}, "already has a column"),
        ({**ASKED, "fields": {"a": "colour"}}, "fields.a"),
    ],
)
def test_fields_that_cannot_work_are_refused(file, given, cause):
    with pytest.raises(InvalidInput, match=cause):
        start("enrichment", input=given, file=file)
    assert not Run.objects.exists()


def test_a_model_that_answers_in_prose_is_then_held_to_the_schema(model, file):
    fields = json.dumps({"ISO code": "XX", "size": "big"})
    model.script = lambda request: fields if "response_format" in request else "It is big."
    assert finish(start("enrichment", input=ASKED, file=file)).result == {"done": 3, "rejected": 0}


def test_a_persons_meanings_replace_the_guesses(file):
    file.write_text("Portable,Pays,country,email\n06 12 34 56 78,France,US,a@example.com\n")
    chosen = {"Portable": "phone", "Pays": "country", "country": "none"}
    (row,) = outputs(finish(start("enrichment", file=file, columns=chosen)))
    assert (row["portable_e164"], row["pays_iso"]) == ("+33612345678", "FR")
    assert row["email_valid"]
    assert "country_iso" not in row


@pytest.mark.parametrize("workers", [0, 33])
def test_a_number_of_workers_that_the_engine_would_refuse_is_refused_at_the_start(file, workers):
    with pytest.raises(InvalidInput, match="workers"):
        start("enrichment", input={"workers": workers}, file=file)


@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_an_export_that_is_fed_back_in_comes_out_the_same(file, format):
    def enriched(text):
        file.write_text(text, encoding="utf-8", newline="")
        run = finish(start("enrichment", file=file))
        return checkpoints("export", run.pk, "--format", format).stdout

    once = enriched(
        "name,E-mail Address,Tel.,Country/Region,twitter,note\n"
        "Ana,ana@example.com,+33 6 12 34 56 78,France,@ana,- call first; -10% agreed\n"
        "Tom,,(202) 555-0143 x12,U.S.A.,,ok\n"
        "Bo,,,Atlantis,,\n"
    )
    assert "+33612345678" in once
    assert enriched(once) == once
