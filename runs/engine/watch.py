"""What an attempt tells whoever supervises it, and what it is told."""

from datetime import timedelta
from enum import IntEnum

# In place of a step's kind, while other steps run beside it. Any of them may be what has frozen
# the process, so a kill at that deadline counts against none.
SEVERAL = "several"


class Phase(IntEnum):
    ENGINE = 0  # our own code, which may hold a database lock
    AGENT = 1  # the author's code between steps
    STEP = 2  # the author's code in a step


class Watch:
    """This one watches nothing: it is for running an attempt in a process with no supervisor."""

    # How long the attempt's code may live on past a deadline, before its process is killed.
    lingers = timedelta()
    # Set while its author's code holds SQLite's one write lock, in a transaction of ours.
    blocks_all_writers = False

    def enter_engine(self) -> None: ...

    def enter_agent(self) -> None: ...

    def enter_step(self, name: str, kind: str, seconds: float) -> None: ...

    def back_in_step(self, name: str, kind: str, seconds: float) -> None:
        """Of several steps that have begun, the attempt now attends to this one."""
        self.enter_step(name, kind, seconds)

    def replayed(self) -> None:
        """The agent has passed a saved step, and its code gets its time limit anew."""

    def at_record(self, number: int) -> None:
        """A batch has moved on to this record, which gets the step's time limit anew."""

    def returned(self, result_json: str) -> None: ...

    def stopping(self) -> bool:
        return False

    def others_are_waiting(self) -> bool:
        return False
