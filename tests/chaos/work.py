"""The runs that are started. Each start is safe to repeat, since it may be cut off too."""

import random
from functools import partial
from itertools import cycle
from typing import NamedTuple

from django.conf import settings
from django.db.models import Q

from runs.engine import start
from runs.models import Run
from tests.chaos import billing, nights
from tests.chaos.agents import HARMS
from tests.chaos.providers import FIRST_CHECKOUT, ORDERS_A_TWIN
from tests.support.inline import order

RECORDS, SOURCES, SPARE_CHECKOUTS = 20_000, 12, 10
ORDERS_A_NIGHT, ORDERS_A_RESEARCH, ORDERS_A_BAD_NEIGHBOUR = 1000, 50, 250
ORDERS_A_CHECKOUT, ORDERS_A_BILLING, ORDERS_A_TABLE_NIGHT = 5, 50, 200
CHECKOUT, PATIENCE_SECONDS, REST_SECONDS = "shop-checkout", 1.5, 2
# The decimal places of each currency.
DIGITS = {"usd": 2, "jpy": 0, "kwd": 3}
BOUND_TO_FAIL = Q(agent="bad-neighbour") & ~Q(title__endswith="leak")


def whole_runs():
    """A range is part of its run, and no person sees it."""
    return Run.objects.filter(range_of=None)


def ranges_at_work():
    return Run.objects.filter(range_of__isnull=False, state="running", records_done__gt=0)


def price_of(number):
    """No two are alike, so one order's money can't stand in for another's."""
    number = int(number)
    currency = list(DIGITS)[number % len(DIGITS)] if number < FIRST_CHECKOUT else "usd"
    return {"amount": 1000 + number, "currency": currency}


def start_order(number, key=None):
    return order(key or str(number), order_id=str(number), **price_of(number))


def start_bad_neighbour(harm, key=None):
    return start("bad-neighbour", key=key, input={"harm": harm})


class Plan(NamedTuple):
    """When a checkout's answers and signals come, and whether one of the answers declines it."""

    answers: str
    signals: str
    disputed: bool


def plan_of(order):
    chance, moments = random.Random(order), ["at parking", "once parked", "at the timeout"]
    return Plan(
        chance.choices(moments, [2, 1, 1])[0],
        chance.choices([*moments, "early"], [2, 1, 3, 1])[0],
        chance.random() < 0.2,
    )


def start_checkout(number):
    """Only a wait that is to race its timeout has one, so a lost wake-up leaves the rest stuck."""
    order_id = str(FIRST_CHECKOUT + number)
    plan, racing = plan_of(order_id), {"at the timeout": PATIENCE_SECONDS}
    given = {"order_id": order_id, "amount": price_of(order_id)["amount"], "rest": REST_SECONDS}
    given |= {"answer_within": racing.get(plan.answers), "news_within": racing.get(plan.signals)}
    return start(CHECKOUT, key=order_id, input=given)


def start_billing(number):
    """Neighbouring billings share customers, so their children take turns."""
    customers = [f"customer {number // 100 + each // 2}" for each in range(billing.CHILDREN)]
    given = {"month": str(number), "customers": customers, "patient": number % 150 != 100}
    return start("billing", key=str(number), input=given)


def table_nights(orders):
    return range(0, orders, ORDERS_A_TABLE_NIGHT)


def start_table_night(number):
    nights.add_rows(number)
    calls = settings.CHECKPOINTS_HOME / f"calls-{number}"
    return start(nights.AGENT, key=str(number), input={"night": number, "calls": str(calls)})


def mixed_work(orders, thin, provider):
    file, harms = settings.CHECKPOINTS_HOME / "night.csv", cycle(HARMS)
    file.write_text("id,email\n" + "".join(f"{n},a{n}@example.com\n" for n in range(RECORDS)))
    for number in range(orders):
        if number % thin == 0 and number // thin < orders // thin:
            yield from _beside_an_order(number // thin, file, harms, provider)
        yield partial(start_order, number)
        if number % ORDERS_A_TWIN == 0:
            yield partial(start_order, number, f"{number} again")


def spare_work(number):
    """More for a fault to strike. `number` is above that of any other work."""
    yield partial(start_table_night, number)
    for each in range(SPARE_CHECKOUTS):
        yield partial(start_checkout, number * SPARE_CHECKOUTS + each)


def _beside_an_order(number, file, harms, provider):
    if number % ORDERS_A_NIGHT == 0:
        yield partial(start, "enrichment", key=str(number), file=file)
    if number % ORDERS_A_TABLE_NIGHT == 0:
        yield partial(start_table_night, number)
    if number % ORDERS_A_RESEARCH == 0:
        sources = [provider.page(f"{number}-{page}") for page in range(SOURCES)]
        given = {"question": "A crash?", "sources": sources}
        yield partial(start, "research", key=str(number), input=given)
    if number % ORDERS_A_BAD_NEIGHBOUR == ORDERS_A_BAD_NEIGHBOUR // 2:
        yield partial(start_bad_neighbour, next(harms), str(number))
    if number % ORDERS_A_CHECKOUT == 0:
        yield partial(start_checkout, number // ORDERS_A_CHECKOUT)
    if number % ORDERS_A_BILLING == 0:
        yield partial(start_billing, number)
