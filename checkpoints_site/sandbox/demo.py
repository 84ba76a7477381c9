"""Sets the demo up: its sandbox, its users and its sample runs."""

import socket
from functools import partial
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import CommandError

from checkpoints_site.environment import kept_secret
from checkpoints_site.roles import ROLES, give_role
from checkpoints_site.sandbox import mail, samples, server
from checkpoints_site.sandbox.record import Record
from ledger.base import clock
from runs.engine import start
from runs.models import Run, Schedule
from runs.schedules import scheduler
from runs.schedules.editing import ScheduleForm, initial_values
from runs.status.nights import next_night
from runs.workers.supervisor import Service

ORDERS_A_ROUND = 6


def sandbox_services() -> list[Service]:
    path = settings.CHECKPOINTS_HOME / "sandbox.sqlite3"
    Record(path)  # its tables are made before two processes could race to
    mail_url = settings.CHECKPOINTS_PROVIDERS["notification"]["url"]
    return [
        Service("sandbox", partial(server.serve, path), _listen(settings.CHECKPOINTS_SANDBOX)),
        Service("sandbox's mail server", partial(mail.serve, path), _listen(mail_url)),
    ]


def _listen(url: str) -> socket.socket:
    port = urlsplit(url).port
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError:
        raise CommandError(
            f"The sandbox's port {port} is in use, so the demo is probably running already. "
            f"If it isn't, delete the -port files in {settings.CHECKPOINTS_HOME}."
        ) from None


def set_up() -> str:
    """Returns the password. A second start carries on with the runs of the first."""
    password = kept_secret(settings.CHECKPOINTS_HOME / "password", 9)
    for role in ROLES:
        user, _ = User.objects.get_or_create(username=role)
        give_role(user, role)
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
    first = samples.FIRST_CHECKOUT + rounds * len(samples.CHECKOUTS)
    for number, given in enumerate(samples.CHECKOUTS, first):
        start("demo-checkout", key=str(number), input={"order_id": str(number), **given})
    schedule = Schedule.objects.filter(agent="demo-night").first() or _make_schedule()
    if tonight := next_night(schedule, clock.now()):
        scheduler.run_by_hand(schedule.pk, tonight.night.at, "the demo")


def _make_schedule() -> Schedule:
    samples.write_customers(settings.CHECKPOINTS_FILES[0] / "customers.csv")
    given = {"name": "Customers", "agent": "demo-night", "file": "customers.csv", "due_by": "06:00"}
    form = ScheduleForm(initial_values(Schedule()) | given, Schedule())
    schedule = form.is_valid() and form.save("the demo")
    if not schedule:
        raise CommandError(f"The demo's schedule can't be made: {form.errors.as_text()}")
    return schedule
