"""The `work` processes, each of which stands for a host."""

import os

from tests.chaos.link import Link
from tests.support.processes import Processes, living


class Groups(Processes):
    """In a long storm process IDs come round again, so a group that has ended gets no signal."""

    def __init__(self, folder):
        super().__init__(folder, quiet=True)
        self.ended = set()

    def note_those_that_ended(self):
        for process in set(self.started) - self.ended:
            if process.poll() is not None and not living(process.pid):
                self.ended.add(process)

    def kill_host(self, process):
        if process not in self.ended:
            super().kill_host(process)


class Host:
    def __init__(self, processes, number, postgres):
        self.processes, self.env = processes, {}
        if postgres:
            self.link = Link(postgres.port)
            url = os.environ["DATABASE_URL"].replace(f":{postgres.port}/", f":{self.link.port}/")
            self.env = {
                "DATABASE_URL": url,
                "CHECKPOINTS_HOME": str(processes.folder / f"host-{number}"),
            }
        self.start()

    def start(self):
        self.process = self.processes.spawn("work", "--workers", 2, **self.env)

    def keep_running(self):
        """As systemd would."""
        if self.process.poll() is not None:
            self.start()
        self.processes.note_those_that_ended()

    @property
    def is_up(self):
        return self.process.poll() is None and "Working on" in self.process.log.read_text()
