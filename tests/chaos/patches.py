"""For the workers alone. It takes away what would hide a lost wake-up, and makes one likely."""

import random
import time
from unittest.mock import patch

from runs.engine import executor
from runs.engine.waits.conditions import ENDS_WHEN
from runs.operations import follow_ups

LONGEST_PARKING_SECONDS = 0.2

_record_stop = executor._record_stop


def park_slowly(attempt, stop):
    """The run has looked and found nothing, and is not yet parked. Whoever comes now is racing."""
    if stop.reason in ENDS_WHEN:
        time.sleep(random.uniform(0, LONGEST_PARKING_SECONDS))
    _record_stop(attempt, stop)


patch.object(executor, "_record_stop", park_slowly).start()
patch.object(follow_ups, "sweep", lambda: iter(())).start()
