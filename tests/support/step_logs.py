"""Reads back what steps have logged."""

import logging

from runs.engine import step_logs
from runs.models import Checkpoint, Try
from tests.support.inline import ran

log = logging.getLogger("shop.steps")
log.setLevel(logging.INFO)


def texts(row):
    return [getattr(each, "text", each) for each in step_logs.read(row.log_json)]


def saved(run):
    rows = Checkpoint.objects.filter(step__run=run).order_by("number")
    return {step.name: [texts(row) for row in rows.filter(step=step)] for step in run.steps.all()}


def tried(run):
    rows = Try.objects.filter(step__run=run).order_by("step", "number")
    return [(row.outcome, row.error, texts(row)) for row in rows]


def lines_of(function):
    run = ran(lambda run: run.step("only", function))
    assert run.state == "succeeded", run.error
    return saved(run)["only"][0]
