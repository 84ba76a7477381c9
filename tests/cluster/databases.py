"""A primary, its standby and PgBouncer, each on a host of its own."""

import sys
import time
from contextlib import suppress
from subprocess import PIPE

import psycopg

from tests.cluster.network import OWN, cut
from tests.support.postgres import programs

AS_NOBODY = ["env", "-C", OWN, "setpriv", "--reuid=nobody", "--regid=65534", "--clear-groups"]
DATA, POOLER_FILE = f"{OWN}/data", f"{OWN}/pgbouncer.ini"
POSTGRES_PORT, POOLER_PORT, DELAYED_PORT = 5432, 6432, 7432
POOLER = """
[databases]
postgres = host={primary} user=postgres
[pgbouncer]
listen_addr = {address}
unix_socket_dir =
auth_type = any
admin_users = postgres
log_connections = 0
log_disconnections = 0
pool_mode = transaction
max_client_conn = 500
tcp_keepidle = 5
tcp_keepintvl = 5
tcp_user_timeout = 20000
"""


class Databases:
    def __init__(self, switch, *, synchronous):
        self.primary, self.standby, self.pooler = map(switch.add, ("db-1", "db-2", "pooler"))
        _run(self.primary, "initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale")
        for database in ("all", "replication"):
            self.primary.shell(f"echo host {database} all samenet trust >> {DATA}/pg_hba.conf")
        _start(self.primary, f"--synchronous_standby_names={'*' if synchronous else ''}")
        source = ["-h", self.primary.address, "-U", "postgres"]
        _run(self.standby, "pg_basebackup", *source, "--write-recovery-conf", "--checkpoint=fast")
        _start(self.standby)
        kind = "sync" if synchronous else "async"
        _await(self.primary, f"SELECT 1 FROM pg_stat_replication WHERE sync_state = '{kind}'")
        self._point_pooler()
        self.pooler.spawn(*AS_NOBODY, "pgbouncer", POOLER_FILE)
        ports = [self.pooler.address, DELAYED_PORT, POOLER_PORT]
        self.relay = self.pooler.spawn(
            sys.executable, "-m", "tests.cluster.relay", *ports, stdin=PIPE
        )
        _await(self.pooler, "SELECT 1", DELAYED_PORT)

    def url(self, *, delayed=False):
        return _url(self.pooler, DELAYED_PORT if delayed else POOLER_PORT)

    def connect(self):
        """To the primary, and not through the pooler."""
        return psycopg.connect(_url(self.primary, POSTGRES_PORT), autocommit=True)

    def delay(self, milliseconds):
        """Adds this much to each round trip through the delayed address."""
        self.relay.stdin.write(b"%f\n" % milliseconds)
        self.relay.stdin.flush()

    def fail_over(self):
        """The old primary falls silent and closes nothing, as in a power cut."""
        cut(self.primary, self.pooler, self.standby)
        _run(self.standby, "pg_ctl", "promote", "--wait")
        self.primary = self.standby
        self._point_pooler()
        self.pooler.run(
            programs() / "psql", "-c", "RELOAD", _url(self.pooler, POOLER_PORT, "pgbouncer")
        )

    def _point_pooler(self):
        config = POOLER.format(primary=self.primary.address, address=self.pooler.address)
        self.pooler.shell(f"echo '{config}' > {POOLER_FILE}")


def _url(host, port, database="postgres"):
    return f"postgres://postgres@{host.address}:{port}/{database}"


def _run(host, program, *arguments):
    host.run(*AS_NOBODY, programs() / program, "-D", DATA, *arguments)


def _start(host, *options):
    host.spawn(
        *AS_NOBODY, programs() / "postgres", "-D", DATA, "-h", host.address, "-k", "", *options
    )
    _await(host, "SELECT 1")


def _await(host, query, port=POSTGRES_PORT):
    for _ in range(600):
        with suppress(psycopg.OperationalError), psycopg.connect(_url(host, port)) as session:
            if session.execute(query).fetchone():
                return
        time.sleep(0.1)
    raise AssertionError(f"{host.name} did not start: {host.log.read_text()[-1000:]}")
