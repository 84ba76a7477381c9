"""An agent whose second step logs, fails once, and then logs and waits to be stopped."""

import logging
import time
from pathlib import Path

from runs.engine import agent

log = logging.getLogger(__name__)


def logs_and_hangs(run, folder: str, timeout: float):
    def second():
        number = len(list(Path(folder).iterdir())) + 1
        log.info("%s, try %d", run.key, number)
        Path(folder, str(number)).touch()
        if number == 1:
            raise ValueError("not yet")
        if number == 2:
            time.sleep(600)

    run.step("first", log.info, f"{run.key}, first")
    run.step("second", second, timeout=timeout)


agent("logs-alone")(logs_and_hangs)
agent("logs-among-others", threaded=True)(logs_and_hangs)
