"""The agent of the stored databases. Its steps must keep their names."""

from decimal import Decimal

from runs.engine import agent

calls = []


def price(number):
    calls.append(number)
    return Decimal(number) / 4


@agent("stored-steps")
def stored_steps(run):
    first = run.step("first", price, 1)
    run.note("Half way")
    run.halt("approval", "it needs a look")
    return first + run.step("second", price, 2)
