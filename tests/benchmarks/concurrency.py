"""One shard through a model that answers in 100 ms, eight records at a time against one."""

from django.conf import settings

from runs.engine import start
from tests.benchmarks.measuring import ROUNDS, finished, report, workers
from tests.support.model import Model, calls

RECORDS = 96


def shard(concurrency):
    path = settings.CHECKPOINTS_HOME / "records.csv"
    path.write_text("country\n" + "France\n" * RECORDS)
    given = {"instructions": "Name its language.", "fields": {"language": "text"}}
    run = finished(start("enrichment", input={**given, "concurrency": concurrency}, file=path))
    return RECORDS / (run.changed_at - run.created_at).total_seconds()


def main():
    model = Model(lambda request: calls("final_result", language="French"), seconds=0.1)
    with model, workers("batch", **model.env):
        shard(8)
        rounds = [(shard(8), shard(1)) for _ in range(ROUNDS)]
    report("Concurrency 8 against 1", rounds, "records/s", at_least=5)
