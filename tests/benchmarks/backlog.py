"""Works off a backlog of whole orders, which the provider counts and times."""

import json
import os
import select
import subprocess
import sys
import time
import uuid
from collections import Counter
from contextlib import contextmanager

from django.conf import settings
from django.db import transaction

from runs.engine import start
from runs.models import Run
from tests.benchmarks import footprint
from tests.benchmarks.measuring import peer, peer_command
from tests.benchmarks.peers import ORDER, STAGES
from tests.support.processes import Processes
from tests.support.waiting import until

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
SAMPLE_SECONDS, GIVE_UP_SECONDS = 0.5, 600


def on_checkpoints(count, delay):
    return _measured(_checkpoints, count, delay)


def on_dbos(count, delay):
    return _measured(_dbos, count, delay)


@contextmanager
def _checkpoints(count, url):
    batch = uuid.uuid4().hex[:8]
    with transaction.atomic():
        runs = [
            start("fulfillment", input={**ORDER, "order_id": f"{batch}-{number}"})
            for number in range(count)
        ]
    with Processes(settings.CHECKPOINTS_HOME, quiet=True) as processes:
        urls = {f"CHECKPOINTS_{stage.upper()}_URL": f"{url}/{stage}" for stage in STAGES}
        processes.env = {**os.environ, **urls, "CHECKPOINTS_AGENTS": ""}
        host = processes.spawn("work")
        yield host
        unfinished = Run.objects.filter(pk__gte=runs[0].pk).exclude(state="succeeded")
        until(lambda: not unfinished.exists(), host.log.read_text)


@contextmanager
def _dbos(count, url):
    peer("dbos_orders", "queue", count)
    command, env = peer_command("dbos_orders", "work", count), {**os.environ, "PROVIDER_URL": url}
    with subprocess.Popen(command, env=env, start_new_session=True, **PIPES) as executor:
        try:
            yield executor
            executor.communicate(timeout=60)
            assert executor.returncode == 0
        finally:
            executor.kill()


def _measured(system, count, delay):
    """The clock runs from the first request's arrival to the last answer."""
    effects = count * len(STAGES)
    command = [sys.executable, "-m", "tests.benchmarks.provider", str(delay), str(effects)]
    with subprocess.Popen(command, **PIPES) as provider:
        with system(count, f"http://127.0.0.1:{int(provider.stdout.readline())}") as host:
            peaks = _peaks_until_done(provider, host)
        record = json.loads(provider.communicate()[0].splitlines()[-1])
    done = Counter((action, subject) for action, subject, _, _ in record)
    assert len(done) == done.total() == effects, "An effect was lost, or was sent twice"
    charged = {subject: arrived for action, subject, arrived, _ in record if action == "payment"}
    took = max(answered for *_, answered in record) - min(charged.values())
    slowest = max(answered - charged[subject] for _, subject, _, answered in record)
    return {"rate": count / took, "seconds": took, "slowest": slowest, **peaks}


def _peaks_until_done(provider, host):
    samples, done, began = [], False, time.monotonic()
    while not done:
        done = select.select([provider.stdout], [], [], SAMPLE_SECONDS)[0]
        assert host.poll() is None, "The workers have exited"
        assert time.monotonic() < began + GIVE_UP_SECONDS, "The orders were never finished"
        samples.append((footprint.megabytes(host.pid), footprint.connections()))
    megabytes, connections = map(max, zip(*samples, strict=True))
    return {"megabytes": megabytes, "connections": connections}
