"""Work that is done by the clock. Any host may do it, and a slow job never holds up a lease."""

import time
from collections.abc import Callable

from django.conf import settings
from django.db import InterfaceError, OperationalError, connection

from runs.alerts import delivery, rules
from runs.engine.watch import Phase
from runs.logs import get_logger
from runs.operations import bulk_resume, control, retention
from runs.schedules import scheduler
from runs.workers.slots import ENGINE_SECONDS, Slot

log = get_logger(__name__)

Jobs = dict[Callable[[], None], float]  # each with the seconds between its runs


def jobs_by_process() -> dict[str, Jobs]:
    """A process each. The messenger waits on outside services, so it is kept from the schedules."""
    scheduling: Jobs = {
        scheduler.fire_due: 1,
        bulk_resume.reclassify_amended: 2,
        retention.prune_a_little: 5,
        bulk_resume.advance_bulk_resumes: 0.25,
        scheduler.resume_for_files: 5,
        control.settle_undo_runs: 2,
    }
    messenger: Jobs = {}
    if settings.CHECKPOINTS_ALERT_URLS:
        delivery.check_addresses()
        messenger |= {
            rules.raise_alerts: 1,
            rules.raise_loose_end_alert: 10,
            delivery.send_next: 0.5,
        }
    if settings.CHECKPOINTS_MONITOR_URL:
        messenger |= {delivery.ping_monitor: settings.CHECKPOINTS_MONITOR_SECONDS}
    return {"scheduler": scheduling} | ({"messenger": messenger} if messenger else {})


def run_jobs(slot: Slot, jobs: Jobs) -> None:
    due = dict.fromkeys(jobs, time.monotonic())
    while True:
        job = min(due, key=due.__getitem__)
        wait = max(due[job] - time.monotonic(), 0)
        slot.enter(Phase.ENGINE, wait + ENGINE_SECONDS)
        time.sleep(wait)
        try:
            job()
        except (InterfaceError, OperationalError):  # the keeper reports the outage
            connection.close()
        except Exception:
            log.exception("The periodic job %s failed, and will be tried again.", job.__name__)
        due[job] = time.monotonic() + jobs[job]
