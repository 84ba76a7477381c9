"""Which of a step's lines are kept, and that keeping them leaves a project's logging alone."""

import gc
import io
import logging
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from runs.logs import get_logger
from tests.support.step_logs import lines_of, log

pytestmark = pytest.mark.usefixtures("database")


@pytest.mark.parametrize(("lines", "width"), [(100, 1), (200, 1), (201, 1), (5000, 1), (50, 3000)])
def test_a_flood_keeps_its_ends_and_counts_the_rest(lines, width, monkeypatch):
    monkeypatch.setattr(log, "propagate", False)
    said = [f"{number} " + "x" * width for number in range(lines)]

    kept = lines_of(lambda: [log.info(each) for each in said] and None)

    end = 100 if width == 1 else 3
    assert kept == (said if lines <= 2 * end else [*said[:end], lines - 2 * end, *said[-end:]])


@pytest.mark.both_databases
def test_no_line_fails_its_step_or_keeps_a_secret(monkeypatch):
    monkeypatch.setattr(log, "propagate", False)
    monkeypatch.setenv("SHOP_TOKEN", secret := "first-half\nsecond-half")

    class Unprintable:
        def __str__(self):
            raise RuntimeError("no text")

    def awkward():
        log.info("nul \0 and \ud800")
        log.info("%d", "not a number")
        log.info(Unprintable())
        log.info("%s", basket := ["lamp"])
        basket.clear()
        get_logger("runs.ours").info("the engine's")
        try:
            raise ValueError(f"https://shop:hunter2@example.com refused {secret}")
        except ValueError:
            log.exception("caught")
        for padding in (3000, 100_000):  # the cut falls where the secret was
            log.info("x " * 995 + secret + " y" * padding)

    odd, mismatched, unprintable, basket, caught, *long = lines_of(awkward)

    assert (odd, basket) == (r"nul \x00 and \ud800", "['lamp']")
    assert "test_log_capture.py" in mismatched
    assert unprintable.endswith("is faulty: no text")
    assert caught.startswith("caught\nTraceback")
    assert caught.endswith("https://[redacted]@example.com refused [redacted]")
    assert [(len(each), "first" in each) for each in long] == [(4003, False)] * 2


def test_a_projects_filters_decide_what_is_kept(monkeypatch):
    def scrub(record):
        record.msg = record.msg.replace("Ada", "a customer")
        return True

    handler = logging.StreamHandler(printed := io.StringIO())
    handler.addFilter(scrub)
    monkeypatch.setattr(log, "handlers", [handler])
    monkeypatch.setattr(log, "filters", [lambda record: record.msg != "private"])

    kept = lines_of(lambda: log.info("private") or log.debug("detail") or log.info("Ada paid"))

    assert (kept, printed.getvalue()) == (["a customer paid"], "a customer paid\n")


def test_a_handler_that_looks_for_its_caller_finds_the_steps_code(monkeypatch):
    """Loguru's and the like skip the frames that are in `logging`."""

    class Intercept(logging.Handler):
        def emit(self, record):
            frame = sys._getframe(1)
            while frame.f_code.co_filename == logging.__file__:
                frame = frame.f_back
            callers.append(frame.f_code.co_name)

    def quote_tax():
        log.info("asking")

    callers = []
    monkeypatch.setattr(log, "handlers", [Intercept()])
    assert (lines_of(quote_tax), callers) == (["asking"], ["quote_tax"])


def test_a_thread_that_outlives_its_step_has_no_more_lines_formatted(monkeypatch):
    class Costly:
        def __str__(self):
            formatted.append(self)
            return "costly"

    formatted = []
    monkeypatch.setattr(log, "handlers", [logging.NullHandler()])
    monkeypatch.setattr(log, "propagate", False)
    with ThreadPoolExecutor(1) as kept:
        assert lines_of(lambda: kept.submit(log.info, "%s", Costly()).result()) == ["costly"]
        gc.collect()
        kept.submit(log.info, "%s", Costly()).result()
    assert len(formatted) == 1


CONFIGURES_LOGGING = """
import logging, logging.config, sys
from runs.engine import step_logs

logging.root.handlers.clear()
logging.root.setLevel(logging.WARNING)
step_logs.install()
with (kept := step_logs.StepLog()):
    logging.getLogger("shop").warning("last resort")
    logging.basicConfig(format="basic: %(message)s")
    logging.getLogger("shop").warning("configured")
    logging.config.dictConfig(
        {"version": 1, "root": {"handlers": []}, "loggers": {"shop": {"propagate": False}}}
    )
    logging.getLogger("shop").warning("apart")
print([line.text for line in step_logs.read(kept.to_json())])
"""


def test_capture_neither_changes_nor_minds_how_logging_is_configured():
    program = f"import django; django.setup()\n{CONFIGURES_LOGGING}"
    env = os.environ | {"DJANGO_SETTINGS_MODULE": "tests.settings"}
    done = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)

    assert done.stderr == "last resort\nbasic: configured\napart\n"
    assert done.stdout == "['last resort', 'configured', 'apart']\n"
