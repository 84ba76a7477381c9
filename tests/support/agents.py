"""Agents for the tests that use real workers. Each leaves its trace outside the database."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from django.db import connection

from ledger.actions import action
from runs.engine import Upload, agent
from runs.llm import durable

PYTHON = [sys.executable, "-c"]


def visit(url):
    with build_opener(ProxyHandler({})).open(url) as answer:
        return answer.read().decode()


@agent("visits", retries=1)
def visits(run, urls: list[str], timeout: float | None = None, fallback: bool = False):
    options = {"timeout": timeout, "fallback": (lambda error: str(error)) if fallback else None}
    return [run.step(f"visit {at}", visit, url, **options) for at, url in enumerate(urls)]


@agent("busy")
def busy(run, url: str, seconds: int):
    def hold_the_interpreter():
        visit(url)
        ctypes.PyDLL(None).sleep(seconds)  # keeps the GIL, so no thread of this process runs

    run.step("hold", hold_the_interpreter)


@agent("hangs-between-steps")
def hangs_between_steps(run):
    run.step("first", int)
    time.sleep(600)


@agent("kills-its-worker")
def kills_its_worker(run, url: str):
    run.step("fatal", lambda: (visit(url), os.kill(os.getpid(), signal.SIGKILL)))


@agent("numbers", queue="batch", retries=0)
def numbers(
    run,
    log: str,
    count: int,
    die_once_at: tuple[int, ...] = (),
    poison: int = 0,
    hang_at: int = 0,
    concurrency: int = 1,
):
    def work(number):
        with open(log, "a") as file:
            print(number, file=file)
        marker = Path(f"{log}.{number}")
        if number == poison or (number in die_once_at and not marker.exists()):
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        if number == hang_at:
            time.sleep(600)
        return {"number": number}

    timeout = 0.5 if hang_at else None
    source = range(1, count + 1)
    return run.shards("numbers", source, work, concurrency=concurrency, timeout=timeout).done


@agent("freezes-in-a-commit")
def freezes_in_a_commit(run, marker: str):
    def freeze_after_a_write(execute, statement, *rest):
        result = execute(statement, *rest)
        if (
            "INSERT INTO runs_shardoutput" in statement.replace('"', "")
            and not Path(marker).exists()
        ):
            Path(marker).touch()
            os.kill(os.getpid(), signal.SIGSTOP)
        return result

    with connection.execute_wrapper(freeze_after_a_write):
        run.shards("one", [1], lambda number: {})


def hang(*_, **__):
    time.sleep(600)


# The timeout also covers the commit before the send, so it must outlast a slow disk.
hung_lookup = action("hung-lookup", dedupes_for=3600, timeout=1, retries=0)(hang)
hung_lookup.lookup(hang)
hung_send = action("hung-send", settles_after=0.5, timeout=1, retries=0)(hang)
hung_send.lookup(lambda call: None)


@agent("always-overruns", retries=0)
def always_overruns(run, where: str):
    if where == "fallback":
        run.step("step", hang, timeout=0.05, fallback=hang)
    else:
        run.effect(hung_lookup if where == "lookup" else hung_send, "1")


@agent("starts-a-program", retries=0)
def starts_a_program(run, url: str):
    script = f"import urllib.request; urllib.request.urlopen({url!r})"
    run.step("program", lambda: subprocess.call(["sh", "-c", '"$@"; true', "-", *PYTHON, script]))


@agent("fussy", queue="batch", retries=0)
def fussy(run, file: Upload):
    return run.shards("all", file, lambda row: {**row, "double": int(row["n"]) * 2}).done


@agent("assistant")
def assistant(run, site: str):
    from pydantic_ai import Agent

    def look_up(page: str) -> str:
        return visit(f"{site}/pages/{page}")

    return durable(run, Agent(tools=[look_up])).run_sync("Read on.").output


@agent("needs-a-service", queue="batch", retries=0)
def needs_a_service(run, outage: str):
    def work(number):
        if number > 1240 and Path(outage).exists():
            raise TimeoutError("the address service timed out")
        return {"number": number}

    return run.shards("all", range(3000), work).done
