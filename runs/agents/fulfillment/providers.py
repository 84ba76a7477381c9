"""The three actions of an order, each through the provider that the settings name."""

import re
from functools import cache
from urllib.parse import urlsplit

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from ledger.actions import Action
from runs.providers.http import http_action
from runs.providers.smtp import smtp_action
from runs.providers.stripe import stripe_action


@cache
def configured_action(name: str) -> Action:
    config, variable = settings.CHECKPOINTS_PROVIDERS[name], f"CHECKPOINTS_{name.upper()}_URL"
    if not config["url"]:
        raise ImproperlyConfigured(
            f"{variable} is not set, so there is no {name} provider. "
            "Set it for the workers, restart them, and resume."
        )
    try:
        url = urlsplit(config["url"])
        scheme = url.scheme if url.port != 0 and re.fullmatch(r"[!-~]+", config["url"]) else ""
    except ValueError:
        scheme = ""
    if not re.fullmatch(r"[ -~]*", config["token"]):
        raise ImproperlyConfigured(f"{variable[:-3]}TOKEN may hold only printable ASCII.")
    if scheme in ("http", "https") and url.hostname:
        return http_action(name, config)
    if scheme in ("stripe", "stripe+http") and name == "payment":
        return stripe_action(name, config)
    if scheme in ("smtp", "smtps") and name == "notification" and url.hostname:
        return smtp_action(name, config)
    others = {"payment": ", or stripe://", "notification": ", smtp:// or smtps://"}.get(name, "")
    raise ImproperlyConfigured(f"{variable} must be an address in http:// or https://{others}.")


def faulty_settings() -> list[str]:
    """What is wrong with the providers that are set. Asking declares the sound ones."""
    faults = []
    for name, config in settings.CHECKPOINTS_PROVIDERS.items():
        try:
            configured_action(name)
        except ImproperlyConfigured as fault:
            faults += [str(fault)] if config["url"] else []
    return faults


faulty_settings()  # so that the ledger can look up an entry outside any order's run
