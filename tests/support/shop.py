"""A shop with tables of its own, and one agent that asks, pays, branches, waits and sleeps."""

import time

from django.db import connection, models
from django.db.models import F

from runs.agents.fulfillment.actions import order_action
from runs.engine import agent

NEWS = ("shipped", "delivered")


class Order(models.Model):
    id = models.TextField(primary_key=True)
    state = models.TextField()
    marks = models.IntegerField(default=0)
    marked_at = models.FloatField(default=0)

    class Meta:
        app_label = "shop"

    def __str__(self):
        return self.id


class Line(models.Model):
    """Of the shop's diary. Nothing in it is unique, so whatever is written twice shows."""

    about = models.TextField()
    what = models.TextField()
    at = models.FloatField(default=time.time)

    class Meta:
        app_label = "shop"

    def __str__(self):
        return self.what


def create_tables():
    with connection.schema_editor() as editor:
        editor.create_model(Order)
        editor.create_model(Line)


def drop_tables():
    with connection.schema_editor() as editor:
        editor.delete_model(Order)
        editor.delete_model(Line)


def mark(order_id, state):
    Order.objects.get_or_create(pk=order_id)
    Order.objects.filter(pk=order_id).update(
        state=state, marks=F("marks") + 1, marked_at=time.time()
    )
    return state


def write(about, what):
    Line.objects.create(about=about, what=what)


@agent("shop-checkout", title="Checkout {order_id}", threaded=True, on_end="shop-ended")
def checkout(
    run,
    order_id: str,
    amount: int,
    rest: float,
    answer_within: float | None = None,
    news_within: float | None = None,
):
    answer = run.ask("approve", f"Take order {order_id}?", timeout=answer_within)
    state, news = "declined", []
    if answer.approved:
        paid = run.effect(order_action("payment"), order_id, amount=amount, currency="usd")
        stock = run.try_effect(order_action("reservation"), order_id, items=[])
        if stock.refused:
            run.undo(paid)
            state = "refunded"
        else:
            for name in NEWS:
                news += [run.wait(name, topic="parcel", timeout=news_within, fallback=_no_news)]
            run.sleep("returns", rest)
            state = "sold"
    return {"state": run.transaction("mark", mark, order_id, state), "by": answer.by, "news": news}


def _no_news(error):
    return None


@agent("shop-ended", threaded=True)
def ended(run, run_id: str, state: str, number: int):
    run.transaction("write", write, run_id, f"end {number}: {state}")
