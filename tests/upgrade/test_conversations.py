"""A program for 0.1.0's `durable()` gives the same result, and its half-done run goes on."""

from pathlib import Path

import pytest

from runs.engine import start
from runs.models import Run
from tests.runs.llm.comparing import stop_after_every_step
from tests.support.inline import finish, resumed
from tests.upgrade.conversations import PROGRAMS, declare, world
from tests.upgrade.loading import load_histories, migrate

pytestmark = pytest.mark.usefixtures("database")


def outcome(go, run):
    world.notes = []
    run = go(run)
    return run.error, run.result, world.notes


@pytest.mark.parametrize("replayed", [False, True], ids=["straight", "replayed"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_gives_the_same_result(name, replayed, monkeypatch):
    declare()
    if replayed:
        stop_after_every_step(monkeypatch)
    program, run = PROGRAMS[name], start("stored-conversation", input={"name": name})

    assert outcome(finish, run) == ("", program.result, [*program.before, *program.after, "end"])


@pytest.mark.thorough
def test_a_half_done_conversation_repeats_no_request_call_or_effect():
    declare()
    load_histories(Path(__file__).parent / "conversations_0_1_0.jsonl")
    migrate()
    stored = Run.objects.filter(agent="stored-conversation")

    assert {run.key: outcome(resumed, run) for run in stored} == {
        name: ("", program.result, [*program.after, "end"])
        for name, program in PROGRAMS.items()
        if program.before
    }
