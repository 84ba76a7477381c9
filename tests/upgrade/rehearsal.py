"""The upgrade of a busy 0.1.0, of which one worker and one web process are forgotten.

The provider ignores keys and has no lookup, so a repeat shows in its record, and an answer that is
lost leaves an order blocked.
"""

import csv
import io
import os
import re
import shutil
import subprocess
from collections import Counter
from datetime import timedelta
from decimal import Decimal

import requests
from django.conf import settings
from django.db import connection

from checkpoints_site.upgrade import SHUT_OUT
from ledger.base import clock
from runs.models import Run
from runs.models.states import MOVING
from tests.support import release
from tests.support.inline import ORDER, STAGES
from tests.support.postgres import programs
from tests.support.processes import Processes
from tests.support.provider import Provider
from tests.support.waiting import until

HOME = settings.CHECKPOINTS_HOME
RECORDS = [f"record-{number}" for number in range(100)]
DECLINED, BEFORE, ORDERS = 0, 10, 30
PATIENCE = 120


def main():
    release.unpack(HOME / "release")
    shutil.copy(release.ROOT / "tests/upgrade/nightly.py", HOME)
    with (
        Provider() as provider,
        installed("old", provider) as old,
        installed("new", provider) as new,
    ):
        provider.dedupes = False
        old.program = [*old.program[:-1], HOME / "release/manage.py"]
        upgrade(old, new, provider)
        judge(new, provider)
        old.quiet = new.quiet = True
    print(f"{connection.display_name}: {ORDERS} orders and a night came through the upgrade.")


def installed(name, provider):
    (folder := HOME / name).mkdir()
    processes = Processes(folder)
    processes.env = {**os.environ, "CHECKPOINTS_AGENTS": "nightly", "PYTHONPATH": str(HOME)}
    for stage in STAGES:
        processes.env[f"CHECKPOINTS_{stage.upper()}_URL"] = f"{provider.url}/{stage}"
        processes.env[f"CHECKPOINTS_{stage.upper()}_DEDUPES_SECONDS"] = "0"
        processes.env[f"CHECKPOINTS_{stage.upper()}_TIMEOUT_SECONDS"] = str(PATIENCE)
    return processes


def upgrade(old, new, provider):
    output(old, "migrate")
    web = old.spawn("serve", "--port", 0, "--workers", 0)
    host = old.spawn("work", "--workers", 1)
    token = output(old, "token", "add", "shop", "--verbs", "start").strip()
    in_the_night = provider.gate(RECORDS[25])
    start_the_night(old, provider)
    provider.fail("payment", 402)
    order(web, token, range(BEFORE))
    until(lambda: provider.done().count("notification") == BEFORE - 1, "orders", PATIENCE)
    in_a_payment, forgotten_payment = (provider.gate("payment", after=True) for _ in range(2))
    order(web, token, range(BEFORE, ORDERS - 1))
    in_a_payment.wait(), in_the_night.wait()
    forgotten = old.spawn("work", "--queue", "default", "--workers", 1)
    forgotten_payment.wait()

    back_up(old)
    host.terminate()
    says(host, "Stopping")
    in_a_payment.open(), in_the_night.open()
    assert host.wait(PATIENCE) == 0
    assert 25 < len(provider.asked().keys() & set(RECORDS)) < len(RECORDS)
    migration = new.spawn("migrate")
    says(migration, "Waiting for 1 call")
    forgotten_payment.open()
    assert migration.wait(PATIENCE) == 0
    site = new.spawn("serve", "--port", 0, "--workers", 1)

    order(web, token, [ORDERS - 1], status=500 if connection.vendor == "sqlite" else 503)
    says(forgotten, SHUT_OUT)
    order(site, token, [ORDERS - 1])
    until(lambda: not Run.objects.filter(state__in=MOVING).exists(), "the runs", PATIENCE, 0.1)
    health = [client().get(f"{address(each)}health").status_code for each in (web, site)]
    assert health == [503, 200], health


def judge(new, provider):
    stopped = list(Run.objects.exclude(state="succeeded").values_list("key", "reason"))
    assert stopped == [(str(DECLINED), "refused")], stopped
    paid = [number for number in range(ORDERS) if number != DECLINED]
    done = Counter((each["action"], each["subject"]) for each in provider.effects)
    assert done == {(stage, str(number)): 1 for stage in STAGES for number in paid}, done
    assert [provider.asked()[name] for name in RECORDS] == [1] * len(RECORDS), provider.asked()
    exported = rows(output(new, "export", Run.objects.get(agent="nightly").pk))
    assert [row["fetched"] for row in exported] == RECORDS

    stated = sorted(
        (row["action"], row["subject"], row["confirmation_id"], row["amount"], row["currency"])
        for row in rows(output(new, "statement"))
    )
    held = sorted(
        (each["action"], each["subject"], each["id"], *money(each["request"]))
        for each in provider.effects
    )
    assert stated == held, set(stated) ^ set(held)


def money(request):
    if "amount" not in request:
        return "", ""
    digits = {"usd": 2, "jpy": 0}[request["currency"]]
    return str(Decimal(request["amount"]).scaleb(-digits)), request["currency"].upper()


def start_the_night(old, provider):
    file = HOME / "files/night.csv"
    file.write_text("name,page\n" + "".join(f"{name},{provider.page(name)}\n" for name in RECORDS))
    months_away = f"--cron=0 2 1 {(clock.now() + timedelta(days=180)).month} *"
    output(old, "schedule", "add", "Pages", "--agent=nightly", months_away, "--file", file)
    output(old, "schedule", "run", "Pages")


def order(web, token, numbers, status=201):
    for number in numbers:
        terms = {"amount": 1000 + number, "currency": "jpy" if number % 3 else "usd"}
        given = {**ORDER, **terms, "order_id": str(number)}
        answer = client().post(
            f"{address(web)}api/runs",
            json={"agent": "fulfillment", "key": str(number), "input": given},
            headers={"Authorization": f"Bearer {token}"},
        )
        assert answer.status_code == status, answer.text


def back_up(old):
    if connection.vendor == "sqlite":
        output(old, "backup", HOME / "backup")
    else:
        command = [programs() / "pg_dump", "-Fc", "-f", HOME / "backup", old.env["DATABASE_URL"]]
        subprocess.run(command, check=True)


def client():
    session = requests.Session()
    session.trust_env = False
    return session


def address(web):
    return re.search(r"Checkpoints is at (\S+)", says(web, "Checkpoints is at"))[1]


def says(process, words):
    until(lambda: words in process.log.read_text(), f"a process to say {words!r}", PATIENCE)
    return process.log.read_text()


def output(processes, *arguments):
    done = processes.run(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def rows(text):
    return list(csv.DictReader(io.StringIO(text.lstrip("\ufeff"))))
