"""The same work on DBOS and LangGraph, with their defaults for durability. Run as a program."""

import http.client
import json
import os
import random
import sqlite3
import subprocess
import sys
import threading
import time
import uuid
from contextlib import closing
from statistics import median
from typing import TypedDict

from tests.benchmarks.provider import allow_many_sockets

VALUE = "x" * 100
URL = os.environ["DATABASE_URL"].replace("postgres://", "postgresql://")
SQLITE_FILE = f"{os.environ['CHECKPOINTS_HOME']}/dbos.sqlite3"
STAGES = ["payment", "reservation", "notification"]
ORDER = {
    "amount": 8420,
    "currency": "usd",
    "email": "customer@example.com",
    "items": [{"sku": "LAMP-1", "quantity": 2}],
}


def timed(function, *arguments, **options):
    began = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - began


def configure_dbos():
    from dbos import DBOS

    if not URL:  # DBOS keeps the journal mode that it finds, and ours is WAL
        with closing(sqlite3.connect(SQLITE_FILE)) as database:
            database.execute("PRAGMA journal_mode=WAL")
    DBOS(
        config={
            "name": "benchmark",
            "system_database_url": URL or f"sqlite:///{SQLITE_FILE}",
            "log_level": "CRITICAL",
            "executor_id": str(os.getpid()),
        }
    )


def dbos_orders(what, count):
    """One process queues the orders and exits. Another then does all of the work."""
    from dbos import DBOS

    idle, address = [], os.environ.get("PROVIDER_URL", "").removeprefix("http://")

    @DBOS.step()
    def send(action, subject, **request):
        try:
            connection = idle.pop()
        except IndexError:
            connection = http.client.HTTPConnection(address, timeout=30)
        body = json.dumps({"action": action, "subject": subject, "request": request})
        key = f"{DBOS.workflow_id}-{action}"
        headers = {"Content-Type": "application/json", "Idempotency-Key": key}
        connection.request("POST", f"/{action}", body.encode(), headers)
        answer = json.load(connection.getresponse())
        idle.append(connection)
        return answer["id"]

    @DBOS.workflow()
    def fulfillment(order_id, amount, currency, email, items):
        return {
            "payment": send("payment", order_id, amount=amount, currency=currency),
            "reservation": send("reservation", order_id, items=items),
            "notification": send("notification", order_id, email=email, items=items),
        }

    allow_many_sockets()
    configure_dbos()
    if what == "queue":
        DBOS.listen_queues([])
    DBOS.launch()
    queue = DBOS.register_queue("orders", polling_interval_sec=0.05)
    if what == "queue":
        return timed(lambda: [queue.enqueue(fulfillment, str(n), **ORDER) for n in range(count)])
    sys.stdin.read()
    while DBOS.list_queued_workflows(limit=1):
        time.sleep(0.05)
    assert not DBOS.list_workflows(status="ERROR", limit=1)
    return 0


