"""A worker process that has one run at a time, on its main thread."""

import os

from django.db import DatabaseError, InterfaceError, connection

from ledger.base.redaction import describe
from runs.engine.executor import execute
from runs.logs import get_logger
from runs.workers.children import EXIT_COULD_NOT_WRITE
from runs.workers.claiming import claim_promptly
from runs.workers.slots import Pool, Slot, SlotWatch
from runs.workers.upkeep import Upkeep

log = get_logger(__name__)


class SoloWorker:
    def __init__(self, pool: Pool, slot: Slot) -> None:
        self.takes, self.slot, self.watch = pool.takes, slot, SlotWatch(slot)
        self.upkeep = Upkeep(threads=1)

    def advance(self) -> None:
        slot, watch = self.slot, self.watch
        try:
            while not watch.stopping() and (claims := claim_promptly(self.takes, slot.worker, 1)):
                slot.step_name, slot.run = b"", claims[0].run_id.hex.encode()
                execute(claims[0], watch)
                slot.run, slot.retiring = b"", self.upkeep.is_worn_out()
        except BaseException as error:
            # The run may still be leased to this process. Dying frees it by the path of any crash.
            lost = isinstance(error, DatabaseError | InterfaceError)
            log.error("A worker can't go on: %s", describe(error), exc_info=not lost)
            os._exit(EXIT_COULD_NOT_WRITE if lost else 1)

    def rest(self) -> None:
        connection.close()
