"""One real installation behind a proxy, set up through its environment alone."""

import http.client
import json
import re
import shutil
import signal
import ssl
import subprocess
import sys
import tomllib
from contextlib import closing, suppress
from datetime import datetime
from http.cookies import SimpleCookie
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
import trustme

from tests.support.mail import MailServer
from tests.support.postgres import free_port
from tests.support.processes import ROOT, Processes
from tests.support.provider import DROP, LOSE, Provider
from tests.support.stripe_stand_in import SECRET_KEY, StripeStandIn
from tests.support.waiting import until
from tests.support.webhook import Webhook
from tests.upgrade.interface_0_1_0.using import (
    ORDER,
    PASSWORD,
    entry_page,
    has,
    link,
    sign_in,
    submit,
)

NAME, HOST, PROXY = "checkpoints.example.com", "127.0.0.2", "127.0.0.3"
OWN_SETTINGS = """
from checkpoints_site.settings import *
INSTALLED_APPS += ["django.contrib.humanize"]
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
SHOP_NAME = "Lamps"
"""
SCRIPT = """
import django
django.setup()
from django.core.management import call_command
from runs.engine import start
start("complain", key="from-a-script")
call_command("list")
call_command("adduser", "me", "--role", "admin")
call_command("token", "add", "shop", "--verbs", "start,read,ledger,metrics")
"""


class Visitor:
    """Makes requests as the proxy does, and keeps cookies."""

    def __init__(self, port, source=PROXY, **headers):
        self.port, self.source, self.cookies = port, source, SimpleCookie()
        self.headers = {"Host": NAME, "Origin": f"https://{NAME}", **headers}
        self.headers |= {"X-Forwarded-Proto": "https", "X-Forwarded-For": "192.0.2.1"}

    def get(self, path):
        return self.ask("GET", path)

    def post(self, path, fields):
        return self.ask("POST", path, urlencode(fields))

    def ask(self, method, path, body=None):
        # The type is the one that `curl -d` gives, even to JSON.
        headers = {**self.headers, "Content-Type": "application/x-www-form-urlencoded"}
        headers["Cookie"] = "; ".join(f"{name}={c.value}" for name, c in self.cookies.items())
        with closing(http.client.HTTPConnection(HOST, self.port, 30, (self.source, 0))) as server:
            server.request(method, path, body, headers)
            answer = server.getresponse()
            answer.text = answer.read().decode()
        for cookie in answer.headers.get_all("Set-Cookie", []):
            self.cookies.load(cookie)
        return answer


def python(processes, code, *arguments, stdin=None, **env):
    return subprocess.run(
        [sys.executable, "-P", "-c", code, *arguments],
        env={**processes.env, "PYTHONPATH": f"{ROOT}:{processes.folder}", **env},
        input=stdin,
        capture_output=True,
        text=True,
        timeout=60,
        cwd=processes.folder,
    )


def tls(folder):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(folder / "authority.pem")
    return context


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("site"), free_port()
    shutil.copy(Path(__file__).with_name("shop_agents.py"), folder)
    (folder / "shop_settings.py").write_text(OWN_SETTINGS)
    with (
        Provider() as provider,
        MailServer(password="the-password", tls_context=tls(folder)) as mail,
        Webhook() as hook,
        Processes(folder) as processes,
    ):
        variables = {
            "AGENTS": "shop_agents",
            "URL": f"https://{NAME}",
            "PROXY": PROXY,
            "ALLOWED_HOSTS": "other.example.com",
            "LOG_JSON": "1",
            "RETRY_SECONDS": "0.01",
            "ALERT_URLS": hook.address,
            "ALERT_SECONDS": "0",
            "MONITOR_URL": provider.page("monitor"),
            "MONITOR_SECONDS": "0.5",
            "PAYMENT_URL": f"{provider.url}/payment",
            "PAYMENT_TOKEN": "payment-token",
            "PAYMENT_LOOKUP": "1",
            "PAYMENT_UNDO": "1",
            "RESERVATION_URL": f"{provider.url}/reservation",
            "RESERVATION_TOKEN": "reservation-token",
            "RESERVATION_LOOKUP": "1",
            "RESERVATION_DEDUPES_SECONDS": "0",
            "RESERVATION_SETTLES_SECONDS": "0.01",
            "RESERVATION_TIMEOUT_SECONDS": "2",
            "NOTIFICATION_URL": f"smtp://user@{mail.address}?tls=off",
            "NOTIFICATION_TOKEN": "the-password",
            "NOTIFICATION_FROM": "Shop <shop@example.com>",
        }
        processes.env |= {f"CHECKPOINTS_{name}": value for name, value in variables.items()}
        processes.env["DJANGO_SETTINGS_MODULE"] = "shop_settings"
        server = processes.spawn("serve", "--host", HOST, "--port", port, "--workers", 1)

        def healthy():
            with suppress(ConnectionError):
                return Visitor(port).get("/health").status == 200

        until(healthy, server.log.read_text, 60)
        script = python(processes, SCRIPT, stdin=PASSWORD)
        assert script.returncode == 0, script.stderr
        api = Visitor(port, Authorization=f"Bearer {script.stdout.split()[-1]}")
        yield SimpleNamespace(**locals())
        server.terminate()
        server.wait(60)


