"""Runs the benchmarks, each on a new database: python -m tests.benchmarks [NAME ...]"""

import subprocess
import sys

from tests.support.installation import installations

# Each name is a module here, with the databases that it runs on.
BOTH = ("sqlite", "postgres")
BENCHMARKS = {
    "steps": BOTH,
    "throughput": ("postgres",),
    "resume": BOTH,
    "fairness": BOTH,
    "night": BOTH,
    "concurrency": ("sqlite",),
    "pages": BOTH,
}


def main(names):
    if unknown := set(names) - set(BENCHMARKS):
        sys.exit(f"No benchmark is named {unknown.pop()}; there are {', '.join(BENCHMARKS)}.")
    with installations() as new_installation:
        for name in names or BENCHMARKS:
            for database in BENCHMARKS[name]:
                print(f"\n{name}, on {database}", flush=True)
                with new_installation(database) as env:
                    env["CHECKPOINTS_AGENTS"] = "tests.benchmarks.agents"
                    program = (
                        f"import django; django.setup(); from tests.benchmarks.{name} import *"
                    )
                    subprocess.run(
                        [sys.executable, "-c", f"{program}; main()"], env=env, check=True
                    )


main(sys.argv[1:])
