"""Agents whose spans go to a collector, from a process alone or a shared one."""

import time

from runs.engine import agent
from tests.support.agents import visit


def visits(run, urls: list[str]):
    for number, url in enumerate(urls):
        run.step(f"visit {number}", visit, url)


agent("traced-solo")(visits)
agent("traced-shared", threaded=True)(visits)


@agent("traced-overrun", threaded=True)
def overrun(run):
    run.step("quick", int)
    run.step("hangs", time.sleep, 600, timeout=0.2, retries=0)
