"""Partitions, and then a failover to the synchronous standby, while orders keep coming."""

import time
from contextlib import contextmanager

from django.conf import settings

from tests.cluster.network import cut, healing

FAR_MILLISECONDS = 10
_WAITS = "SELECT 1 FROM pg_stat_activity WHERE application_name = %s AND wait_event_type = 'Lock'"


def check(site, options):
    databases, pooler = site.databases, site.databases.pooler
    databases.delay(FAR_MILLISECONDS)
    site.start_workers(delayed=site.workers[2:])
    site.shop.open()
    for host, *others in [
        (site.workers[0], pooler),
        (site.workers[1], site.switch),
        (site.workers[2], pooler, site.switch),
        (site.webs[0], pooler),
        (site.webs[1], pooler, site.switch),
    ]:
        site.trade(50)
        with healing(host, *others):
            with _in_a_write(site, host):
                cut(host, *others)
            # The rest must finish its work while it is still away.
            _report(f"{host.name} cut off from {' and '.join(each.name for each in others)}", site)
            site.trade(50)
    for host, other in [(databases.primary, pooler), (databases.primary, databases.standby)]:
        site.trade(50)
        with healing(host, other):
            cut(host, other)
            time.sleep(settings.CHECKPOINTS_LEASE_SECONDS * 1.5)  # so that every lease runs out
        _report(f"{host.name} joined again to {other.name}", site)
    site.trade(50)
    # A standby that is cut off first would lack any commit that had not waited for it.
    cut(databases.primary, databases.standby)
    time.sleep(3)
    site.fail_over()
    _report("Failed over to the synchronous standby", site)
    site.trade(100)
    return site.findings()


@contextmanager
def _in_a_write(site, host):
    """Holds up a write of the host's, so that the cut finds it in the middle of one."""

    def is_waiting():
        session.execute("SELECT pg_stat_clear_snapshot()")
        return session.execute(_WAITS, [host.name]).fetchone()

    with site.databases.connect() as session:
        for _ in range(50):
            with session.transaction():
                session.execute("LOCK runs_run IN EXCLUSIVE MODE")
                time.sleep(0.5)
                if is_waiting():
                    yield
                    return
            time.sleep(0.5)
    raise AssertionError(f"{host.name} never wrote.")


def _report(what, site):
    print(f"{what}: ", end="")
    print(f"the orders in hand took {site.catch_up():.0f} s.")
