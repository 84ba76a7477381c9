import json
import re
import socket
import stat

import pytest
from django.core.management import call_command

from runs.models import Run
from runs.operations import control
from tests.support.commands import checkpoints
from tests.support.inline import ORDER, STAGES, finish, order
from tests.support.postgres import free_port
from tests.support.processes import ROOT, Processes
from tests.support.waiting import fresh, until


@pytest.fixture
def new_install(tmp_path):
    with Processes(tmp_path) as processes:
        yield processes


def assert_refused(result, *causes):
    assert (result.returncode != 0, result.stdout) == (True, "")
    assert len(result.stderr.splitlines()) == 1, result.stderr
    for cause in causes:
        assert cause in result.stderr


@pytest.mark.thorough
def test_start_prints_only_the_id_and_waits_for_a_worker_and_then_for_success(processes, provider):
    waiting = processes.spawn("start", "fulfillment", "--input", json.dumps(ORDER), "--wait")
    until(lambda: "No worker is running for the default queue" in waiting.log.read_text())

    processes.spawn("work")

    assert waiting.wait(30) == 0
    assert "3/3" in waiting.log.read_text()
    shown = json.loads(checkpoints("show", Run.objects.get().pk, "--json").stdout)
    expected = {"agent": "fulfillment", "key": None, "state": "succeeded", "error": None}
    assert shown.items() >= {**expected, "result": provider.ids()}.items()


@pytest.mark.thorough
def test_a_failed_run_is_reported_listed_and_resumed(processes, provider):
    provider.fail("reservation", (402, {"refused": "out of \x1b[31mstock"}))
    processes.work()
    arguments = ("start", "fulfillment", "--key", "1042", "--input", "-", "--wait")

    failed = processes.run(*arguments, stdin=json.dumps(ORDER))

    assert (failed.returncode, failed.stdout) == (1, f"{Run.objects.get().pk}\n")
    assert "The reservation for 1042 was refused" in failed.stderr
    assert re.search(r"failed +fulfillment +1 of 3 steps +Order 1042", checkpoints("list").stdout)
    assert "out of \\x1b[31mstock" in checkpoints("show", "1042").stdout
    assert checkpoints("resume", "1042").returncode == 0
    assert processes.run(*arguments, stdin=json.dumps(ORDER)).returncode == 0
    assert provider.done() == STAGES


def test_pause_and_cancel(database):
    run = order()
    assert (checkpoints("pause", run.pk).returncode, fresh(run).state) == (0, "paused")
    assert (checkpoints("cancel", run.pk).returncode, fresh(run).state) == (0, "cancelled")
    assert_refused(checkpoints("resume", run.pk), "was cancelled by")


@pytest.mark.thorough
def test_export_as_json_lines_and_its_rejects(processes, tmp_path):
    (tmp_path / "in.csv").write_text("id,country\n007,NA\n8,FR,extra\n")
    run_id = processes.run("start", "enrichment", "--file", "in.csv").stdout.strip()
    finish(Run.objects.get())

    rows = processes.run("export", run_id, "--format", "jsonl").stdout
    rejects = checkpoints("export", run_id, "--rejected").stdout

    expected = {"id": "007", "country": "NA", "country_iso": "NA", "country_name": "Namibia"}
    assert json.loads(rows) == expected
    assert rejects.startswith("record_number,reason,id,country")


@pytest.mark.parametrize(
    ("arguments", "env", "cause"),
    [
        (["start", "reserch"], {}, "Did you mean research?"),
        (["start", "research", "--input", '{"question": "a"}'], {}, "sources is missing"),
        (["start", "research", "--input", "{'a': 1}"], {}, "not valid JSON"),
        (["start", "enrichment", "--file", "absent.csv"], {}, "absent.csv"),
        (["start", "enrichment"], {}, "needs a file"),
        (["start"], {}, "required: AGENT"),
        (["show", "1042"], {}, "No run has the ID or key '1042'"),
        (["work", "--queue", "nights"], {}, "No agent uses the queue 'nights'"),
        (["work"], {"CHECKPOINTS_AGENTS": "absent"}, "Can't import absent (CHECKPOINTS_AGENTS)"),
        (["list"], {"CHECKPOINTS_LEASE_SECONDS": "ten"}, "CHECKPOINTS_LEASE_SECONDS"),
        (["list"], {"CHECKPOINTS_TIME_ZONE": "Paris"}, "CHECKPOINTS_TIME_ZONE"),
        (["start", "enrichment", "--file", ROOT / ".gitignore"], {}, "no email, phone or country"),
        (["list"], {"DATABASE_URL": "mysql://db/name"}, "DATABASE_URL"),
        (["list"], {"DJANGO_SETTINGS_MODULE": "absent"}, "settings in absent"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_no_run(processes, arguments, env, cause):
    # Only a new process reads the environment, and only it may become a host.
    run = processes.run if env or arguments[0] == "work" else checkpoints
    assert_refused(run(*arguments, **env), cause)
    assert not Run.objects.exists()


@pytest.mark.parametrize("command", ["list", "migrate"])
def test_an_unreachable_database_is_one_line_without_its_password(new_install, command):
    port = free_port()
    result = new_install.run(command, DATABASE_URL=f"postgres://app:hunter2@127.0.0.1:{port}/main")
    assert_refused(result, f"Can't use the database (main on 127.0.0.1, port {port})", "refused")
    assert "hunter2" not in result.stderr


def test_a_port_in_use_is_one_line(new_install):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = new_install.run("serve", "--demo", "--port", taken.getsockname()[1])
    assert_refused(result, "already in use")


def test_the_readmes_agent_runs_on_a_new_install(new_install, tmp_path):
    readme = (ROOT / "README.md").read_text()
    (tmp_path / "my_agents.py").write_text(re.search(r"```python\n(.*?)```", readme, re.S)[1])
    (tmp_path / "README.md").write_text("three short words")
    given = re.search(r"checkpoints start count-words --key first --input '(.*)' --wait", readme)[1]
    new_install.env["CHECKPOINTS_AGENTS"] = "my_agents"
    new_install.spawn("work")

    started = new_install.run("start", "count-words", "--input", given, "--wait")

    shown = json.loads(new_install.run("show", started.stdout.strip(), "--json").stdout)
    assert shown["result"] == {"words": 3}
    assert stat.S_IMODE((tmp_path / "home/secret-key").stat().st_mode) == 0o600


def test_no_migration_is_missing(database):
    call_command("makemigrations", "--check", "--dry-run")


@pytest.mark.thorough
def test_createsuperuser_works_on_a_new_install(new_install):
    arguments = ("--noinput", "--username", "admin", "--email", "admin@example.com")
    assert new_install.run("createsuperuser", *arguments).returncode == 0


def test_show_does_not_give_a_run_the_charge_that_another_made(database, provider):
    provider.fail("payment", (402, {"refused": "the card was declined"}))
    first = finish(order())
    control.cancel(first.pk, "operator")
    second = finish(order(payment_method="pm_new"))

    assert re.search(r"Payment +confirmed \S+\n", checkpoints("show", second.pk).stdout)
    assert re.search(r"Payment +refused\n", checkpoints("show", first.pk).stdout)
