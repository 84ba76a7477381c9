"""Orders a second, with a delay between the `work` hosts and the pooler."""

import time
from statistics import median

import psycopg
from django.db import transaction

from tests.chaos.work import start_order
from tests.support.inline import STAGES

MILLISECONDS, ROUNDS, WARMING_ORDERS = (0, 2, 10), 3, 200


def check(site, options):
    site.start_workers(delayed=site.workers)
    for _ in site.webs:
        site.shop.place(site.shop.orders)
        site.shop.orders += 1
    site.catch_up()
    _rate(site, min(WARMING_ORDERS, options.orders))
    rates, trips = {delay: [] for delay in MILLISECONDS}, {}
    for delay in MILLISECONDS * ROUNDS:
        site.databases.delay(delay)
        trips[delay] = _round_trip(site.databases.url(delayed=True))
        rates[delay].append(_rate(site, options.orders))
    for delay, each in rates.items():
        print(
            f"At {delay} ms: {median(each):.0f} orders a second ({min(each):.0f} to "
            f"{max(each):.0f}). An idle round trip took {trips[delay] * 1000:.1f} ms."
        )
    return site.findings()


def _rate(site, orders):
    """They are queued in one commit, and timed from the providers' first effect to their last."""
    shop, times, effects = site.shop, site.provider.times, site.provider.effects
    times.clear()
    with transaction.atomic():
        for number in range(shop.orders, shop.orders + orders):
            shop.run_ids[number] = str(start_order(number).pk)
    shop.orders += orders
    site.wait(lambda: len(effects) >= shop.orders * len(STAGES), "the effects")
    site.catch_up()
    return orders / (times[-1] - times[0])


def _round_trip(url):
    def timed():
        began = time.monotonic()
        session.execute("SELECT 1", prepare=False)
        return time.monotonic() - began

    with psycopg.connect(url, autocommit=True) as session:
        return median(timed() for _ in range(30))