def dbos(what, count):
    from dbos import DBOS

    reached, all_done, cancelled = [], threading.Event(), threading.Event()

    @DBOS.step()
    def value():
        return VALUE

    @DBOS.step()
    def first_new_step():
        reached.append(time.perf_counter())

    @DBOS.workflow()
    def steps(count):
        for _ in range(count):
            value()

    @DBOS.workflow()
    def halts(count):
        for _ in range(count):
            value()
        all_done.set()
        cancelled.wait()
        first_new_step()

    configure_dbos()
    if what == "runs":
        DBOS.listen_queues([])
    DBOS.launch()
    if what == "steps":
        steps(10)
        return timed(steps, count)
    if what in ("runs", "work"):
        queue = DBOS.register_queue("benchmark", polling_interval_sec=0.05)
    if what == "work":
        print("ready", flush=True)
        sys.stdin.read()
        os._exit(0)
    if what == "runs":
        # As ours: this process only starts them, and two others execute them.
        command = [sys.executable, "-m", __spec__.name, "dbos", "work", "0"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        executors = [subprocess.Popen(command, **pipes) for _ in range(2)]
        assert all(each.stdout.readline() for each in executors)
        for handle in [queue.enqueue(steps, 3) for _ in range(10)]:
            handle.get_result()
        began = time.time()
        handles = [queue.enqueue(steps, 3) for _ in range(count)]
        while DBOS.list_queued_workflows(limit=1):
            time.sleep(0.05)
        took = time.time() - began
        assert {handle.get_status().status for handle in handles} == {"SUCCESS"}
        return took
    name = DBOS.start_workflow(halts, count).workflow_id
    all_done.wait()
    DBOS.cancel_workflow(name)
    cancelled.set()
    time.sleep(0.5)  # for the cancelled execution to unwind
    assert not reached
    DBOS.register_queue("prompt", polling_interval_sec=0.025)  # as often as ours looks
    time.sleep(1.5)
    began = time.perf_counter()
    DBOS.resume_workflow(name, queue_name="prompt").get_result()
    return reached[-1] - began


def dbos_signals(what, count):
    """As ours: this process only sends, and another has the workflows, which all wait already."""
    from dbos import DBOS, DBOSClient

    @DBOS.step()
    def next_step():
        return time.time()

    @DBOS.workflow()
    def hears():
        DBOS.recv("go", timeout_seconds=600)
        return next_step()

    if what == "wait":
        configure_dbos()
        DBOS.launch()
        print(*(DBOS.start_workflow(hears).workflow_id for _ in range(count)), flush=True)
        sys.stdin.read()
        return 0
    command = [sys.executable, "-m", __spec__.name, "dbos_signals", "wait", str(count)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as executor:
        names, client = executor.stdout.readline().split(), DBOSClient(system_database_url=URL)
        time.sleep(1)
        sends = send_each(names, lambda name: client.send(name, VALUE, "go"))
        steps = [client.retrieve_workflow(name).get_result() for name in names]
        executor.communicate(timeout=60)
    return json.dumps(delays(sends, steps))


def send_each(receivers, send):
    """When each send began, and when it had been committed. None falls in step with any polling."""
    sends, chance = [], random.Random(0)
    for receiver in receivers:
        began = time.time()
        send(receiver)
        sends.append((began, time.time()))
        time.sleep(chance.uniform(0.05, 0.1))
    return sends


def delays(sends, steps):
    """The median milliseconds to the next step: from the call, and from its commit."""
    return [
        median(step - moment for moment, step in zip(moments, steps, strict=True)) * 1000
        for moments in zip(*sends, strict=True)
    ]


def dbos_children(what, count):
    from dbos import DBOS

    @DBOS.step()
    def value():
        return VALUE

    @DBOS.workflow()
    def child(number):
        value()
        return number

    @DBOS.workflow()
    def parent(count):
        handles = [queue.enqueue(child, number) for number in range(count)]
        assert [handle.get_result() for handle in handles] == list(range(count))

    configure_dbos()
    DBOS.launch()
    queue = DBOS.register_queue("children", polling_interval_sec=0.05)
    parent(10)
    return timed(parent, count)


def langgraph(what, count):
    from langgraph.checkpoint.postgres import PostgresSaver
    from langgraph.graph import END, START, StateGraph

    class State(TypedDict):
        left: int
        value: str

    graph = StateGraph(State)
    graph.add_node("step", lambda state: {"left": state["left"] - 1, "value": VALUE})
    graph.add_edge(START, "step")
    graph.add_conditional_edges("step", lambda state: "step" if state["left"] else END)
    with PostgresSaver.from_conn_string(URL) as saver:
        saver.setup()
        compiled = graph.compile(checkpointer=saver)

        def steps(count):
            config = {"configurable": {"thread_id": uuid.uuid4().hex}, "recursion_limit": count + 5}
            compiled.invoke({"left": count, "value": ""}, config, durability="sync")

        steps(10)
        return timed(steps, count)


if __name__ == "__main__":
    peer, what, count = sys.argv[1:]
    peers = [dbos, dbos_orders, dbos_signals, dbos_children, langgraph]
    print({each.__name__: each for each in peers}[peer](what, int(count)), flush=True)
    os._exit(0)
