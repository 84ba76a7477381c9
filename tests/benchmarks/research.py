"""Research over ten hosts that take 300 ms a page, against the same sources one at a time."""

from runs.engine import start
from tests.benchmarks.measuring import ROUNDS, report, scaled, took, workers
from tests.support.hosts import Hosts

HOSTS, SOURCES, DELAY = 10, scaled(100), 0.3


def seconds_over(hosts):
    sources = [hosts[n * len(hosts) // SOURCES].page(n) for n in range(SOURCES)]
    run = start("research", input={"question": "What outlives a crash?", "sources": sources})
    seconds = took(run)
    assert f"Read {SOURCES} of {SOURCES}." in run.result["report"]
    return seconds


def main():
    """One host's sources are read one at a time. That is nearly all waiting, so once is enough."""
    with Hosts(HOSTS, DELAY) as hosts, workers("research", CHECKPOINTS_FETCH_ALLOW=hosts.network):
        one_at_a_time = seconds_over(hosts[:1])
        rounds = [(one_at_a_time, seconds_over(hosts)) for _ in range(ROUNDS)]
    report(f"{SOURCES} sources one at a time, against on {HOSTS} hosts", rounds, "s", at_least=6)