def read(site, path):
    return json.loads(site.api.get(path).text)


def ended(site, agent, **body):
    made = site.api.ask("POST", "/api/runs", json.dumps({"agent": agent, **body}))
    path = f"/api/runs/{json.loads(made.text)['id']}"
    until(lambda: read(site, path)["state"] not in ("queued", "running", "waiting"), seconds=20)
    return read(site, path)


def ordered(site, order_id):
    return ended(site, "fulfillment", input={**ORDER, "order_id": order_id})


def test_serve_runs_workers_for_each_queue_and_pings_the_monitor(site):
    has(read(site, "/health"), database=True, workers=True)
    for queue in ("default", "batch", "research"):
        line = f'checkpoints_workers{{queue="{queue}"}} 1'
        until(lambda line=line: line in site.api.get("/metrics").text, line)
    until(lambda: site.provider.asked()["monitor"] > 1, "two pings")


def test_only_the_proxy_is_trusted_and_only_the_named_hosts_are_served(site):
    def status(**options):
        return Visitor(site.port, **options).get("/api/openapi.json").status

    assert [status(Host=name) for name in (NAME, HOST, "other.example.com")] == [200] * 3
    assert (status(Host="unknown.example.com"), status(source="127.0.0.1")) == (400, 301)
    assert "includeSubDomains" in site.api.get("/health").headers["Strict-Transport-Security"]


def test_a_script_starts_a_run_whose_log_lines_are_json(site):
    run = ended(site, "complain", key="from-a-script")
    assert (run["id"] in site.script.stdout, run["result"]) == (True, "Lamps")

    line = json.loads(re.search(r"^\{.*jammed.*\}$", site.server.log.read_text(), re.M)[0])
    has(line, level="ERROR", logger="shop", message="It could not be opened.")
    has(line, run=run["id"], attempt=1, step="open the till")
    assert "OSError: the till is jammed" in line["traceback"]
    assert datetime.fromisoformat(line["time"]).tzinfo


def test_timeouts_end_a_step_and_a_record_and_the_failure_is_alerted(site):
    run = ended(site, "hang")
    has(run, state="failed", step="many")
    thread = read(site, f"/api/runs/{run['id']}/notes")["items"]
    assert "TimeoutError" in [note["text"] for note in thread]
    address = f"https://{NAME}/runs/{run['id']}/"
    until(lambda: any(address in message for message in site.hook.messages), "the alert")


def test_an_order_bears_its_tokens_and_is_mailed(site):
    run = ordered(site, "mailed")

    for stage in ("payment", "reservation"):
        assert dict(site.provider.requests)[stage]["Authorization"] == f"Bearer {stage}-token"
    message = site.mail.messages[-1]
    assert (message["From"], message["To"]) == ("Shop <shop@example.com>", ORDER["email"])
    assert run["result"]["notification"] == message["Message-ID"]
    assert (site.mail.sign_ins[-1], site.mail.encrypted) == ("user", False)


def test_lookups_settle_a_lost_answer_a_lost_request_and_a_timeout(site):
    before = site.provider.asked()
    site.provider.fail("payment", DROP)
    site.provider.fail("reservation", LOSE)
    site.provider.gate("reservation", after=True)

    assert ordered(site, "lost")["state"] == "succeeded"

    asked = site.provider.asked() - before
    assert (asked["payment"], asked["reservation"]) == (1, 2)


def test_only_a_provider_that_honours_keys_is_sent_to_again_when_its_lookup_fails(site):
    before = site.provider.asked()
    for stage in ("payment", "reservation"):
        site.provider.fail(stage, DROP)
        site.provider.fail(f"{stage}?", 500)

    assert ordered(site, "unanswered")["state"] == "succeeded"

    asked = site.provider.asked() - before
    assert (asked["payment"], asked["reservation"]) == (2, 1)


