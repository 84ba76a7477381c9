import csv
import json
import re
import shlex

import pytest

from runs.models import Run
from tests.docs.examples import blocks, commands, shell
from tests.support.inline import STAGES, finish, order
from tests.support.postgres import free_port
from tests.support.waiting import reaches, until
from tests.support.webhook import Webhook


@pytest.mark.thorough
def test_orders_get_through_an_outage(processes, provider):
    hold, release, resume = commands("outage")
    provider.fail("payment", *[401] * 4)
    failed = finish(order())
    assert failed.state == "failed"

    shell(processes, hold)
    held = finish(order(order_id="1043"))
    assert (held.reason, provider.done()) == ("hold", [])

    shell(processes, release + resume)
    processes.work()
    reaches(failed, "succeeded"), reaches(held, "succeeded")
    assert sorted(provider.done()) == sorted(STAGES * 2)


@pytest.mark.thorough
def test_the_books_show_a_charge_that_the_provider_lacks(processes, provider):
    processes.env["CHECKPOINTS_PAYMENT_LOOKUP"] = "1"
    statement, reconcile = commands("books")
    finish(order())

    shell(processes, statement + reconcile)
    lines = (processes.folder / "payments.csv").read_text("utf-8-sig").splitlines()
    assert [row["amount"] for row in csv.DictReader(lines)] == ["84.20"]

    provider.effects.clear()
    assert "/ledger/" in shell(processes, reconcile, status=1).stdout


def test_a_test_alert_arrives(processes):
    with Webhook() as webhook:
        shell(processes, commands("alerts")[0].replace("jsons://example.com/path", webhook.address))
    assert len(webhook.messages) == 1


@pytest.mark.thorough
def test_a_request_that_is_sent_twice_starts_one_order(processes, provider):
    port = free_port()
    site = processes.spawn("serve", "--port", port, "--workers", 1)
    until(lambda: f":{port}" in site.log.read_text(), site.log.read_text)
    token, request = commands("start-by-api")[0].replace(":8000", f":{port}").split("\n", 1)

    answers = shell(processes, f"{token}\n{request}echo\n{request}").stdout.splitlines()

    run = reaches(Run.objects.get(), "succeeded")
    assert [json.loads(each)["id"] for each in answers] == [str(run.pk)] * 2
    assert provider.done() == STAGES


@pytest.mark.thorough
def test_the_units_commands_and_settings_run_an_order(only_postgres, processes, provider):
    settings, *units = blocks("how-to/production.md", "ini")
    given = dict(line.split("=", 1) for line in shlex.split(settings, comments=True))
    assert given["DATABASE_URL"].startswith("postgres://")
    (processes.folder / f"{given['CHECKPOINTS_AGENTS']}.py").touch()
    processes.env |= given | {
        "DATABASE_URL": only_postgres.url,
        "CHECKPOINTS_HOME": str(processes.folder / "home"),
        "PYTHONPATH": str(processes.folder),
    }
    web, work = (shlex.split(re.search(r"ExecStart=(.*)", unit)[1])[1:] for unit in units)

    site = processes.spawn(*[part.replace("8000", str(free_port())) for part in web])
    processes.spawn(*work)

    reaches(order(), "succeeded")
    assert (provider.done(), site.poll()) == (STAGES, None)
