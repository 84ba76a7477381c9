"""For the workers alone. It takes away what would hide a lost wake-up, and makes races likely."""

import random
import time
from unittest.mock import patch

from ledger.protocol import Effect
from runs.engine import executor
from runs.engine.waits.conditions import ENDS_WHEN
from runs.operations import follow_ups

LONGEST_PARKING_SECONDS, LONGEST_DECIDING_SECONDS = 0.2, 0.5

_record_stop, _send = executor._record_stop, Effect._send


def park_slowly(attempt, stop):
    """The run has looked and found nothing, and is not yet parked. Whoever comes now is racing."""
    if stop.reason in ENDS_WHEN:
        time.sleep(random.uniform(0, LONGEST_PARKING_SECONDS))
    _record_stop(attempt, stop)


def send_again_slowly(effect, seen, *, in_doubt):
    """The run has read the entry and chosen to send it, and has not yet locked it."""
    if seen:
        time.sleep(random.uniform(0, LONGEST_DECIDING_SECONDS))
    return _send(effect, seen, in_doubt=in_doubt)


patch.object(Effect, "_send", send_again_slowly).start()
patch.object(executor, "_record_stop", park_slowly).start()
patch.object(follow_ups, "sweep", lambda: iter(())).start()
