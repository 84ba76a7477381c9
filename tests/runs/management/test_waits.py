import json
from decimal import Decimal

import pytest

from ledger.base import clock
from runs.engine import agent
from runs.management.subcommands import start
from runs.models import Run, Signal, Worker
from runs.operations.answers import answer
from tests.runs.engine.waits.test_questions import Terms, asking
from tests.support.commands import checkpoints
from tests.support.inline import drain, finish, ran

pytestmark = pytest.mark.usefixtures("database")


def refused(*arguments):
    done = checkpoints(*arguments)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    return done.stderr


def test_show_gives_the_question_and_answer_answers_it():
    run = asking(details={"for": "\x1b[31mAda"}, fields=Terms, role="admin")
    shown = checkpoints("show", run.pk).stdout
    assert "approve, for an admin: Ship it?" in shown
    assert "discount, carrier (optional), leaves (optional)" in shown
    assert "\x1b" not in shown
    (asked,) = json.loads(checkpoints("show", run.pk, "--json").stdout)["questions"]
    assert f"answer {run.pk} approve --question {asked['id']} --approve" in shown
    command = ("answer", run.pk, "approve")
    assert "--approve --decline is required" in refused(*command)
    assert "discount is missing" in refused(*command, "--approve")
    assert "not valid JSON" in refused(*command, "--approve", "--values", "{")
    assert "It is asking “approve”" in refused("answer", run.pk, "aprove", "--approve")

    yes = (*command, "--approve", "--values", '{"discount": "1.50"}', "--note", "Fine")
    assert [checkpoints(*yes).returncode for _ in range(2)] == [0, 0]

    assert "already approved by" in refused(*command, "--decline")
    result = finish(run).result
    assert (result["values"]["discount"], result["note"]) == (Decimal("1.50"), "Fine")
    assert result["by"].endswith("(command line)")


def test_signal():
    run = ran(lambda run: run.wait("shipped"))
    command = ("signal", run.pk, "shipped", "--key", "evt", "--value")
    assert "needs quotes" in refused(*command, "1Z99")
    assert "given twice" in refused(*command, '{"a": 1, "a": 2}')
    assert "No run has" in refused("signal", "nothing", "shipped")
    assert not Signal.objects.exists()
    assert "Sent the signal" in checkpoints(*command, '"1Z99"').stdout
    assert finish(run).result == "1Z99"
    assert "nothing was sent" in checkpoints(*command, "2").stdout
    assert "has succeeded" in refused("signal", run.pk, "shipped")


def test_start_at():
    agent("later")(lambda run: None)
    assert "no time zone" in refused("start", "later", "--at", "2090-01-31 09:00")
    assert "is not a time" in refused("start", "later", "--at", "soon")
    checkpoints("start", "later", "--at", "2090-01-31T09:00Z")
    assert Run.objects.get().due_at.isoformat() == "2090-01-31T09:00:00+00:00"


def test_start_waits_quietly_for_a_run_at_rest_and_says_how_to_answer(monkeypatch):
    agent("asks")(lambda run: run.ask("approve", "Ship it?").approved)
    Worker.objects.create(id="a", pid=1, queue="default", seen_at=clock.now())
    naps = []

    def sleep(seconds):
        naps.append(seconds)
        if len(naps) == 4:
            answer(Run.objects.get().pk, "approve", "ada", approved=True)
        drain()

    monkeypatch.setattr(start.time, "sleep", sleep)
    done = checkpoints("start", "asks", "--wait")
    assert (done.returncode, naps) == (0, [0.1, 1, 1, 1])
    assert (done.stderr.count("Answer with"), done.stderr.count("Ctrl-C")) == (1, 1)
