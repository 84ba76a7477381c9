"""From a signal to the next step of the run that waits for it, against DBOS's `send` and `recv`."""

from runs.engine import send_signal, start
from runs.models import Run
from tests.benchmarks.agents import VALUE
from tests.benchmarks.measuring import ROUNDS, finished, host, peer, report, scaled
from tests.benchmarks.peers import delays, send_each
from tests.support.waiting import until

SIGNALS = scaled(40)


def ours():
    with host(["work"], ["default"]):
        runs = [start("hears") for _ in range(SIGNALS)]
        until(lambda: Run.objects.filter(reason="signal").count() == SIGNALS)
        sends = send_each(runs, lambda run: send_signal(run, "go", VALUE))
        return delays(sends, [finished(run).result for run in runs])


def main():
    rounds = [
        zip(ours(), peer("dbos_signals", "send", SIGNALS), strict=True) for _ in range(ROUNDS)
    ]
    from_the_call, from_the_commit = zip(*rounds, strict=True)
    report("A signal's commit to the next step, against DBOS", from_the_commit, "ms", at_most=1)
    report("The same, from the call that sends it", from_the_call, "ms")
