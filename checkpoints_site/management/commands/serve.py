import errno
import os
import socket
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.contrib.auth import get_user_model
from django.core.management.base import CommandError

from checkpoints_site.web_server import WEB_THREADS, serve_pages
from runs.engine.agents import all_queues
from runs.management import base, schema
from runs.management.subcommands.work import add_workers_option
from runs.workers.supervisor import Service, Supervisor

EVERY_INTERFACE = ("0.0.0.0", "::")


class Command(base.Command):
    help = "Migrates the database, then runs the web server and the workers."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--demo", action="store_true", help="stand-in providers, sample runs")
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--port", type=base.number_between(0, 65535), default=8000)
        add_workers_option(parser, least=0)

    def prepare(self) -> None:
        """Nothing is migrated until the port is known to be free."""

    def handle(self, *args: Any, **options: Any) -> None:
        if options["demo"] and not settings.CHECKPOINTS_SANDBOX:
            raise CommandError("Start the demo with `checkpoints serve --demo`.")
        host = options["host"]
        listener = _listen(host, options["port"])
        services = [Service("web server", serve_pages, listener, connections=WEB_THREADS)]
        schema.migrate()
        queues = all_queues()
        shown = "127.0.0.1" if host in EVERY_INTERFACE else f"[{host}]" if ":" in host else host
        settings.ALLOWED_HOSTS = [*settings.ALLOWED_HOSTS, shown]
        address = f"http://{shown}:{listener.getsockname()[1]}"
        settings.CHECKPOINTS_URL = (
            os.environ.get("CHECKPOINTS_URL", "").strip().rstrip("/") or address
        )
        lines = [f"Checkpoints is at {address}/"]
        if settings.CHECKPOINTS_SANDBOX:
            from checkpoints_site.sandbox import demo

            services += demo.sandbox_services()
            lines += [
                f"Sign in as admin (or operator, or viewer) with the password {demo.set_up()}",
                f"This is the demo: its providers are stand-ins, and its data is kept apart in "
                f"{settings.CHECKPOINTS_HOME}",
            ]
        elif not get_user_model().objects.exists():
            lines.append("Nobody can sign in yet. Run `checkpoints adduser NAME --role admin`.")
        supervisor = Supervisor(queues, options["workers"], options["threads"], services)
        self.say("\n".join(lines))
        supervisor.run()


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise CommandError(
                f"Port {port} on {host} is already in use. Choose another with --port."
            ) from None
        raise CommandError(f"Can't listen on {host}, port {port}: {error}") from None
