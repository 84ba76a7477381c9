from typing import Any

from django.conf import settings
from django.core.management.base import CommandError

from runs.alerts import delivery
from runs.management import base


class Command(base.Command):
    help = "Sends a test alert to each address in CHECKPOINTS_ALERT_URLS."

    def handle(self, *args: Any, **options: Any) -> None:
        urls = settings.CHECKPOINTS_ALERT_URLS
        if not urls:
            raise CommandError("CHECKPOINTS_ALERT_URLS is not set, so no alerts are sent.")
        delivery.check_addresses()
        errors = [delivery.notify(url, "This is a test. Nothing is wrong.", "/") for url in urls]
        if any(errors):
            raise CommandError(f"Not delivered. {' '.join(filter(None, errors))}")
        self.say("Every address took it.")
