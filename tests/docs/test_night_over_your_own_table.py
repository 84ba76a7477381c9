import pytest
from django.db import connection, models
from django.test.utils import isolate_apps

from runs.engine import start
from tests.docs.examples import how_to
from tests.support.inline import finish
from tests.support.waiting import until


@pytest.fixture
def customer(database):
    with isolate_apps("runs"):

        class Customer(models.Model):
            postcode = models.TextField()
            region = models.TextField()

            class Meta:
                app_label = "runs"

    with connection.schema_editor() as editor:
        editor.create_model(Customer)
    yield Customer
    with connection.schema_editor() as editor:
        editor.delete_model(Customer)


def test_a_night_over_your_own_table(customer, tmp_path):
    calls, report = [], tmp_path / "regions.csv"

    def look_up_regions(postcodes):
        calls.append(len(postcodes))
        return [None if each == "7" else f"R{each}" for each in postcodes]

    customer.objects.bulk_create(customer(pk=n, postcode=str(n)) for n in range(1, 621))
    how_to("night-over-your-own-table", Customer=customer, look_up_regions=look_up_regions)
    run = start("regions", input={"report": str(report)})

    until(lambda: finish(run).state in ("succeeded", "failed"), "the night's end")

    assert finish(run).result == {"done": 619, "rejected": 1}
    assert (max(calls), sum(calls)) == (100, 620)
    saved = customer.objects.exclude(region="").order_by("pk")
    assert report.read_text().split() == ["id,region", *(f"{c.pk},{c.region}" for c in saved)]
