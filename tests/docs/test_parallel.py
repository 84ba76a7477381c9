from runs.engine import start
from tests.docs.examples import how_to
from tests.support.inline import finish


def test_the_cheapest_of_the_carriers_that_answer_is_chosen(database):
    def get_quote(carrier, grams):
        return {"carrier": carrier, "price": {"ups": 3, "dhl": 2}[carrier] * grams}

    how_to("parallel", get_quote=get_quote)
    run = start("cheapest-carrier", input={"carriers": ["ups", "down", "dhl"], "grams": 100})

    assert finish(run).result == {"carrier": "dhl", "price": 200}
    assert finish(start(run.agent, input={"carriers": ["down"], "grams": 1})).state == "succeeded"
