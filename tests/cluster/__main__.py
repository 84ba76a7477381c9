"""Three `work` hosts and two web servers, over PgBouncer and a standby: python -m tests.cluster"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import django

from tests.cluster import network

INSIDE = "_CLUSTER_IS_ISOLATED"


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.cluster", description=__doc__)
    parser.add_argument("check", nargs="?", choices=["faults", "loss", "speed"], default="faults")
    parser.add_argument("--no-hold", action="store_true", help="`loss` skips the steps, and fails")
    parser.add_argument("--orders", type=int, default=1000, help="in each round of `speed`")
    parser.add_argument("--minutes", type=float, default=15, help="gives up after this long")
    parser.add_argument("--logs", type=Path, default=network.OWN, help="a folder to keep them in")
    options = parser.parse_args()
    if os.environ.get(INSIDE) and os.getpid() == 1:
        findings = check(options)
        print(*findings[:30] or ["Nothing twice, nothing lost, nothing stuck."], sep="\n")
        sys.exit(bool(findings))
    if os.geteuid():
        sys.exit("This check makes namespaces, so it must be run as root.")
    env = {name: value for name, value in os.environ.items() if "CHECKPOINTS_" not in name}
    env |= {INSIDE: "1", "PATH": f"{env['PATH']}:/usr/sbin"}
    command = [*network.ISOLATED, sys.executable, "-u", "-m", "tests.cluster", *sys.argv[1:]]
    try:
        sys.exit(subprocess.run(command, env=env, timeout=options.minutes * 60).returncode)
    except subprocess.TimeoutExpired:
        sys.exit("It ran out of time.")


def check(options):
    from tests.cluster.databases import Databases
    from tests.cluster.providers import Providers

    switch = network.Switch(options.logs)
    databases = Databases(switch, synchronous=options.check != "loss")
    with Providers(switch.address, prompt=options.check == "speed") as provider:
        os.environ.update(
            provider.settings(),
            CHECKPOINTS_HOME=f"{network.OWN}/home",
            CHECKPOINTS_SECRET_KEY=os.urandom(30).hex(),
            DATABASE_URL=databases.url(),
            DJANGO_SETTINGS_MODULE="checkpoints_site.settings",
        )
        django.setup()
        from tests.cluster import faults, loss, site, speed

        chosen = {"faults": faults, "loss": loss, "speed": speed}[options.check]
        return list(chosen.check(site.Site(switch, databases, provider), options))


main()
