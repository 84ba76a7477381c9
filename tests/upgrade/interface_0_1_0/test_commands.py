"""The commands and their flags, through `call_command`."""

import io
import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import openpyxl
import pytest
from django.contrib.auth.models import User
from django.core.management import CommandError
from django.test import Client

from runs.engine import Fatal, Reject, Upload, agent, start
from tests.support.inline import drain
from tests.support.webhook import Webhook
from tests.upgrade.interface_0_1_0.using import (
    ORDER,
    PASSWORD,
    STAGES,
    bearing,
    declared,
    entry_page,
    finished,
    has,
    links,
    order,
    ran,
    rows,
    sign_in,
)


def test_start_and_show(command, show, provider):
    run_id = command("start", "fulfillment", "--key", "k", "--input", json.dumps(ORDER))
    assert (
        command("start", "fulfillment", "--key", "k", "--input", "-", stdin=json.dumps(ORDER))
        == run_id
    )
    drain()

    shown = show(run_id)
    assert shown == show("k") == show("1042")
    has(shown, id=run_id, agent="fulfillment", key="k", title="Order 1042", state="succeeded")
    has(shown, stalled=False, step=None, attempt=1, input=ORDER, error=None)
    has(shown["result"], **provider.ids())
    has(shown["progress"], done=3, total=3, unit="step")
    assert shown["summary"].strip()
    created, changed = (datetime.fromisoformat(shown[at]) for at in ("created_at", "changed_at"))
    assert datetime.now(UTC) - timedelta(hours=1) < created <= changed
    assert [entry["action"] for entry in shown["ledger"]] == STAGES
    assert run_id in command("show", "k")
    assert (
        command("start", "fulfillment", "--key", "k", "--input", json.dumps(ORDER), "--wait")
        == run_id
    )


def test_a_failure_is_shown_waited_for_and_resumed(command, show, provider):
    provider.fail("reservation", (402, {"refused": "out of stock"}))
    run = finished(order("k"))
    has(show("k"), state="failed", step="reservation:1042", result=None)
    assert "out of stock" in show("k")["error"]
    with pytest.raises(CommandError):
        command("start", "fulfillment", "--key", "k", "--input", json.dumps(ORDER), "--wait")

    command("resume", "1042")
    command("resume", "1042")
    assert (finished(run).state, provider.done()) == ("succeeded", STAGES)


def test_pause_resume_and_cancel_may_be_repeated(command, show):
    run = order("k")
    for verb, state in [("pause", "paused"), ("resume", "queued"), ("cancel", "cancelled")]:
        command(verb, "k")
        command(verb, run.id)
        assert show(run.id)["state"] == state
    assert order("k").id != run.id


def test_list(command):
    done = ran(lambda run: 1)
    older, newer = order("a"), order("b")

    def listed(*flags):
        printed = command("list", *flags)
        found = [run for run in (done, older, newer) if str(run.id) in printed]
        return sorted(found, key=lambda run: printed.index(str(run.id)))

    assert listed() == [newer, older, done]
    assert listed("--agent", "fulfillment") == [newer, older]
    assert listed("--state", "succeeded") == [done]
    assert listed("--limit", "1") == [newer]
    for state in ("running", "waiting", "paused", "failed", "blocked", "cancelled"):
        assert listed("--state", state) == []


def test_export_in_each_format(command, exported, file):
    run_id = command("start", "enrichment", "--file", file)
    drain()

    assert command("export", run_id) == command("export", run_id, "--format", "csv")
    assert [row["country_iso"] for row in rows(command("export", run_id))] == ["FR", "PE"]
    assert [row["id"] for row in exported(run_id)] == ["007", "8"]
    book = io.BytesIO(command("export", run_id, "--format", "xlsx", binary=True))
    assert [row[0] for row in openpyxl.load_workbook(book).active.values] == ["id", "007", "8"]
    (reject,) = rows(command("export", run_id, "--rejected"))
    has(reject, record_number="3", id="9")
    assert reject["reason"]


def test_export_of_one_step(exported):
    run = ran(lambda run: [run.shards(name, [{"in": name}], dict).done for name in "ab"])
    assert exported(run.id, "--step", "b") == [{"in": "b"}]


def test_a_limit_on_rejects_is_set_and_lifted(command, show):
    def work(number):
        raise Reject("no")

    name = declared(lambda run: run.shards("all", [1, 2, 3], work, size=1).rejected)
    run_id = command("start", name, "--max-rejected", "10")
    drain()
    assert show(run_id)["state"] == "failed"
    command("resume", run_id, "--allow-rejects")
    drain()
    has(show(run_id), state="succeeded", result=3)


def test_a_record_is_set_aside_and_run_again(command, resumed, exported):
    broken = [2]

    def work(number):
        if number in broken:
            raise Fatal("no")
        return {"number": number}

    run = ran(lambda run: run.shards("all", [1, 2, 3], work).rejected)
    assert resumed(run, "--set-aside", "2").result == 1
    broken.clear()
    again = command("rerun", run.id)
    drain()
    assert exported(again) == [{"number": 2}]


