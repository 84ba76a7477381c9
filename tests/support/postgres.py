"""A throwaway PostgreSQL server on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def programs():
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
    if not found[0]:
        pytest.skip("PostgreSQL's initdb is not installed")
    return Path(found[0]).resolve().parent


class Postgres:
    def __init__(self, *, fsync=True):
        """Without fsync a commit still outlives `crash()`, though it wouldn't a power cut."""
        self.fsync = fsync

    def __enter__(self):
        self.programs, self.port = programs(), free_port()
        self.url = f"postgres://postgres@127.0.0.1:{self.port}/checkpoints"
        self.folder = tempfile.mkdtemp(prefix="checkpoints-postgres-")
        self.user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if self.user:
            shutil.chown(self.folder, self.user)
        self.run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "-N")
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self.folder)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync={self.fsync}"
        self.run("pg_ctl", "start", "-w", "-l", "log", "-o", options)

    def crash(self):
        self.run("pg_ctl", "stop", "-w", "-m", "immediate")

    def run(self, program, *arguments):
        command = [self.programs / program, "-D", f"{self.folder}/data", *arguments]
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, capture_output=True)
