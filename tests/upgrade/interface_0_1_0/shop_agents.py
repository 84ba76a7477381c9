"""A user's module, which only the processes that the tests start ever import."""

import logging
import threading

from django.conf import settings

from runs.engine import agent


def hang(*_):
    threading.Event().wait()


def complain():
    try:
        raise OSError("the till is jammed")
    except OSError:
        logging.getLogger("shop").exception("It could not be opened.")
    return settings.SHOP_NAME


@agent("complain")
def complaining(run):
    return run.step("open the till", complain)


@agent("hang", retries=0)
def hanging(run):
    run.note(run.step("one", hang, timeout=0.1, fallback=lambda error: type(error).__name__))
    run.shards("many", [1], hang, timeout=0.1)
