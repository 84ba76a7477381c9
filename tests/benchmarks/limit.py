"""Runs that are all due at once keep to one `Limit` over two hosts, as the provider counts it."""

import json
import os
import select
import subprocess
import sys
from bisect import bisect_right
from itertools import pairwise
from urllib.request import urlopen

from django.conf import settings
from django.db import transaction
from django.db.models import Sum

from ledger.actions import action
from runs.engine import Limit, agent, start
from runs.models import Run
from tests.benchmarks.backlog import GIVE_UP_SECONDS, PIPES
from tests.benchmarks.measuring import report_figure, scaled
from tests.support.processes import Processes
from tests.support.waiting import until

RUNS, LIMIT, DELAY = scaled(1000), Limit("provider", 20), 0.05


@action("text", limit=LIMIT)
def text(call, url):
    body = json.dumps({"action": "text", "subject": call.subject}).encode()
    with urlopen(url, body, call.seconds_left()) as reply:
        return json.load(reply)["id"]


def texts(run, url: str):
    run.effect(text, run.key, url=url)


# Half of the runs have a process each, and half share one.
AGENTS = {"texts-alone": False, "texts-on-threads": True}
for name, threaded in AGENTS.items():
    agent(name, threaded=threaded)(texts)


def main():
    """One round, since the busiest second is already the worst of many."""
    command = [sys.executable, "-m", "tests.benchmarks.provider", str(DELAY), str(RUNS)]
    with subprocess.Popen(command, **PIPES) as provider:
        _work_off(provider, f"http://127.0.0.1:{int(provider.stdout.readline())}/")
        record = json.loads(provider.communicate()[0].splitlines()[-1])
    assert len({subject for _, subject, _, _ in record}) == len(record) == RUNS
    times = sorted(arrived for _, _, arrived, _ in record)
    busiest = max(bisect_right(times, at + 1) - index for index, at in enumerate(times))
    report_figure(f"The busiest second of {RUNS:,} calls", busiest, "calls", bar_at_most=21)
    report_figure("On average", (RUNS - 1) / (times[-1] - times[0]), "a second", bar_at_least=18)
    report_figure("The longest gap", max(b - a for a, b in pairwise(times)), "s")
    attempts = Run.objects.aggregate(all=Sum("attempt"))["all"]
    report_figure("For each run", attempts / RUNS, "attempts", at_most=2.2)


def _work_off(provider, url):
    names = list(AGENTS)
    with transaction.atomic():
        for number in range(RUNS):
            start(names[number % len(names)], key=str(number), input={"url": url})
    with Processes(settings.CHECKPOINTS_HOME, quiet=True) as processes:
        processes.env = {**os.environ, "CHECKPOINTS_AGENTS": __name__}
        hosts = [processes.work(workers=2) for _ in range(2)]
        done = select.select([provider.stdout], [], [], GIVE_UP_SECONDS)[0]
        assert done, "".join(host.log.read_text()[-2000:] for host in hosts)
        unfinished = Run.objects.exclude(state="succeeded")
        until(lambda: not unfinished.exists(), hosts[0].log.read_text)
