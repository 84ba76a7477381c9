"""Runs the benchmarks, each on a new database: python -m tests.benchmarks [NAME[:DATABASE] ...]"""

import subprocess
import sys
import time

from tests.support.ending import clear_up_on_a_signal
from tests.support.installation import installations

# Each name is a module here, with the databases that it runs on.
BOTH = ("sqlite", "postgres")
USUAL = {
    "orders": BOTH,
    "slow_orders": BOTH,
    "idle": ("postgres",),
    "steps": BOTH,
    "logs": BOTH,
    "resume": BOTH,
    "fairness": BOTH,
    "night": BOTH,
    "ranges": ("postgres",),
    "bulk_calls": ("postgres",),
    "saves": ("postgres",),
    "large_night": ("postgres",),
    "concurrency": ("sqlite",),
    "pages": BOTH,
    "waiting": ("postgres",),
    "signals": ("postgres",),
    "children": ("postgres",),
    "limit": ("postgres",),
    "research": ("postgres",),
}
ONLY_BY_NAME = {
    "throughput": ("postgres",),
    "answers": ("sqlite",),
    "migration": BOTH,
    "load": ("postgres",),
    "soak": ("postgres",),
}
BENCHMARKS = USUAL | ONLY_BY_NAME
PROGRAM = """
import django
from tests.support.ending import clear_up_on_a_signal
clear_up_on_a_signal()
django.setup()
from tests.benchmarks.{name} import main
main()
"""


def chosen(argument):
    name, _, database = argument.partition(":")
    if name not in BENCHMARKS:
        sys.exit(f"No benchmark is named {name}; there are {', '.join(BENCHMARKS)}.")
    if database and database not in BENCHMARKS[name]:
        sys.exit(f"{name} runs on {' and '.join(BENCHMARKS[name])}, not on {database}.")
    return [(name, each) for each in BENCHMARKS[name] if database in ("", each)]


def measure(name, env):
    with subprocess.Popen([sys.executable, "-c", PROGRAM.format(name=name)], env=env) as process:
        try:
            if process.wait():
                sys.exit(f"{name} failed.")
        finally:
            process.terminate()


def main(arguments):
    clear_up_on_a_signal()
    wanted = [pair for argument in arguments or USUAL for pair in chosen(argument)]
    with installations() as new_installation:
        for name, database in wanted:
            print(f"\n{name}, on {database}", flush=True)
            began = time.monotonic()
            with new_installation(database) as env:
                env["CHECKPOINTS_AGENTS"] = "tests.benchmarks.agents"
                measure(name, env)
            print(f"  ({time.monotonic() - began:.0f} s)", flush=True)


main(sys.argv[1:])
