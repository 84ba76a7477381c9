"""Orders, nights and research together, under faults: python -m tests.chaos --help"""

import argparse
import os
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import django

from tests.chaos.guards import GUARDS, PRODUCT, copy_without
from tests.chaos.providers import Unreliable
from tests.support.ending import clear_up_on_a_signal
from tests.support.installation import empty_database
from tests.support.postgres import Postgres

FINDINGS_SHOWN = 30


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos")
    parser.add_argument("database", choices=["sqlite", "postgres"])
    parser.add_argument("--orders", type=int, default=10_000)
    parser.add_argument("--faults", type=int, default=1000, help="not counting the providers' own")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--thin", type=int, default=1, help="divides the work beside the orders by this number"
    )
    # An even trickle would leave only a few orders in flight, so they come in waves.
    parser.add_argument("--wave", type=int, default=250, help="how many runs start together")
    parser.add_argument(
        "--minutes",
        type=float,
        help="gives up, and fails, after this long: by default 10, and 5 for each 1,000 orders",
    )
    parser.add_argument(
        "--without", choices=GUARDS, help="takes that guard out of a copy, so the storm should fail"
    )
    options = parser.parse_args()
    clear_up_on_a_signal()
    options.minutes = options.minutes or 10 + options.orders / 200
    with ExitStack() as stack:
        if options.without:
            copy = stack.enter_context(tempfile.TemporaryDirectory(prefix="checkpoints-"))
            copy_without(options.without, Path(copy))
            sys.path.insert(0, copy)
            # Otherwise the folder of manage.py would come before the copy.
            os.environ.update(PYTHONSAFEPATH="1", PYTHONPATH=f"{copy}{os.pathsep}{PRODUCT}")
        postgres = stack.enter_context(Postgres()) if options.database == "postgres" else None
        for name in [name for name in os.environ if "CHECKPOINTS_" in name]:
            del os.environ[name]
        provider = stack.enter_context(Unreliable(options.seed))
        os.environ.update(
            provider.settings(),
            CHECKPOINTS_HOME=stack.enter_context(
                tempfile.TemporaryDirectory(prefix="checkpoints-")
            ),
            DATABASE_URL=empty_database(postgres, 0) if postgres else "",
            DJANGO_SETTINGS_MODULE="checkpoints_site.settings",
        )
        django.setup()
        from tests.chaos.storm import storm

        findings = storm(options, postgres, provider)
    print(*findings[:FINDINGS_SHOWN] or ["Nothing twice, nothing lost, nothing stuck."], sep="\n")
    if more := findings[FINDINGS_SHOWN:]:
        print(f"And {len(more):,} more.")
    sys.exit(bool(findings))


main()
