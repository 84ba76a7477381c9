"""Hosts on a bridge. The bridge is in the check's own namespaces, so all of it ends with them."""

import os
import signal
import subprocess
from contextlib import contextmanager

# The kernel ends all that is in these namespaces once the process that asked for them has gone.
ISOLATED = [
    *("setpriv", "--pdeathsig", "KILL", "unshare", "--net", "--uts", "--ipc", "--mount"),
    *("--pid", "--fork", "--kill-child", "--mount-proc"),
]
# Each host has a file system of its own here, in memory.
OWN = "/run"
NOBODYS_CARD = "02:00:00:00:00:00"


class Host:
    def __init__(self, name, address, logs, enter=()):
        self.name, self.address, self.enter, self.started = name, address, enter, []
        self.log = logs / f"{name}.log"
        self.log.unlink(missing_ok=True)
        self.shell(f"hostname {name}; ip link set lo up")
        self.shell(f"mount -t tmpfs tmpfs {OWN}; mount -t tmpfs tmpfs /dev/shm")

    def run(self, *command, check=True):
        done = subprocess.run([*self.enter, *map(str, command)], capture_output=True, text=True)
        assert not (check and done.returncode), f"On {self.name}, {command} said: {done.stderr}"
        return done

    def shell(self, script):
        self.run("sh", "-ec", script)

    def spawn(self, *command, stdin=subprocess.DEVNULL, **env):
        with self.log.open("a") as log:
            process = subprocess.Popen(
                [*self.enter, *map(str, command)],
                env={**os.environ, "TMPDIR": OWN, "PGAPPNAME": self.name, **env},
                stdin=stdin,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.started.append(process)
        return process

    def kill(self):
        while self.started:
            os.killpg((process := self.started.pop()).pid, signal.SIGKILL)
            process.wait()

    def plug_in(self):
        self.shell(f"ip address add {self.address}/24 dev eth0; ip link set eth0 up")


class Switch(Host):
    """The check's own host, where the shop and the providers are too."""

    def __init__(self, logs):
        super().__init__("shop", "192.0.2.1", logs)
        logs.mkdir(parents=True, exist_ok=True)
        self.hosts = []
        self.shell("ip link add eth0 address 02:00:00:00:00:01 type bridge")
        self.plug_in()

    def add(self, name):
        holder = subprocess.Popen(
            [*ISOLATED, "sh", "-c", "echo; exec sleep infinity"], stdout=subprocess.PIPE
        )
        assert holder.stdout.readline(), f"The namespaces of {name} could not be made."
        enter = ["nsenter", f"--target={holder.pid}", "--net", "--uts", "--ipc", "--mount", "--wd"]
        enter.append(f"--pid=/proc/{holder.pid}/ns/pid_for_children")
        host = Host(name, f"192.0.2.{len(self.hosts) + 2}", self.log.parent, enter)
        self.shell(f"ip link add {name} type veth peer name eth0 netns {holder.pid}")
        self.shell(f"ip link set {name} master eth0 up")
        host.plug_in()
        self.hosts.append(host)
        return host


def cut(host, *others):
    """Their packets go to a card that nobody has, so neither side is told."""
    for one, other in _both_ways(host, others):
        one.shell(f"ip neighbour replace {other.address} lladdr {NOBODYS_CARD} dev eth0")


@contextmanager
def healing(host, *others):
    yield
    for one, other in _both_ways(host, others):
        one.shell(f"ip neighbour delete {other.address} dev eth0")


def _both_ways(host, others):
    return [pair for other in others for pair in ((host, other), (other, host))]
