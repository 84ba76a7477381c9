"""Work that is done by the clock. Any host may do it, and a slow chore never holds up a lease."""

import logging
import time
from collections.abc import Callable

from django.conf import settings
from django.db import InterfaceError, OperationalError, connection

from runs import recovering, retention
from runs.alerts import raising, sending
from runs.engine import control
from runs.engine.watch import Phase
from runs.nights import firing
from runs.workers.board import ENGINE_SECONDS, Slot

log = logging.getLogger(__name__)

Chores = dict[Callable[[], None], float]  # each with the seconds between its turns


def rosters() -> dict[str, Chores]:
    """A process each. The messenger waits on outside services, so it is kept from the schedules."""
    scheduler: Chores = {
        firing.fire_due: 1,
        recovering.reclassify_amended: 2,
        retention.prune_a_little: 5,
        recovering.advance_recoveries: 0.25,
        firing.resume_for_files: 5,
        control.cancel_called_off_undos: 2,
    }
    messenger: Chores = {}
    if settings.CHECKPOINTS_ALERT_URLS:
        sending.check_addresses()
        messenger |= {raising.raise_alerts: 1, sending.send_next: 0.5}
    if settings.CHECKPOINTS_MONITOR_URL:
        messenger |= {sending.ping_monitor: settings.CHECKPOINTS_MONITOR_SECONDS}
    return {"scheduler": scheduler} | ({"messenger": messenger} if messenger else {})


def do_chores(slot: Slot, chores: Chores) -> None:
    due = dict.fromkeys(chores, time.monotonic())
    while True:
        chore = min(due, key=due.__getitem__)
        wait = max(due[chore] - time.monotonic(), 0)
        slot.enter(Phase.ENGINE, wait + ENGINE_SECONDS)
        time.sleep(wait)
        try:
            chore()
        except (InterfaceError, OperationalError):  # the keeper reports the outage
            connection.close()
        except Exception:
            log.exception("The chore %s failed, and will be tried again.", chore.__name__)
        due[chore] = time.monotonic() + chores[chore]
