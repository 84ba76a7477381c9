"""An hour of steady work under one `serve`: does what it holds grow?"""

import json
import subprocess
import sys
import time
from statistics import median

import urllib3

from runs.engine import send_signal, start
from runs.engine.agents import all_queues
from runs.models import Run
from tests.benchmarks import footprint
from tests.benchmarks.backlog import PIPES
from tests.benchmarks.measuring import host, report, report_figure, scaled
from tests.benchmarks.night import customers
from tests.benchmarks.peers import ORDER, STAGES
from tests.support.postgres import free_port
from tests.support.routes import as_a
from tests.support.waiting import until

SECONDS, ORDERS_A_SECOND = scaled(3600), 3
PAGES = ["/", "/runs/", "/ledger/", "/ledger/statement/", "/nights/"]
HELD = {"memory": "MB", "descriptors": "open", "connections": "open"}


def work_for_a_second(second, get):
    for number in range(ORDERS_A_SECOND):
        order = start("fulfillment", input={**ORDER, "order_id": f"{second}-{number}"})
    if second % 3 == 0:
        get([*PAGES, order.get_absolute_url()][second // 3 % (len(PAGES) + 1)])
    if second % 10 == 0:
        for run in Run.objects.filter(agent="hears", state="waiting"):
            send_signal(run, "go")
        start("hears"), start("parent", input={"count": 3})
    if second % 60 == 0:
        start("enrichment", file=customers(1000, second), input={"workers": 2})


def soak(server, get):
    samples, seen, began = [], set(), time.monotonic()
    for second in range(SECONDS):
        time.sleep(max(began + second - time.monotonic(), 0))
        work_for_a_second(second, get)
        if second % max(SECONDS // 120, 1) == 0:
            held = footprint.megabytes(server.pid), footprint.descriptors(server.pid)
            samples.append((*held, footprint.connections()))
            seen |= (members := footprint.of_each(server.pid, str).keys())
    unfinished = Run.objects.exclude(state="succeeded").exclude(agent="hears", state="waiting")
    until(lambda: not unfinished.exists(), server.log.read_text)
    return samples, len(seen - members)


def main():
    port, orders = free_port(), SECONDS * ORDERS_A_SECOND
    cookies = "; ".join(f"{name}={each.value}" for name, each in as_a("admin").cookies.items())

    def get(path):
        url = f"http://127.0.0.1:{port}{path}"
        answer = urllib3.request(
            "GET", url, headers={"Cookie": cookies}, redirect=False, timeout=60
        )
        assert answer.status == 200, (path, answer.status)

    command = [sys.executable, "-m", "tests.benchmarks.provider", "0.3", "0"]
    with subprocess.Popen(command, **PIPES) as provider:
        url = f"http://127.0.0.1:{int(provider.stdout.readline())}"
        env = {f"CHECKPOINTS_{stage.upper()}_URL": f"{url}/{stage}" for stage in STAGES}
        env["CHECKPOINTS_AGENTS"] = "tests.benchmarks.soak_agents"
        with host(["serve", "--port", port], all_queues(), **env) as server:
            samples, replaced = soak(server, get)
        done = [tuple(each[:2]) for each in json.loads(provider.communicate()[0])]
    assert len(done) == len(set(done)) == orders * len(STAGES), "An effect was lost, or doubled"
    sixth = len(samples) // 6
    for (what, unit), values in zip(HELD.items(), zip(*samples, strict=True), strict=True):
        parts = [median(values[at * sixth : (at + 1) * sixth]) for at in range(6)]
        each = ", ".join(f"{part:.0f}" for part in parts)
        report(
            f"Its {what} by sixths ({each}), the last against the second",
            [(parts[5], parts[1])],
            unit,
            at_most=1.1,
        )
    report_figure("Replaced meanwhile, which could hide a leak", replaced, "processes")
    kept = Run.objects.filter(agent="fulfillment").count()
    report_figure(f"Of {orders:,} orders, not yet pruned", kept, "runs")
