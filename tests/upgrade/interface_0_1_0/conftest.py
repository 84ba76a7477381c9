import io
import json
import sys

import pytest
from django.core.management import call_command

pytest.register_assert_rewrite("tests.upgrade.interface_0_1_0.using")

from tests.upgrade.interface_0_1_0.using import bearing, finished, unique  # noqa: E402

VERBS = "start,read,resume,cancel,note,ledger,metrics"


@pytest.fixture
def command(database, capfdbinary, monkeypatch):
    """Runs a command in this process, and returns its standard output."""

    def run(*arguments, stdin="", binary=False):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        capfdbinary.readouterr()
        call_command(*map(str, arguments))
        sys.stdout.flush()
        printed = capfdbinary.readouterr().out
        return printed if binary else printed.decode().strip()

    return run


@pytest.fixture
def show(command):
    return lambda reference: json.loads(command("show", reference, "--json"))


@pytest.fixture
def resumed(command):
    def resume(run, *flags):
        command("resume", run.id, *flags)
        return finished(run)

    return resume


@pytest.fixture
def exported(command):
    def export(run_id, *flags):
        lines = command("export", run_id, "--format", "jsonl", *flags).splitlines()
        return [json.loads(line) for line in lines]

    return export


@pytest.fixture
def token(command):
    """Gives a client that bears a new token."""
    return lambda verbs, *flags: bearing(
        command("token", "add", unique(), "--verbs", verbs, *flags)
    )


@pytest.fixture
def api(token):
    return token(VERBS)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "in.csv").write_text("id,country\n007,FR\n8,Peru\n9,FR,extra\n")
    return tmp_path / "in.csv"
