"""The same work on DBOS and LangGraph, with their defaults for durability. Run as a program."""

import os
import subprocess
import sys
import threading
import time
import uuid
from typing import TypedDict

VALUE = "x" * 100
URL = os.environ["DATABASE_URL"].replace("postgres://", "postgresql://")
SQLITE_FILE = f"{os.environ['CHECKPOINTS_HOME']}/dbos.sqlite3"


def timed(function, *arguments, **options):
    began = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - began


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

    url = URL or f"sqlite:///{SQLITE_FILE}"
    DBOS(
        config={
            "name": "benchmark",
            "system_database_url": url,
            "log_level": "CRITICAL",
            "executor_id": str(os.getpid()),
        }
    )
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
    print({"dbos": dbos, "langgraph": langgraph}[peer](what, int(count)), flush=True)
    os._exit(0)