def test_a_lookup_that_answers_402_means_declined(site):
    site.provider.fail("payment", LOSE)
    site.provider.fail("payment?", 402)
    assert ordered(site, "declined")["ledger"][0]["state"] == "refused"


def test_a_refund_posts_the_first_body_and_the_id(site):
    paid = ordered(site, "refunded")["result"]["payment"]
    admin = Visitor(site.port)
    sign_in(admin, "me")

    submit(
        admin, link(admin, entry_page(admin, "payment", "refunded"), "Refund it"), reason="Asked"
    )

    until(lambda: read(site, "/api/ledger?state=reversed")["items"], "the refund")
    undo = site.provider.effects[-1]
    has(undo, action="payment/undo", subject="refunded", undoes=paid)
    has(undo["request"], amount=8420, currency="usd")
    assert undo["key"] not in [None, *site.provider.keys("payment")]


def test_a_provider_that_has_moved_keeps_its_identity(site):
    ordered(site, "moved")
    with Provider() as moved:
        site.processes.run(
            *("reconcile", "--action", "payment"),
            CHECKPOINTS_PAYMENT_URL=f"{moved.url}/payment",
            CHECKPOINTS_PAYMENT_IDENTITY=site.provider.url.removeprefix("http://"),
        )
    assert moved.asked()["payment?"]


def test_the_installed_program_finds_the_deployment_clean(site):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["optional-dependencies"].keys() >= {"llm", "stripe", "testing"}
    module, _, main = project["scripts"]["checkpoints"].partition(":")
    checked = python(
        site.processes,
        f"import sys, {module}; sys.exit({module}.{main}())",
        *("check", "--deploy", "--fail-level", "WARNING"),
        PYTHONPATH=str(ROOT),  # It must find the settings module in the current folder by itself.
    )
    assert checked.returncode == 0, checked.stderr


def test_the_demo_keeps_to_its_own_folder_and_a_refusal_is_one_line(site):
    ignored = {"DATABASE_URL": "nonsense", "DJANGO_SETTINGS_MODULE": "absent"}
    refused = site.processes.run("backup", "nowhere/copy", "--demo", **ignored)
    assert (refused.returncode != 0, refused.stdout) == (True, "")
    assert (len(refused.stderr.splitlines()), "nowhere/copy" in refused.stderr) == (1, True)
    assert (site.folder / "home/demo").is_dir()


def test_serve_with_no_workers_is_on_loopback_under_the_sites_own_settings(processes):
    port = free_port()
    host = processes.spawn("serve", "--workers", 0, "--port", port)

    def health():
        server = http.client.HTTPConnection("127.0.0.1", port, 60)
        with suppress(ConnectionError), closing(server):
            server.request("GET", "/health")
            return json.load(server.getresponse())

    has(until(health, host.log.read_text, 60), database=True, workers=False)
    host.terminate()
    assert host.wait(30) == 0


def test_work_pays_through_stripe_and_mails_over_tls(processes, command, show, api, file, tmp_path):
    batch = command("start", "enrichment", "--file", file)
    with StripeStandIn() as stripe, MailServer(smtps=tls(tmp_path)) as mail:
        host = processes.spawn(
            *("work", "--queue", "default", "--queue", "research", "--workers", "1"),
            CHECKPOINTS_NO_PREPARE="1",
            CHECKPOINTS_PAYMENT_URL=stripe.url,
            CHECKPOINTS_PAYMENT_TOKEN=SECRET_KEY,
            CHECKPOINTS_NOTIFICATION_URL=f"smtps://{mail.address}",
            CHECKPOINTS_NOTIFICATION_FROM="shop@example.com",
            SSL_CERT_FILE=str(tmp_path / "authority.pem"),
        )
        given = json.dumps({**ORDER, "payment_method": "pm_good", "customer": "cus_1"})
        waited = processes.run("start", "fulfillment", "--input", "-", "--wait", stdin=given)

    assert (waited.returncode, bool(waited.stderr)) == (0, True)
    assert show(waited.stdout.strip())["result"]["payment"] == "pi_1"
    assert (stripe.charges, mail.encrypted) == ([("pi_1", 8420, "usd")], True)
    intent = stripe.intents["pi_1"]
    assert (intent["customer"], intent["metadata"]["checkpoints_subject"]) == ("cus_1", "1042")
    assert intent["metadata"]["checkpoints_key"]
    for queue in ("default", "research"):
        line = f'checkpoints_workers{{queue="{queue}"}} 1'
        until(lambda line=line: line in api.get("/metrics").text, line)
    host.send_signal(signal.SIGTERM)
    assert (host.wait(30), show(batch)["state"]) == (0, "queued")
