"""Orders, nights and research together, under faults: python -m tests.chaos --help"""

import argparse
import os
import sys
import tempfile
from contextlib import ExitStack

import django

from tests.chaos.providers import Unreliable
from tests.support.installation import empty_database
from tests.support.postgres import Postgres


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos")
    parser.add_argument("database", choices=["sqlite", "postgres"])
    parser.add_argument("--orders", type=int, default=10_000)
    parser.add_argument("--faults", type=int, default=1000, help="not counting the providers' own")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--minutes", type=float, default=30, help="gives up, and fails, after this long"
    )
    options = parser.parse_args()
    with ExitStack() as stack:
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
    print(*findings[:30] or ["Nothing twice, nothing lost, nothing stuck."], sep="\n")
    sys.exit(bool(findings))


main()
