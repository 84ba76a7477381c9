"""Children of one step each, from the parent's start to its end, against DBOS's queue."""

from runs.engine import start
from tests.benchmarks.measuring import ROUNDS, host, peer, report, scaled, took

FEW, MANY = scaled(500), scaled(5000)


def ours():
    with host(["work"], ["default"]):
        return [took(start("parent", input={"count": count})) for count in (10, FEW, MANY)][1:]


def main():
    """DBOS is measured once, since it takes as long as all of our rounds."""
    rounds = [ours() for _ in range(ROUNDS)]
    theirs = peer("dbos_children", "parent", MANY)
    report(
        f"{MANY:,} children against DBOS", [(many, theirs) for _, many in rounds], "s", at_most=1
    )
    each = [(many / MANY * 1000, few / FEW * 1000) for few, many in rounds]
    report(f"Each of {MANY:,} against each of {FEW:,}", each, "ms", at_most=1.2)