def test_a_schedule_takes_each_option_and_verb(command, show, file, operator):
    def nightly(run, file: Upload, days: list[str]):
        return [file.name, run.shards("all", file, dict).done]

    agent("pinned-a")(nightly), agent("pinned-b")(nightly)
    day = datetime.now(UTC).date() + timedelta(days=5)
    later, last = day + timedelta(days=1), day + timedelta(days=2)
    for name in (f"a-{day}", f"b-{later}"):
        file.with_name(name).write_text(file.read_text())

    def save(verb, letter, cron, zone, days, due_by, missed, most):
        printed = command(
            *("schedule", verb, "Customers", "--agent", f"pinned-{letter}", "--cron", cron),
            *("--time-zone", zone, "--file", file.with_name(letter + "-{date}")),
            *("--input", json.dumps({"days": days}), "--due-by", due_by),
            *("--missed", missed, "--max-rejected", most),
        )
        page = operator.get("/nights/").text
        assert (zone in page, due_by in page) == (True, True)
        return printed

    def night(*flags):
        run_id = command("schedule", "run", "Customers", *flags)
        drain()
        return show(run_id)

    days = ["{date}", "{yesterday}", "{date:%Y%m%d}"]
    assert "02:15" in save("add", "a", "15 2 * * *", "Asia/Tokyo", days, "06:41", "skip", "10")
    filled = [str(day), str(day - timedelta(days=1)), f"{day:%Y%m%d}"]
    has(night("--date", day), agent="pinned-a", input={"days": filled}, state="failed")

    assert "03:25" in save("edit", "b", "25 3 * * *", "Asia/Dubai", [], "07:43", "run", "90")
    has(night("--date", later), agent="pinned-b", input={"days": []}, result=[f"b-{later}", 2])

    before = command("schedule", "list")
    command("schedule", "skip", "Customers", "--date", last)
    assert (str(last) in before, str(last) in command("schedule", "list")) == (False, True)
    with pytest.raises(CommandError, match="--missed"):
        command("schedule", "edit", "Customers", "--missed", "sometimes")


def test_a_schedules_next_night_and_its_switch(command, show):
    def with_day(run, day: str):
        return day

    # Half a year away, so that the next firing stays the same throughout.
    far = (datetime.now(UTC).date() + timedelta(days=180)).replace(day=1)
    options = ("--agent", declared(with_day), "--cron", f"0 0 1 {far.month} *")
    for name in ("Alpha", "Beta"):
        command("schedule", "add", name, *options, "--input", '{"day": "{date}"}')
    assert show(command("schedule", "run", "Alpha"))["input"] == {"day": str(far)}
    command("schedule", "remove", "Alpha")
    before = command("schedule", "list")
    assert ("Alpha" in before, "Beta" in before, str(far) in before) == (False, True, False)

    command("schedule", "off", "Beta")
    assert command("schedule", "list") != before
    command("schedule", "on", "Beta")
    assert command("schedule", "list") == before
    command("schedule", "skip", "Beta")
    assert str(far) in command("schedule", "list")


def test_a_token_is_added_listed_and_revoked(command):
    secret = command(
        "token", "add", "shop", "--verbs", "start,read", "--agents", "research,enrichment"
    )
    listed = command("token", "list")
    assert ("shop" in listed, secret in listed) == (True, False)
    assert bearing(secret).get("/api/runs").status_code == 200
    command("token", "revoke", "shop")
    assert bearing(secret).get("/api/runs").status_code == 401


def test_prune_goes_by_its_flag_or_else_the_setting(command, settings):
    done, unfinished = ran(lambda run: 1), order()
    for days, flags in [(0, []), (1e-9, ["--days", "1"])]:
        settings.CHECKPOINTS_KEEP_DAYS = days
        command("prune", *flags)
        assert str(done.id) in command("list")
    command("prune")
    listed = command("list")
    assert (str(done.id) in listed, str(unfinished.id) in listed) == (False, True)


def test_backup_copies_sqlite(command, postgres, tmp_path):
    order("a-key-to-find")
    if postgres:
        with pytest.raises(CommandError):
            command("backup", tmp_path / "copy")
        return
    command("backup", tmp_path / "copy")
    with closing(sqlite3.connect(tmp_path / "copy")) as copy:
        assert "a-key-to-find" in "".join(copy.iterdump())


def test_testalert_reaches_each_address(command, settings):
    with Webhook() as first, Webhook() as second:
        settings.CHECKPOINTS_ALERT_URLS = [first.address, second.address]
        command("testalert")
    assert (len(first.messages), len(second.messages)) == (1, 1)


@pytest.mark.parametrize(
    ("flags", "may_start", "may_amend"),
    [
        (["--role", "viewer"], False, False),
        (["--role", "operator"], True, False),
        ([], True, False),
        (["--role", "admin"], True, True),
    ],
)
def test_adduser_gives_each_role(flags, may_start, may_amend, command, provider):
    finished(order())
    command("adduser", "ann", *flags, stdin=PASSWORD + "\n")
    sign_in(client := Client(), "ann")

    offered = links(client, entry_page(client, "payment", "1042"))
    assert (client.get("/start/").status_code == 200) == may_start
    assert any("Do it again" in words for _, words in offered) == may_amend


def test_axes_reset_lifts_a_lock(command):
    command("adduser", "ann", stdin=PASSWORD)
    client = Client()
    for password in ["wrong"] * 5 + [PASSWORD]:
        sign_in(client, "ann", password)
    assert client.get("/").status_code == 302
    command("axes_reset")
    sign_in(client, "ann")
    assert client.get("/").status_code == 200


def test_djangos_own_commands(command):
    command("migrate")
    command("createsuperuser", "--noinput", "--username", "root", "--email", "root@example.com")
    client = Client()
    client.force_login(User.objects.get(username="root"))
    assert client.get("/start/").status_code == 200


def test_the_default_limit_on_rejects_is_a_setting(database, settings):
    def work(number):
        if number % 2:
            raise Reject("odd")
        return {}

    name = declared(lambda run: run.shards("all", range(200), work).done)
    assert finished(start(name)).result == 100
    settings.CHECKPOINTS_MAX_REJECTED_PERCENT = 40
    assert finished(start(name)).state == "failed"
