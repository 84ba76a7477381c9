"""Runs that wait, a night in ranges and a mended run, as stored by each release since 0.2.0.

The agents' steps must keep their names.
"""

from django.db import connection

from runs.engine import Fatal, agent, send_signal, start
from runs.engine.executor import execute
from runs.engine.watch import Watch
from runs.operations import control
from runs.operations.mend import mend
from tests.support.inline import claim, drain

calls = []


def called(what):
    calls.append(what)
    return what


def count(number):
    return {"number": called(number)}


@agent("stored-sleep")
def sleeps(run):
    first = run.step("first", called, "before the sleep")
    run.sleep("rest", 3)
    return first


@agent("stored-signals", one_at_a_time="{customer}")
def hears(run, customer: str):
    return [run.wait("packed"), run.wait("shipped"), run.wait("paid")]


@agent("stored-question")
def asks(run, number: int):
    return [number, run.ask("approval", "Send it?", details={"number": number}).approved]


@agent("stored-children")
def has_children(run):
    inputs = [{"number": number} for number in range(3)]
    return [end.result for end in run.children("all", "stored-question", inputs, concurrency=2)]


@agent("stored-mending")
def delivers(run, town: str):
    found = run.step("find", called, town)
    if found != "Bath":
        raise Fatal(f"There is no {found}.")
    return [found, run.wait("shipped")]


@agent("stored-ranges", queue="batch")
def counts(run):
    return run.shards("numbers", list(range(12)), count, size=2, workers=3).done


def fill():
    first, _ = (
        start("stored-signals", key=key, input={"customer": "7"}) for key in ("first", "second")
    )
    send_signal(first, "packed", "read"), send_signal(first, "paid", "early")
    start("stored-children", key="children")
    mistyped = start("stored-mending", key="mended", input={"town": "Baht"})
    drain()
    mend(mistyped.pk, "ada", input={"town": "Bath"}, from_step="find")
    start("stored-sleep", key="sleeping")
    drain()
    night = start("stored-ranges", key="ranges")
    for _ in ("the cut", "one range"):
        execute(claim("batch"), Watch())
    control.pause(night.pk, "ada")
    connection.close()
