"""A night over the shop's own table, in ranges and bulk calls. It counts what it saves."""

import time
from pathlib import Path

from django.db import connection, models
from django.db.models import F

from runs.engine import agent

AGENT, WORKERS, SHARD, PER_CALL, CALL_SECONDS = "reprice", 4, 100, 25, 0.25
ROWS = 4000


class Product(models.Model):
    night = models.IntegerField(db_index=True)
    saves = models.IntegerField(default=0)

    class Meta:
        app_label = "shop"

    def __str__(self):
        return str(self.pk)


def create_table(nights):
    with connection.schema_editor() as editor:
        editor.create_model(Product)
    for night in nights:
        Product.objects.bulk_create(Product(night=night) for _ in range(ROWS))


@agent(AGENT, queue="batch", title="Night {night}")
def reprice(run, night: int, calls: str):
    """Each call is written down in the file `calls`, which no rollback can reach."""

    def work(products):
        with Path(calls).open("a") as log:
            log.write("".join(f"{product.pk}\n" for product in products))
        time.sleep(CALL_SECONDS * len(products) / PER_CALL)
        return [{"id": product.pk} for product in products]

    def save(pairs):
        rows = Product.objects.filter(pk__in=[output["id"] for _, output in pairs])
        rows.update(saves=F("saves") + 1)

    options = {"size": SHARD, "workers": WORKERS, "per_call": PER_CALL, "save": save}
    return run.shards("products", Product.objects.filter(night=night), work, **options).done
