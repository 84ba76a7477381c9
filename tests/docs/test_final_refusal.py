from types import SimpleNamespace

from runs.engine import start
from runs.operations.mend import mend
from tests.docs.examples import how_to
from tests.support.inline import finish


def test_a_closed_account_is_tried_once_and_another_is_paid(database):
    def transfer(account, key):
        asked.append(account)
        return {"status": "account_closed" if account == "old" else "paid", "id": "tr_1"}

    asked = []
    how_to("final-refusal", bank=SimpleNamespace(transfer=transfer))
    for _ in range(2):
        run = finish(start("pay-seller", input={"sale": "7", "account": "old"}))
        assert run.reason == "refused_for_good"

    assert finish(mend(run.pk, "admin", input={"account": "new"})).result == "tr_1"
    assert asked == ["old", "new"]
