"""What is done to the hosts and the database. Only processes started here get signals."""

import os
import signal
import subprocess
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from django.db import DatabaseError, InterfaceError, connection

from runs.models import Run, Worker
from tests.chaos.outages import through_an_outage
from tests.chaos.work import CHECKOUT, ranges_at_work
from tests.support.processes import living
from tests.support.waiting import until

LEASE_SECONDS, RECOVERY_SECONDS = 2, 120
# Between the faults that are owed, so that each meets workers that have got over the last.
RESPITE_SECONDS = 2 * LEASE_SECONDS


class Faults:
    def __init__(self, chance, hosts, postgres):
        self.chance, self.hosts, self.postgres = chance, hosts, postgres
        self.done, self.timers = Counter(), []
        self.weights = {
            self.kill_a_busy_worker: 40,
            self.kill_an_idle_worker: 20,
            self.kill_any_child: 10,
            self.kill_a_ranges_worker: 10,
            self.freeze_a_worker: 10,
            self.terminate_a_worker: 5,
            self.kill_a_supervisor: 2,
            self.kill_a_host: 2,
            self.terminate_a_host: 2,
            self.freeze_a_host: 1,
        }
        # Chance would leave these out of a short storm. Each waits until it has runs to hit.
        self.owed, self.respite_until = [(self.kill_a_ranges_worker, ranges_at_work)], 0
        if postgres:
            self.owed += [(self.kill_postgres, ranges_at_work), (self.restart_postgres, _waiting)]
            self.owed += [(self.freeze_a_ranges_host, ranges_at_work)]
            self.weights |= {
                self.cut_a_host_off: 2,
                self.restart_postgres: 1,
                self.kill_postgres: 1,
            }

    def next_kind(self):
        return self.chance.choices(list(self.weights), list(self.weights.values()))[0]

    def strike(self, fault):
        """False if it found nothing to strike."""
        up = [host for host in self.hosts if host.is_up]
        try:
            struck = bool(up) and fault(self.chance.choice(up)) is not False
        except (DatabaseError, InterfaceError):
            connection.close()
            return False
        except ProcessLookupError:
            return False
        self.done[fault.__name__.replace("_", " ")] += struck
        return struck

    def strike_one_that_is_owed(self):
        if time.monotonic() < self.respite_until:
            return
        for fault, targets in self.owed:
            if targets().exists() and self.strike(fault):
                self.owed.remove((fault, targets))
                self.respite_until = time.monotonic() + RESPITE_SECONDS
                return

    def end(self):
        for timer in self.timers:
            timer.join()

    def kill_a_busy_worker(self, host):
        return self._signal(self._workers(host, busy=True), signal.SIGKILL)

    def kill_an_idle_worker(self, host):
        return self._signal(self._workers(host, busy=False), signal.SIGKILL)

    def kill_a_ranges_worker(self, host):
        return self._signal(_workers_of_ranges(host), signal.SIGKILL)

    def kill_any_child(self, host):
        return self._signal(living(host.process.pid) - {host.process.pid}, signal.SIGKILL)

    def terminate_a_worker(self, host):
        return self._signal(self._workers(host, busy=True), signal.SIGTERM)

    def freeze_a_worker(self, host):
        if not (busy := self._workers(host, busy=True)):
            return False
        # By descriptor, so that the thaw can't reach another process that has taken its number.
        victim = os.pidfd_open(self.chance.choice(sorted(busy)))
        signal.pidfd_send_signal(victim, signal.SIGSTOP)
        self._later(lambda: signal.pidfd_send_signal(victim, signal.SIGCONT))

    def kill_a_supervisor(self, host):
        host.process.kill()

    def kill_a_host(self, host):
        host.processes.kill_host(host.process)

    def terminate_a_host(self, host):
        os.killpg(host.process.pid, signal.SIGTERM)

    def freeze_a_host(self, host):
        _freeze(host, self.chance.uniform(0.2, 2 * LEASE_SECONDS))

    def freeze_a_ranges_host(self, host):
        """For longer than the lease, so that it thaws with a shard in hand that is another's."""
        return bool(_workers_of_ranges(host)) and _freeze(host, 2 * LEASE_SECONDS)

    def cut_a_host_off(self, host):
        host.link.up.clear()
        self._later(host.link.up.set)

    def restart_postgres(self, _):
        try:
            self.postgres.run("pg_ctl", "stop", "-w", "-t", "10", "-m", "fast")
        except subprocess.CalledProcessError:  # just after another fault, it may never stop so
            with suppress(subprocess.CalledProcessError):  # it has stopped meanwhile
                self.postgres.crash()
        self.postgres.start()

    def kill_postgres(self, _):
        """SIGKILL to one of its processes makes it kill the rest, and recover from its log."""
        server = Path(self.postgres.folder, "data/postmaster.pid").read_text().split()[0]
        if self.chance.random() < 0.5:
            self.postgres.crash()
            return self.postgres.start()
        children = subprocess.check_output(["ps", "-o", "pid=", "--ppid", server]).split()
        os.kill(victim := int(self.chance.choice(sorted(children))), signal.SIGKILL)
        # If the next fault killed its recovery, it would shut down for good.
        until(lambda: not Path(f"/proc/{victim}").exists(), "PostgreSQL to notice")
        until(_postgres_answers, "PostgreSQL to recover", RECOVERY_SECONDS, every=0.1)

    def _workers(self, host, *, busy):
        running = Run.objects.filter(state="running").values("worker")
        chosen = (Worker.objects.filter if busy else Worker.objects.exclude)(pk__in=running)
        return set(chosen.values_list("pid", flat=True)) & living(host.process.pid)

    def _signal(self, pids, number):
        return bool(pids) and os.kill(self.chance.choice(sorted(pids)), number)

    def _later(self, mend):
        def surely():
            with suppress(ProcessLookupError):
                mend()

        self.timers.append(threading.Timer(self.chance.uniform(0.2, 2 * LEASE_SECONDS), surely))
        self.timers[-1].start()


def _freeze(host, seconds):
    os.killpg(host.process.pid, signal.SIGSTOP)
    time.sleep(seconds)
    os.killpg(host.process.pid, signal.SIGCONT)


def _postgres_answers():
    connection.close()
    with through_an_outage():
        return Run.objects.exists()


def _workers_of_ranges(host):
    workers = Worker.objects.filter(pk__in=ranges_at_work().values("worker"))
    return set(workers.values_list("pid", flat=True)) & living(host.process.pid)


def _waiting():
    """Checkouts that have paid, by when others wait for an answer or for children."""
    return Run.objects.filter(agent=CHECKOUT, state="waiting", reason="signal")
