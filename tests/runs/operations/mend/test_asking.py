"""Asking for a mending, with the command or through the API."""

import pytest
from django.test import Client

from runs.models import Token
from tests.runs.operations.mend.support import Bank, Script, every_row
from tests.support.commands import checkpoints
from tests.support.inline import finish

pytestmark = pytest.mark.usefixtures("database")


@pytest.fixture
def run(database):
    return Script(Bank().pay).run()


def posting(run, verbs=("mend",), agents=()):
    secret = Token.issue(f"shop {Token.objects.count()}", list(verbs), list(agents), "ada")
    client = Client(headers={"Authorization": f"Bearer {secret}"})
    return lambda body: client.post(f"/api/runs/{run.pk}/mend", body, "application/json")


def rows():
    return {model: found for model, found in every_row().items() if model is not Token}


def test_the_command_says_its_plan_and_then_carries_it_out(run):
    asked, before = ["resume", run.pk, "--from", "last", "--input", '{"note": "x"}'], rows()
    dry = checkpoints(*asked, "--dry-run").stdout
    assert 'note from nothing to "x"' in dry
    assert "has happened, as ch-1" in dry
    assert rows() == before
    assert checkpoints(*asked, "--reason", "A slip").stdout.startswith(
        dry.partition("Nothing was")[0]
    )
    assert (finish(run).result, run.mendings.get().why) == ("ch-1", "A slip")


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--from", "first"], "The toll for 7 has happened"),
        (["--from", "first", "--dry-run"], "The toll for 7 has happened"),
        (["--from", ""], "no step named ''"),
        (["--input", "{"], "not valid JSON"),
        (["--input", "[]"], "must be a JSON object"),
        (["--input", '{"colour": 1}'], "colour"),
        (["--dry-run"], "go with --input or --from"),
        (["--from", "last", "--allow-rejects"], "another way to resume"),
    ],
)
def test_the_command_refuses_by_name(run, options, named):
    before, ended = rows(), checkpoints("resume", run.pk, *options)
    assert (ended.returncode, named in ended.stderr, rows() == before) == (1, True, True)


def test_the_api_needs_its_own_verb_and_acts_once(run):
    body, post = {"from": "last", "reason": "A slip", "attempt": 1}, posting(run)
    others, elsewhere = posting(run, ["read", "resume", "start"]), posting(run, agents=["research"])
    before = rows()
    assert (others(body).status_code, elsewhere(body).status_code) == (403, 404)
    planned = post(body | {"dry_run": True}).json()
    assert rows() == before
    done = post(body).json()
    assert (done.pop("run")["state"], planned.pop("run")["state"]) == ("queued", "failed")
    assert done == planned
    assert (post(body).status_code, run.mendings.count()) == (409, 1)


def test_the_api_refuses_by_name(run):
    post = posting(run)
    before = rows()
    for body, status, named in [
        ({"from": "first"}, 409, "The toll for 7 has happened"),
        ({"from": "last", "attempt": 7}, 409, "tried again since"),
        ({"from": "\0lost"}, 422, "no step named"),
        ({"input": {"colour": 1}}, 422, "colour"),
        ({"input": [1]}, 422, "input"),
        ({"step": "last"}, 422, "step"),
        ({}, 422, "or name a step"),
    ]:
        answer = post(body)
        assert (answer.status_code, named in answer.text) == (status, True), answer.text
    assert rows() == before
