import shlex
from types import SimpleNamespace

from django.core.management import call_command

from runs.engine import start
from tests.docs.examples import commands, how_to
from tests.support.inline import finish


def test_the_address_is_corrected_and_the_parcel_is_weighed_again(database):
    def buy(address, grams, key):
        asked.append((address, grams))
        return {"id": "lb_1"} if grams and "Mill" in address else {"problem": "it is wrong"}

    asked, weights = [], [900, 0]
    scales = SimpleNamespace(read=lambda parcel: weights.pop())
    how_to("mend", carrier=SimpleNamespace(buy=buy), scales=scales)
    run = finish(start("send-parcel", key="77", input={"parcel": "77", "address": "12 Mil Lane"}))
    for line in commands("mend"):
        call_command(*shlex.split(line))
        run = finish(run)

    assert run.result == "lb_1"
    assert asked == [("12 Mil Lane", 0), ("12 Mill Lane", 0), ("12 Mill Lane", 900)]
