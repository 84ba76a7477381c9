"""Backups, logs, a full disk and a new secret key."""

import json
import re
import resource
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from django.conf import settings
from django.db import connection

from ledger import amendments
from ledger.models import Entry
from runs.engine import start
from runs.engine.batches.outputs import Export
from runs.models import Run
from runs.workers import tasks
from tests.support.commands import checkpoints
from tests.support.inline import ORDER, STAGES, order
from tests.support.processes import living
from tests.support.waiting import fresh, reaches, until

FULL = """
CREATE FUNCTION no_space() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN RAISE disk_full USING MESSAGE = 'No space left on device'; END $$;
CREATE TRIGGER no_space BEFORE INSERT ON runs_shardoutput EXECUTE FUNCTION no_space();
"""


@pytest.fixture
def own_database(processes, postgres, tmp_path):
    """Names a database that may be replaced, since nothing but this test has it open.

    Threads of earlier tests can still hold the shared SQLite file. Replacing it under them would
    corrupt it for every later test.
    """
    shared = connection.settings_dict["NAME"]
    if postgres:
        yield shared
        return
    own = tmp_path / "own" / "checkpoints.sqlite3"
    own.parent.mkdir()
    shutil.copy(settings.CHECKPOINTS_HOME / "secret-key", own.parent)
    with connection.cursor() as cursor:
        cursor.execute("VACUUM INTO %s", [str(own)])
    connection.close()
    connection.settings_dict["NAME"] = str(own)
    processes.env["CHECKPOINTS_HOME"] = str(own.parent)
    yield str(own)
    connection.close()
    connection.settings_dict["NAME"] = shared


@pytest.mark.thorough
def test_a_restore_by_the_manuals_steps_repeats_nothing(
    own_database, processes, provider, postgres, tmp_path
):
    provider.dedupes = False  # as when the backup is older than the keys
    processes.env.update({f"CHECKPOINTS_{stage.upper()}_LOOKUP": "1" for stage in STAGES})
    backup, database = tmp_path / "backup", own_database
    before = order(order_id="before")
    if postgres:
        subprocess.run(
            [postgres.programs / "pg_dump", "-Fc", "-f", backup, postgres.url], check=True
        )
    else:
        assert processes.run("backup", backup).returncode == 0
    host = processes.work()
    reaches(before, "succeeded"), reaches(order(), "succeeded")
    processes.kill_host(host)
    until(lambda: not living(host.pid))

    connection.close()
    if postgres:
        server = ["--maintenance-db", postgres.url.replace("/checkpoints", "/postgres"), database]
        subprocess.run([postgres.programs / "dropdb", "--force", *server], check=True)
        subprocess.run([postgres.programs / "createdb", *server], check=True)
        restore = [postgres.programs / "pg_restore", "--single-transaction", "-d", postgres.url]
        subprocess.run([*restore, backup], check=True)
    else:
        for suffix in ("-wal", "-shm"):
            Path(database + suffix).unlink(missing_ok=True)
        shutil.copy(backup, database)
    assert (fresh(before).state, Entry.objects.count()) == ("queued", 0)
    checkpoints("hold")
    processes.work()
    checkpoints("start", "fulfillment", "--input", json.dumps(ORDER))
    for stage in STAGES:
        until(lambda stage=stage: Entry.objects.filter(action=stage).count() == 2)
        found = re.findall(r"/ledger/(\d+)/.* has it as (\S+)", processes.run("reconcile").stdout)
        assert len(found) == 2
        for number, confirmation_id in found:
            entry = Entry.objects.get(pk=number)
            amendments.amend(
                entry.pk,
                entry.version,
                "happened",
                by="a",
                reason="r",
                confirmation_id=confirmation_id,
            )
    until(lambda: processes.run("reconcile").returncode == 0, "the workers to come to rest")
    assert processes.run("reconcile", "--restored").returncode == 0
    assert checkpoints("release").returncode == 0

    assert [reaches(run, "succeeded").steps_done for run in Run.objects.all()] == [3, 3]
    assert sorted(provider.done()) == sorted(STAGES * 2)


def test_logs_name_the_run_attempt_and_step_and_keep_secrets_out(processes, provider):
    provider.fail("payment", (402, {"refused": "see https://pay.example/?token=hunter2hunter2"}))
    run = order()
    host = processes.work(CHECKPOINTS_LOG_JSON="1")

    line = json.loads(until(lambda: re.search(r"^\{.*refused.*\}$", host.log.read_text(), re.M))[0])

    assert (line["run"], line["attempt"], line["step"]) == (str(run.pk), 1, "payment:1042")
    assert "hunter2" not in host.log.read_text()


@pytest.mark.thorough
def test_a_full_disk_is_said_and_loses_nothing(processes, postgres, tmp_path):
    """Writes fail as on a full disk: by a limit on file size, or with PostgreSQL's own error."""
    run = start("numbers", input={"log": "/dev/null", "count": 100_000})
    host = processes.work("batch")
    until(lambda: fresh(run).records_done)

    def disk(*, full):
        if not postgres:
            most = 100_000 if full else resource.RLIM_INFINITY
            # The supervisor first, so that no child is born with the old limit after the listing.
            resource.prlimit(host.pid, resource.RLIMIT_FSIZE, (most, resource.RLIM_INFINITY))
            for pid in living(host.pid):
                with suppress(ProcessLookupError):
                    resource.prlimit(pid, resource.RLIMIT_FSIZE, (most, resource.RLIM_INFINITY))
            return
        with connection.cursor() as cursor:
            cursor.execute(FULL if full else "DROP FUNCTION no_space CASCADE")

    disk(full=True)
    until(
        lambda: re.search("disk I/O error|No space left", host.log.read_text()), host.log.read_text
    )
    disk(full=False)

    until(lambda: not fresh(run).is_moving, seconds=90)
    if fresh(run).state == "failed":
        assert "could not write to the database" in fresh(run).error
        checkpoints("resume", run.pk)
    assert [row["number"] for row in Export(reaches(run, "succeeded", 90)).rows()] == list(
        range(1, 100_001)
    )


def test_runs_that_were_queued_under_another_secret_key_still_run(processes, provider):
    runs = [order(order_id=str(number)) for number in range(3)]
    tasks.wake("default", 3)
    processes.work(CHECKPOINTS_SECRET_KEY="a new one, which signed none of those")
    assert [reaches(run, "succeeded").attempt for run in runs] == [1] * 3
