"""Agents that share a process, or spoil one. Each leaves its trace outside the database."""

import asyncio
import ctypes
import multiprocessing
import os
import signal
import subprocess
import threading
import time
from pathlib import Path

from django.contrib.auth.models import Group
from django.db import connection, transaction

from runs.engine import agent
from tests.support.agents import visit

leaked = []


def where():
    return [os.getpid(), threading.current_thread() is threading.main_thread()]


@agent("neighbour", threaded=True, retries=0)
def neighbour(run, urls: list[str]):
    def query_and_visit(url):
        with transaction.atomic():
            Group.objects.get_or_create(name=f"{run.id} {url}"[-150:])
        Group.objects.count()
        visit(url)
        return where()

    return [run.step(f"visit {at}", query_and_visit, url) for at, url in enumerate(urls)]


@agent("bad-neighbour", threaded=True, retries=0)
def bad_neighbour(run, fault: str, log: str):
    def hang_in_a_transaction():
        with transaction.atomic():
            Group.objects.create(name="never committed")
            time.sleep(600)

    def misbehave():
        with open(log, "a") as file:
            print(where()[1], file=file)
        {
            "hang": lambda: time.sleep(600),
            "lock": hang_in_a_transaction,
            "gil": lambda: ctypes.PyDLL(None).sleep(600),
            "crash": lambda: os.kill(os.getpid(), signal.SIGKILL),
        }[fault]()

    run.step("misbehave", misbehave, timeout=0.5)


def spoil(run, how: str = ""):
    def step():
        found = [os.getpid(), os.getcwd()]
        if how == "folder":
            os.chdir("/")
        elif how == "memory":
            leaked.append(b"x" * 80_000_000)
        elif how == "files":
            try:
                leaked.extend(os.dup(0) for _ in range(7000))
            except OSError:
                return found
        return found

    return run.step("step", step)


agent("spoils")(spoil)
agent("spoils-a-shared-process", threaded=True)(spoil)


@agent("stops-its-child")
def stops_its_child(run):
    def step():
        forks = multiprocessing.get_context("fork")
        begun = forks.Event()
        child = forks.Process(target=lambda: (begun.set(), time.sleep(600)))
        child.start()
        begun.wait()
        child.terminate()
        child.join(10)
        return child.exitcode

    return run.step("step", step)


@agent("leaves-a-helper")
def leaves_a_helper(run, file: str):
    def step():
        subprocess.check_call(["sh", "-c", 'sleep 600 & echo $! > "$0"', file])
        return [os.getpid(), int(Path(file).read_text())]

    return run.step("step", step)


@agent("holds-a-connection", threaded=True)
def holds_a_connection(run, url: str, after_the_commit: bool = False):
    def step():
        if after_the_commit:
            with transaction.atomic():
                transaction.on_commit(lambda: visit(url))
        else:
            with connection.cursor():
                visit(url)

    run.step("step", step)


@agent("awaits", threaded=True, retries=0)
def awaits(run, url: str, blocking: bool = False):
    async def step():
        visit(url) if blocking else await asyncio.to_thread(visit, url)

    run.step("step", step, timeout=60 if blocking else 1.5)


@agent("few", queue="few", threaded=2)
def few(run):
    return None
