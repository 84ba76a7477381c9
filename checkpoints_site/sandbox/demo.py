"""Sets the demo up: its sandbox, its one user and its sample runs."""

import socket
import tempfile
from datetime import timedelta
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import CommandError
from django.utils import timezone

from checkpoints_site.environment import kept_secret
from checkpoints_site.sandbox import samples, server
from runs.engine import start
from runs.models import Run
from runs.workers.supervisor import Service

USERNAME = "admin"
ORDERS_A_ROUND = 6


def sandbox_service() -> Service:
    home, port = settings.CHECKPOINTS_HOME, urlsplit(settings.CHECKPOINTS_SANDBOX).port
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError:
        raise CommandError(
            f"The sandbox's port {port} is in use, so the demo is probably running already. "
            f"If it isn't, delete {home / 'sandbox-port'}."
        ) from None
    return Service("sandbox", partial(server.serve, home / "sandbox.sqlite3"), listener)


def set_up() -> str:
    """Returns the password. A second start carries on with the runs of the first."""
    password = kept_secret(settings.CHECKPOINTS_HOME / "password", 9)
    user, _ = User.objects.get_or_create(
        username=USERNAME, defaults={"is_staff": True, "is_superuser": True}
    )
    if not user.check_password(password):
        user.set_password(password)
        user.save()
    if not Run.objects.filter(agent="demo-night").exists():
        start_round()
    return password


def start_round() -> None:
    """Safe to repeat until the night, which comes last, has been started."""
    rounds = Run.objects.filter(agent="demo-night").count()
    sources = [f"{settings.CHECKPOINTS_SANDBOX}/pages/{topic}" for topic in samples.TOPICS]
    question = {"question": samples.QUESTION, "sources": sources}
    start("research", key=f"research-{rounds + 1}", input=question)
    first = samples.FIRST_ORDER + rounds * ORDERS_A_ROUND
    for number in range(first, first + ORDERS_A_ROUND):
        start("fulfillment", key=str(number), input=samples.order(number))
    date = str(timezone.localdate() + timedelta(days=rounds))
    with tempfile.TemporaryDirectory() as folder:
        samples.write_customers(file := Path(folder, "customers.csv"))
        start("demo-night", key=f"night-{rounds + 1}", input={"date": date}, file=file)
