"""The runs that are started. Each start is safe to repeat, since it may be cut off too."""

from functools import partial
from itertools import cycle

from django.conf import settings
from django.db.models import Q

from runs.engine import start
from tests.chaos.agents import HARMS
from tests.support.inline import order

RECORDS, SOURCES = 20_000, 12
ORDERS_A_NIGHT, ORDERS_A_RESEARCH, ORDERS_A_BAD_NEIGHBOUR = 1000, 50, 250
BOUND_TO_FAIL = Q(agent="bad-neighbour") & ~Q(title__endswith="leak")


def amount_of(number):
    """No two are alike, so one order's money can't stand in for another's."""
    return 1000 + int(number)


def start_order(number, key=None):
    return order(key or str(number), order_id=str(number), amount=amount_of(number))


def start_bad_neighbour(harm, key=None):
    return start("bad-neighbour", key=key, input={"harm": harm})


def mixed_work(orders, provider):
    file, harms = settings.CHECKPOINTS_HOME / "night.csv", cycle(HARMS)
    file.write_text("id,email\n" + "".join(f"{n},a{n}@example.com\n" for n in range(RECORDS)))
    for number in range(orders):
        if number % ORDERS_A_NIGHT == 0:
            yield partial(start, "enrichment", key=str(number), file=file)
        if number % ORDERS_A_RESEARCH == 0:
            sources = [provider.page(f"{number}-{page}") for page in range(SOURCES)]
            given = {"question": "A crash?", "sources": sources}
            yield partial(start, "research", key=str(number), input=given)
        if number % ORDERS_A_BAD_NEIGHBOUR == ORDERS_A_BAD_NEIGHBOUR // 2:
            yield partial(start_bad_neighbour, next(harms), str(number))
        yield partial(start_order, number)
        if number % 20 == 0:  # a second run for the same order
            yield partial(start_order, number, f"{number} again")
