"""A night over a table whose `save` calls `bulk_update`, against the same writes in a loop."""

from django.db import connection, models

from runs.engine import agent, start
from tests.benchmarks.measuring import ROUNDS, report, scaled, seconds, took, workers

ROWS, SHARD = scaled(20_000), 500


class Listing(models.Model):
    name = models.TextField()
    price = models.IntegerField(default=0)

    class Meta:
        app_label = "shop"

    def __str__(self):
        return self.name


def work(listing):
    return {"id": listing.pk, "price": listing.price + 1}


def save(pairs):
    for listing, output in pairs:
        listing.price = output["price"]
    Listing.objects.bulk_update([listing for listing, _ in pairs], ["price"])


@agent("saves", queue="batch")
def saves(run):
    run.shards("all", Listing.objects.all(), work, size=SHARD, save=save)


def plain_loop():
    last = 0
    while page := list(Listing.objects.filter(pk__gt=last).order_by("pk")[:SHARD]):
        save([(listing, work(listing)) for listing in page])
        last = page[-1].pk


def vacuumed():
    """So that neither side reads past the rows that the other has replaced."""
    with connection.cursor() as cursor:
        cursor.execute("VACUUM ANALYZE shop_listing")


def main():
    with connection.schema_editor() as editor:
        editor.create_model(Listing)
    rounds = []
    with workers("batch", CHECKPOINTS_AGENTS=__name__):
        Listing.objects.bulk_create(Listing(name=f"Listing {number}") for number in range(ROWS))
        for _ in range(ROUNDS):
            vacuumed()
            plain = seconds(plain_loop)
            vacuumed()
            rounds.append((took(start("saves")), plain))
    assert set(Listing.objects.values_list("price", flat=True)) == {2 * ROUNDS}
    report(f"{ROWS:,} rows saved, against a plain loop", rounds, "s", at_most=1.2)
