from types import SimpleNamespace

from runs.engine import start
from tests.docs.examples import how_to
from tests.support.inline import finish


def test_a_lost_answer_and_a_second_run_make_one_transfer(database):
    def transfer(amount, currency, idempotency_key):
        made.append(idempotency_key)
        raise TimeoutError

    def find_transfer(idempotency_key):
        return "tr_1" if idempotency_key in made else None

    made = []
    how_to("action", bank=SimpleNamespace(transfer=transfer, find_transfer=find_transfer))
    runs = [finish(start("pay-invoice", input={"invoice": "7", "amount": 900})) for _ in range(2)]

    assert ([run.result for run in runs], len(made)) == (["tr_1", "tr_1"], 1)
