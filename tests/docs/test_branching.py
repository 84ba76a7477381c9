import pytest
from django.db import connection, models
from django.test.utils import isolate_apps

from runs.engine import start
from runs.testing import crash_test
from tests.docs.examples import how_to
from tests.ledger.gateway import Reply
from tests.ledger.test_branching import shop  # noqa: F401
from tests.support.inline import finish

pytestmark = pytest.mark.usefixtures("database")


def test_refund(shop):  # noqa: F811
    how_to("refund", pay=shop.pay, reserve=shop.reserve)
    shop.replies["reserve"] = [Reply.OK]
    sold, refunded = (finish(start("sell", input={"order": each, "amount": 500})) for each in "12")
    assert (sold.result, refunded.result) == ("Sold", f"Refunded as {shop.bank.record[2].id}: no")
    assert shop.refunds() == shop.bank.charges()[1:]


@pytest.fixture
def accounts(database):
    with isolate_apps("runs"):

        class Account(models.Model):
            name = models.TextField()
            points = models.IntegerField(default=0)

            class Meta:
                app_label = "runs"

        with connection.schema_editor() as schema:
            schema.create_model(Account)
        yield Account
        with connection.schema_editor() as schema:
            schema.delete_model(Account)


def test_own_tables(accounts):
    how_to("own-tables", Account=accounts)
    ada, seen = accounts.objects.create(name="ada"), []

    def reset():
        ada.refresh_from_db()
        seen.append(ada.points)
        accounts.objects.update(points=0)

    assert crash_test("reward", input={"customer": "ada", "points": 7}, reset=reset) == 1
    assert (len(seen) > 4, set(seen[1:])) == (True, {7})
