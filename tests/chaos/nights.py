"""A night over the shop's own table, in ranges and bulk calls. It counts what it saves."""

import time
from pathlib import Path

from django.db import connection, models
from django.db.models import F

from runs.engine import agent

AGENT, WORKERS, SHARD, PER_CALL, CALL_SECONDS = "reprice", 4, 100, 25, 0.25
ROWS = 4000
# In the record of calls, in place of a count: the attempt lived to leave the batch.
LEFT = "left"


class Product(models.Model):
    night = models.IntegerField(db_index=True)
    saves = models.IntegerField(default=0)
    saved_by = models.TextField(default="")

    class Meta:
        app_label = "shop"

    def __str__(self):
        return str(self.pk)


def create_table():
    with connection.schema_editor() as editor:
        editor.create_model(Product)


def add_rows(night):
    if not Product.objects.filter(night=night).exists():
        Product.objects.bulk_create(Product(night=night) for _ in range(ROWS))


def name_of_attempt(run_id, number):
    return f"{run_id}/{number}"


@agent(AGENT, queue="batch", title="Night {night}")
def reprice(run, night: int, calls: str):
    """Each call is written down in the file `calls`, which no rollback can reach."""
    attempt = name_of_attempt(run._attempt.claim.run_id, run._attempt.claim.attempt)

    def write_down(what):
        with Path(calls).open("a") as log:
            log.write(f"{attempt} {what}\n")

    def work(products):
        write_down(len(products))
        time.sleep(CALL_SECONDS * len(products) / PER_CALL)
        return [{"id": product.pk} for product in products]

    def save(pairs):
        rows = Product.objects.filter(pk__in=[output["id"] for _, output in pairs])
        rows.update(saves=F("saves") + 1, saved_by=attempt)

    options = {"size": SHARD, "workers": WORKERS, "per_call": PER_CALL, "save": save}
    try:
        return run.shards("products", Product.objects.filter(night=night), work, **options).done
    finally:
        write_down(LEFT)
