import shlex
from decimal import Decimal

from runs.engine import start
from tests.docs.examples import commands, how_to
from tests.support.commands import checkpoints
from tests.support.inline import drain, finish
from tests.support.time import skip


def test_one_order_is_approved_and_another_times_out(database):
    how_to("approve", ship=lambda order_id, discount: [order_id, discount])
    first, second = (
        start("large-order", key=key, input={"order_id": key, "total": "$1,200"})
        for key in ("1042", "1043")
    )
    drain()
    command = commands("approve")[0]
    assert checkpoints(*shlex.split(command)[1:]).returncode == 0
    skip(hours=25)
    assert (finish(first).result, finish(second).result) == (
        ["1042", Decimal(5)],
        "Nobody answered",
    )
