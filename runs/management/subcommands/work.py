from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from runs.engine.agents import all_queues
from runs.management import base
from runs.workers.sizing import USUAL_THREADS
from runs.workers.supervisor import Supervisor


def add_workers_option(parser: ArgumentParser, least: int) -> None:
    parser.add_argument(
        "--workers",
        type=base.number_between(least, 256),
        default=2,
        metavar="N",
        help="worker processes for each queue (default: 2)",
    )
    parser.add_argument(
        "--threads",
        type=base.number_between(1, 1024),
        default=USUAL_THREADS,
        metavar="N",
        help=f"runs of threaded agents that share a process (default: {USUAL_THREADS})",
    )


class Command(base.Command):
    help = "Runs workers. Start it on as many hosts as you like."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--queue", metavar="NAME", action="append", help="default: every queue")
        add_workers_option(parser, least=1)

    def handle(self, *args: Any, **options: Any) -> None:
        known = all_queues()
        queues = list(dict.fromkeys(options["queue"] or known))
        if unknown := [queue for queue in queues if queue not in known]:
            raise CommandError(f"No agent uses the queue {unknown[0]!r}, only {', '.join(known)}.")
        supervisor = Supervisor(queues, options["workers"], options["threads"])
        sizes = f"--workers {options['workers']} and --threads {options['threads']}"
        self.say(f"Working on {', '.join(queues)}, with {sizes}.")
        supervisor.run()
