"""Writes conversations_0_1_0.jsonl. It runs on 0.1.0's code, as make_histories.py does."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent))

from make_histories import HERE, write  # which sets Django up

# isort: split
from conversations import PROGRAMS, declare, world

from runs.engine import start
from runs.models import Run
from tests.support.inline import finish


def converse(name, breaks_at=""):
    world.notes, world.breaks_at = [], breaks_at
    key = name if breaks_at else None
    return finish(start("stored-conversation", input={"name": name}, key=key))


def make():
    """Each is run whole, to show what 0.1.0 gave, and then broken off. Only the second is kept."""
    declare()
    for name, program in PROGRAMS.items():
        rest = [*program.after, "end"]
        whole = converse(name)
        assert (whole.result, world.notes) == (program.result, program.before + rest), name
        if program.before:
            assert (converse(name, rest[0]).state, world.notes) == ("failed", program.before), name
    Run.objects.filter(agent="stored-conversation", state="succeeded").delete()


write(HERE / "conversations_0_1_0.jsonl", make)
